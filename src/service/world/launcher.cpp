#include "service/world/launcher.hpp"

#include "core/format.hpp"
#include "service/world/rendezvous.hpp"

namespace outlive::detail {
namespace {

struct Meeting {
  explicit Meeting(const Launch& launch) {
    const auto all = launch.kind == Launch::Kind::mpi ? mpi_rendezvous(launch) : torch_rendezvous();
    const std::vector<Card> hosts = all->gather({address_holding(all->host)});
    const auto neighbours = [&](int below) {
      return static_cast<int>(std::ranges::count(std::span(hosts).first(below), hosts[all->rank]));
    };
    process = {all->rank, all->size, all->local_rank.value_or(neighbours(all->rank))};
    one_host = neighbours(process.size) == process.size;
    host = one_host ? loopback : all->host;
    if (process.rank == 0)
      first = {address_holding(listener.emplace(host).address()), new_secret()};
    first = all->gather(first).front();
  }

  // A join ends only when all are connected, so those of two Worlds never mix.
  std::vector<File> accept_all() const {
    std::vector<File> ranks(process.size);
    const auto limit = after(join_limit);
    for (int missing = process.size; missing > 0;) {
      if (Clock::now() >= limit)
        raise(ErrorKind::unavailable, "join: {} ranks did not come within 10 minutes", missing);
      if (listener->admit(first.secret, ranks, 0, limit)) --missing;
    }
    return ranks;
  }

  World::Process process;
  bool one_host = true;
  std::string host;
  std::optional<Listener> listener;
  Card first;  // Of rank 0.
};

// Null for a process that is alone. That is not remembered, since a program that starts its own
// ranks gives them their variables later.
const Meeting* meeting() {
  static std::atomic<const Meeting*> held{nullptr};
  if (const Meeting* met = held) return met;
  const Launch launch = this_launch();
  if (launch.kind == Launch::Kind::alone) return nullptr;
  static const auto* const once = new Meeting(launch);
  return held = once;
}

}  // namespace

std::vector<Line> lines_within_process(int size) {
  const Secret secret = new_secret();
  std::vector<Line> lines;
  std::vector<File> ends;
  for (int rank = 0; rank < size; ++rank) {
    auto [own, other] = connected_pair();
    lines.push_back({.rank = rank,
                     .size = size,
                     .one_host = launched_on_one_host(),
                     .secret = secret,
                     .connection = std::move(own)});
    ends.push_back(std::move(other));
  }
  const auto hub = std::make_shared<Hub>(std::move(ends));
  for (Line& line : lines) line.hub = hub;
  return lines;
}

World::Process this_process() {
  const Meeting* met = meeting();
  return met != nullptr ? met->process : World::Process{};
}

Line line_to_other_processes() {
  if (this_process().size == 1) return std::move(lines_within_process(1).front());
  const Meeting& met = *meeting();
  Line line{
      met.process.rank, met.process.size,
      met.one_host,     met.host,
      met.first.secret, connect_to(met.first.address.data(), met.first.secret, met.process.rank)};
  if (line.rank == 0) line.hub = std::make_shared<Hub>(met.accept_all());
  return line;
}

}  // namespace outlive::detail
