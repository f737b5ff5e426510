// The meeting under torchrun. The other processes connect to the listener that rank 0's invitation
// names, and all cards pass through rank 0. The invitation is good for this meeting alone.

#include "core/format.hpp"
#include "os/process.hpp"
#include "os/waiting.hpp"
#include "service/world/invitation.hpp"
#include "service/world/rendezvous.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void raise_unset(const char* name) {
  raise(
      ErrorKind::unavailable,
      "WORLD_SIZE is {}, but {} is not set; start the processes with torchrun, or give each RANK, "
      "MASTER_ADDR and MASTER_PORT, or run alone with WORLD_SIZE=1",
      environment("WORLD_SIZE"), name);
}

int required_number(const char* name, int least, int most) {
  const std::optional<int> number = launch_number(name, least, most);
  if (!number) raise_unset(name);
  return *number;
}

Venue announced_venue() {
  const std::string master = environment("MASTER_ADDR");
  if (master.empty()) raise_unset("MASTER_ADDR");
  const bool counted = !environment("LOCAL_WORLD_SIZE").empty();
  return {.master = master,
          .port = required_number("MASTER_PORT", 1, 65535),
          .run = environment("TORCHELASTIC_RUN_ID"),
          .one_host = counted ? launched_on_one_host() : is_loopback(master),
          .agent_has_store = environment("TORCHELASTIC_USE_AGENT_STORE") == "True"};
}

class TorchRendezvous final : public Rendezvous {
 public:
  TorchRendezvous() {
    size = required_number("WORLD_SIZE", 1, max_ranks);
    rank = required_number("RANK", 0, size - 1);
    local_rank = launch_number("LOCAL_RANK", 0, size - 1);
    venue_ = announced_venue();
    // A name may not resolve until its host has started.
    while (!attempt([&] { host = venue_.one_host ? loopback : host_as_seen_from(venue_.master); }))
      pause(1s);
    rank == 0 ? admit_others() : reach_rank_0();
  }

  std::vector<Card> gather(const Card& own) override {
    std::vector<Card> all(size, own);
    const auto require = [](bool passed) {
      if (!passed) raise(ErrorKind::unavailable, "a process went away while the ranks met");
    };
    if (rank != 0) {
      require(send_all(first_, std::as_bytes(std::span(&own, 1))) &&
              receive_all(first_, std::as_writable_bytes(std::span(all)), after(join_limit)));
      return all;
    }
    for (int other = 1; other < size; ++other) {
      require(receive_all(others_[other], std::as_writable_bytes(std::span(&all[other], 1)),
                          after(join_limit)));
    }
    for (int other = 1; other < size; ++other)
      require(send_all(others_[other], std::as_bytes(std::span(all))));
    return all;
  }

 private:
  // Whether the step succeeds. If not, its error is kept for the message at the time limit.
  bool attempt(const auto& step) {
    try {
      step();
      return true;
    } catch (const Error& error) {
      obstacle_ = error.what();
      return false;
    }
  }

  void pause(Clock::duration time) const {
    if (Clock::now() >= limit_) {
      raise(ErrorKind::unavailable,
            "the {} processes did not meet at {}:{} within 10 minutes, for which each must call "
            "World::this_process or World::join: {}",
            size, venue_.master, venue_.port, obstacle_);
    }
    Interruption::poll();
    poll_until({}, after(time));
  }

  void admit_others() {
    const Listener listener(host);
    const Card card{address_holding(listener.address()), new_secret()};
    std::optional<Invitation> invitation;
    // Only a store that torchrun has promised is worth waiting for.
    if (venue_.one_host || !venue_.agent_has_store) invitation.emplace(venue_, host, card);
    while (!invitation && !attempt([&] { invitation.emplace(venue_, host, card); })) pause(1s);
    others_.resize(size);
    for (int missing = size - 1; missing > 0;) {
      obstacle_ = text("{} of them did not come", missing);
      pause(0s);
      invitation->serve();
      if (listener.admit(card.secret, others_, 1, after(10ms))) --missing;
    }
    invitation.reset();
    for (int other = 1; other < size; ++other) send_all(others_[other], {&all_have_come, 1});
  }

  // It reads on while it waits, since an invitation from before a restart may lead anywhere.
  void reach_rank_0() {
    InvitationReader reader(venue_);
    for (Card followed;; pause(first_ ? 0ms : 100ms)) {
      Card card;
      if (attempt([&] { card = reader.read(); }) && (!first_ || card != followed)) {
        followed = card;
        follow(card);
      }
      if (!first_ || !becomes_readable(first_, after(1s))) continue;
      if (std::byte word{}; receive_all(first_, {&word, 1}) && word == all_have_come) return;
      first_ = {};
      obstacle_ = text("rank 0 turned this process away; is another one rank {} too?", rank);
    }
  }

  void follow(const Card& card) {
    const std::string address = card.address.data();
    if (is_loopback(address.substr(0, address.rfind(' '))) && !is_loopback(host)) {
      raise(ErrorKind::unavailable,
            "rank 0 listens on loopback alone, since its MASTER_ADDR says so; give torchrun the "
            "same address, {}, on every host",
            venue_.master);
    }
    first_ = {};
    if (attempt([&] { first_ = connect_to(address, card.secret, rank); }))
      obstacle_ = "rank 0 is waiting for others";
  }

  static constexpr std::byte all_have_come{0xA5};

  Venue venue_;
  Clock::time_point limit_ = after(join_limit);
  std::string obstacle_;
  File first_;                // The connection to rank 0.
  std::vector<File> others_;  // In rank 0, those to the others.
};

}  // namespace

std::unique_ptr<Rendezvous> torch_rendezvous() { return std::make_unique<TorchRendezvous>(); }

}  // namespace outlive::detail
