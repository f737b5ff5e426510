#include "backend/cpu/stream.hpp"

#include "os/peer_order.hpp"

namespace outlive::detail::cpu {

void Event::wait() const {
  for (std::uint64_t seen = *reached; seen < count; seen = *reached) reached->wait(seen);
}

Event ThreadStream::next_event() {
  ++latest_.count;
  thread_.post([reached = latest_.reached.get()] {
    ++*reached;
    reached->notify_all();
  });
  return latest_;
}

void ThreadStream::wait(Slot slot) {
  thread_.post([event = events_[slot]] { event.wait(); });
}

bool ThreadStream::holds(const View& condition) {
  synchronize();
  std::uint64_t word = 0;
  std::memcpy(&word, address(condition), size_of(condition.dtype()));
  return word != 0;
}

void ThreadStream::mark(Mark& mark, Ticket ticket) {
  thread_.post([&mark, ticket] {
    before_telling_peer();
    mark.store(ticket);
  });
}

}  // namespace outlive::detail::cpu
