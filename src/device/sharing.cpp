// Gives a buffer's memory to another process, or to other code in this one.

#include <sys/socket.h>

#include <algorithm>

#include <outlive/device.hpp>

#include "backend/platform.hpp"
#include "core/format.hpp"
#include "device/runtime.hpp"
#include "os/socket.hpp"

namespace outlive {
namespace detail {
namespace {

// Two releases may meet here, so a change to this needs a new tag.
struct SharedViewMessage {
  std::array<char, 16> tag{"outlive-view-1"};
  Identity device{};
  std::int64_t backend = 0;
  std::int64_t sealed = 0;
  std::int64_t dtype = 0;
  std::int64_t elements = 0;  // Of the whole buffer.
  std::int64_t offset = 0;
  std::uint64_t rank = 0;
  std::array<std::int64_t, max_rank> shape{};
  std::array<std::int64_t, max_rank> strides{};
};

Socket borrow(const char* operation, int descriptor) {
  int domain = 0;
  socklen_t size = sizeof domain;
  if (::getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &size) != 0 || domain != AF_UNIX) {
    refuse("{}: the descriptor {} is not a Unix socket", operation, descriptor);
  }
  return Socket(File::duplicate_of(descriptor));
}

// Waits here and not in the socket, which need not be a blocking one, and would not answer Ctrl-C.
void move_over(const char* operation, const Socket& socket, short readiness, const auto& attempt) {
  Traffic traffic = attempt();
  const auto moves = [&](Clock::time_point limit) {
    std::array watched{pollfd{socket.file().get(), readiness, 0}};
    for (; traffic == Traffic::would_block && Clock::now() < limit; traffic = attempt())
      poll_until(watched, limit);
    return traffic != Traffic::would_block;
  };
  wait_interruptibly(moves, never);
  if (traffic == Traffic::closed) {
    raise(ErrorKind::unavailable, "{}: the socket is closed, or does not lead to a Device",
          operation);
  }
}

// Otherwise each job would fail later, when no worker can map the memory.
void require_reachable(const DeviceInfo& here, const SharedViewMessage& message) {
  Platform& backend = platform(here.backend);
  if (message.backend == static_cast<std::int64_t>(here.backend)) {
    for (const DeviceInfo& there : backend.devices()) {
      if (backend.identity(there.ordinal) == message.device && peer_link(here, there).access)
        return;
    }
  }
  raise(ErrorKind::unsupported, "receive: {} has no link to the device that holds the memory",
        here.name);
}

}  // namespace
}  // namespace detail

using detail::SharedViewMessage;

void Device::send(const View& view, int socket) const {
  runtime().require_own("send", view);
  const auto& block = static_cast<const detail::Block&>(*detail::Internals::allocation(view));
  if (!block.shareable) {
    detail::refuse("send: the view's buffer is not shareable: it was not made so, or was received");
  }
  const detail::Socket line = detail::borrow("send", socket);
  synchronize(view).get();

  const std::int64_t size = detail::element_size(view.dtype());
  SharedViewMessage message{.device = detail::platform(info().backend).identity(info().ordinal),
                            .backend = static_cast<std::int64_t>(info().backend),
                            .sealed = view.sealed() ? 1 : 0,
                            .dtype = static_cast<std::int64_t>(view.dtype()),
                            .elements = block.size / size,
                            .offset = detail::Internals::offset(view) / size,
                            .rank = view.rank()};
  std::ranges::copy(view.shape(), message.shape.begin());
  std::ranges::copy(view.strides(), message.strides.begin());
  detail::move_over("send", line, POLLOUT,
                    [&] { return line.send(message, detail::Blocking::no, *block.lease.memory); });
}

std::shared_ptr<void> Device::map(const View& view) const {
  runtime().require_own("map", view);
  synchronize(view).get();
  return runtime().map(view);
}

View Device::receive(int socket) const {
  const detail::Socket line = detail::borrow("receive", socket);
  SharedViewMessage message;
  detail::File memory;
  detail::move_over("receive", line, POLLIN, [&] {
    const detail::ForkGuard guard;
    return line.receive(message, detail::Blocking::no, &memory);
  });
  if (message.tag != SharedViewMessage().tag || !memory || message.rank > max_rank ||
      message.dtype < 0 || message.dtype > static_cast<std::int64_t>(DType::boolean)) {
    detail::raise(ErrorKind::invalid_data, "receive: what came is not from Device::send");
  }
  detail::require_reachable(info(), message);
  const View whole = runtime().allocate(
      message.sealed != 0 ? detail::Placement::sealed : detail::Placement::device,
      static_cast<DType>(message.dtype), {message.elements},
      {.alone = true, .memory = std::make_shared<const detail::File>(std::move(memory))});
  return whole.view(Shape(std::span(message.shape).first(message.rank)),
                    Shape(std::span(message.strides).first(message.rank)), message.offset);
}

}  // namespace outlive
