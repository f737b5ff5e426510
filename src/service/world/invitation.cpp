#include "service/world/invitation.hpp"

#include <cstring>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

std::string store_key(const Venue& venue) { return "/outlive/invitation/" + venue.run; }

// A long name is cut off, so the port comes first.
std::string socket_name(const Venue& venue) { return text("{}-{}", venue.port, venue.run); }

std::string bytes_of_card(const Card& card) {
  return {reinterpret_cast<const char*>(&card), sizeof card};
}

// All that comes before the other side closes, as far as that could be a Card.
std::string whole_answer(const File& connection) {
  const auto limit = after(30s);
  std::string answer;
  for (std::byte next{};
       answer.size() <= sizeof(Card) && receive_all(connection, {&next, 1}, limit);)
    answer += static_cast<char>(next);
  if (Clock::now() >= limit) raise(ErrorKind::unavailable, "what listens there does not answer");
  return answer;
}

// The size of the answer tells a store of either protocol, or rank 0 itself with its Card.
std::string probe(const File& connection) {
  send_all(connection, {&TorchStore::probe, 1});
  finish_sending(connection);
  return whole_answer(connection);
}

TorchStore store_that_answered(const Venue& venue, const std::string& answer) {
  if (!answer.empty() && answer.size() != TorchStore::size_of_old_answer)
    raise(ErrorKind::unavailable, "another program listens on {}", venue.address());
  return {venue.address(),
          answer.empty() ? TorchStore::Protocol::since_2_2 : TorchStore::Protocol::before_2_2};
}

Card card_from(const std::string& bytes) {
  if (bytes.size() != sizeof(Card)) raise(ErrorKind::unavailable, "rank 0 is not there yet");
  Card card;
  std::memcpy(static_cast<void*>(&card), bytes.data(), sizeof card);
  card.address.back() = 0;
  return card;
}

}  // namespace

std::string Venue::address() const { return text("{} {}", master, port); }

Invitation::Invitation(const Venue& venue, const std::string& host, const Card& card)
    : card_(card), key_(store_key(venue)) {
  if (venue.one_host) {
    local_.emplace(socket_name(venue));
    return;
  }
  File connection;
  try {
    connection = connect_to(venue.address());
  } catch (const Error&) {
    if (venue.agent_has_store) throw;
    port_.emplace(host, venue.port);
    return;
  }
  store_ = store_that_answered(venue, probe(connection));
  store_->set(key_, bytes_of_card(card));
}

Invitation::~Invitation() {
  try {
    if (store_) store_->set(key_, "");
  } catch (const Error&) {
    return;  // The store has gone, and the invitation with it.
  }
}

void Invitation::serve() const {
  const auto next = [&] {
    return local_ ? local_->accept(after(1ms)) : port_ ? port_->accept(after(1ms)) : File();
  };
  while (const File asker = next()) {
    // To close with the probe unread would reset the connection, and lose the answer.
    std::byte asked{};
    if (local_ || (receive_all(asker, {&asked, 1}, after(1s)) && asked == TorchStore::probe))
      send_all(asker, std::as_bytes(std::span(&card_, 1)));
  }
}

Card InvitationReader::read() {
  if (venue_.one_host) return card_from(whole_answer(connect_to_own_user(socket_name(venue_))));
  // A store that throws is dropped, so the next call asks anew what listens there.
  std::optional<TorchStore> store = std::exchange(store_, std::nullopt);
  if (!store) {
    const std::string answer = probe(connect_to(venue_.address()));
    if (answer.size() == sizeof(Card)) return card_from(answer);
    store = store_that_answered(venue_, answer);
  }
  const std::string value = store->get(store_key(venue_));
  store_ = std::move(store);
  return card_from(value);
}

}  // namespace outlive::detail
