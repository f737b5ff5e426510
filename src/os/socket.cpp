#include "os/socket.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace outlive::detail {
namespace {

struct Envelope {
  iovec body;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};

  Envelope(void* data, std::size_t size, bool with_descriptor) : body{data, size} {
    header.msg_iov = &body;
    header.msg_iovlen = 1;
    if (with_descriptor) {
      header.msg_control = control.data();
      header.msg_controllen = control.size();
    }
  }
};

int flags(Blocking blocking) { return blocking == Blocking::yes ? 0 : MSG_DONTWAIT; }

Traffic outcome(ssize_t moved, std::size_t expected) {
  if (std::cmp_equal(moved, expected)) return Traffic::moved;
  // The second is the kernel's limit on descriptors in transit, which clears as they arrive.
  const bool later = moved < 0 && (errno == EAGAIN || errno == ETOOMANYREFS);
  return later ? Traffic::would_block : Traffic::closed;
}

}  // namespace

std::pair<Socket, Socket> Socket::pair() {
  const ForkGuard guard;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    raise_errno("create a socket");
  }
  return {Socket(File(ends[0])), Socket(File(ends[1]))};
}

void Socket::hang_up() const { ::shutdown(file_.get(), SHUT_RDWR); }

Traffic Socket::send_bytes(std::span<const std::byte> bytes, Blocking blocking,
                           const File& attached) const {
  Envelope envelope(const_cast<std::byte*>(bytes.data()), bytes.size(),
                    static_cast<bool>(attached));
  if (cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    const int descriptor = attached.get();
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  return outcome(
      TEMP_FAILURE_RETRY(::sendmsg(file_.get(), &envelope.header, flags(blocking) | MSG_NOSIGNAL)),
      bytes.size());
}

Traffic Socket::receive_bytes(std::span<std::byte> bytes, Blocking blocking, File* attached) const {
  Envelope envelope(bytes.data(), bytes.size(), attached != nullptr);
  ssize_t moved = 0;
  // A peer that dies with unread messages raises ECONNRESET once, ahead of its last words.
  do {
    moved = ::recvmsg(file_.get(), &envelope.header, flags(blocking) | MSG_CMSG_CLOEXEC);
  } while (moved < 0 && (errno == EINTR || errno == ECONNRESET));
  const cmsghdr* rights = moved > 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  if (rights != nullptr && attached != nullptr) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
    *attached = File(descriptor);
  }
  return outcome(moved, bytes.size());
}

}  // namespace outlive::detail
