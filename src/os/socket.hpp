#pragma once

#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>

#include "os/file.hpp"

namespace outlive::detail {

enum class Blocking : bool { no, yes };
enum class Traffic : std::uint8_t { moved, would_block, closed };

// One end of a local connection that carries whole messages, each with at most one descriptor.
// Several threads may send at once.
class Socket {
 public:
  explicit Socket(File file) : file_(std::move(file)) {}

  static std::pair<Socket, Socket> pair();

  const File& file() const { return file_; }

  // Safe in a signal handler.
  template <class Message>
  Traffic send(const Message& message, Blocking blocking, const File& attached = {}) const {
    static_assert(std::is_trivially_copyable_v<Message>);
    return send_bytes(std::as_bytes(std::span(&message, 1)), blocking, attached);
  }

  // A message of the wrong size counts as a closed connection.
  template <class Message>
  Traffic receive(Message& message, Blocking blocking, File* attached = nullptr) const {
    return receive_bytes(std::as_writable_bytes(std::span(&message, 1)), blocking, attached);
  }

  // The peer sees the end even if another process still holds this descriptor.
  void hang_up() const;

 private:
  Traffic send_bytes(std::span<const std::byte> bytes, Blocking blocking,
                     const File& attached) const;
  Traffic receive_bytes(std::span<std::byte> bytes, Blocking blocking, File* attached) const;

  File file_;
};

}  // namespace outlive::detail
