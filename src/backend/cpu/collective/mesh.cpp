#include "backend/cpu/collective/mesh.hpp"

#include <sys/socket.h>

#include <cerrno>
#include <deque>
#include <map>

#include "core/format.hpp"
#include "os/waiting.hpp"

namespace outlive::detail::cpu {
namespace {

// Between looks at the noticeboard.
constexpr auto patience = std::chrono::milliseconds(5);

std::string title_of(const Mesh::Header& header) {
  if (static_cast<std::size_t>(header.opcode) >= opcode_count) return "nonsense";
  return text("{} of {} {} (root {}, reduction {})", row(header.opcode).name, header.count,
              header.dtype, header.root, static_cast<int>(header.reduction));
}

}  // namespace

struct Mesh::Transfer {
  const Message& message;
  Header header = message.header;
  std::size_t moved = 0;
};

Mesh::Mesh(const Connect& join, const Listener& listener)
    : rank_(join.terms.rank), board_(join.noticeboard()), peers_(join.terms.size) {
  for (int peer = 0; peer < rank_; ++peer) {
    const Address& address = join.addresses[peer];
    peers_[peer] =
        connect_to({address.begin(), std::ranges::find(address, 0)}, join.terms.secret, rank_);
  }
  for (int missing = size() - 1 - rank_; missing > 0;) {
    require_epoch();
    if (listener.admit(join.terms.secret, peers_, rank_ + 1, after(patience))) --missing;
  }
}

void Mesh::require_epoch() const {
  if (board_.ended != 0) throw epoch_ended.error(0, 1);
}

// As far as it goes without waiting. Returns whether it is done.
bool Mesh::advance(Transfer& transfer, bool sending) const {
  const auto& [peer, expected, data] = transfer.message;
  for (std::size_t& moved = transfer.moved; moved < sizeof(Header) + data.size();) {
    const std::size_t of_header = std::min(moved, sizeof(Header));
    std::array parts{
        iovec{reinterpret_cast<char*>(&transfer.header) + of_header, sizeof(Header) - of_header},
        iovec{data.data() + (moved - of_header), data.size() - (moved - of_header)}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t count = sending
                              ? ::sendmsg(peers_[peer].get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL)
                              : ::recvmsg(peers_[peer].get(), &message, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return false;
    if (count <= 0)
      raise(ErrorKind::aborted, "{}: the worker of rank {} has hung up", row(expected.opcode).name,
            peer);
    moved += count;
    if (moved >= sizeof(Header) && transfer.header != expected) {
      raise(ErrorKind::invalid_argument, "the ranks disagree: rank {} is at {}, and rank {} at {}",
            rank_, title_of(expected), peer, title_of(transfer.header));
    }
  }
  return true;
}

void Mesh::move(std::span<const Message> sends, std::span<const Message> receives) {
  std::map<std::pair<int, bool>, std::deque<Transfer>> queues;  // By peer and direction.
  for (const Message& message : sends) queues[{message.peer, true}].push_back({message});
  for (const Message& message : receives) queues[{message.peer, false}].push_back({message});
  auto own = queues.extract({rank_, true});
  for (std::size_t i = 0; own && i < own.mapped().size(); ++i)
    std::ranges::copy(own.mapped()[i].message.data,
                      queues[{rank_, false}].at(i).message.data.begin());
  queues.erase({rank_, false});

  for (std::vector<pollfd> stalled;; stalled.clear()) {
    require_epoch();
    for (auto& [key, queue] : queues) {
      const auto [peer, sending] = key;
      while (!queue.empty() && advance(queue.front(), sending)) queue.pop_front();
      if (!queue.empty())
        stalled.push_back({peers_[peer].get(), static_cast<short>(sending ? POLLOUT : POLLIN), 0});
    }
    if (stalled.empty()) return;
    poll_until(stalled, after(patience));
  }
}

}  // namespace outlive::detail::cpu
