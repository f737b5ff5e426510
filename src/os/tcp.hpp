#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/time.hpp"
#include "os/file.hpp"

namespace outlive::detail {

// What the ranks of one launch show each other.
using Secret = std::array<std::uint32_t, 4>;

inline constexpr const char* loopback = "127.0.0.1";

std::string host_name();

// Whether `host` means this one to whoever reads it. A host's own name does not, though it may
// resolve to a loopback address there.
bool is_loopback(const std::string& host);

// What to call this host so that `other`, and hosts on the way there, can reach it. Sends nothing.
std::string host_as_seen_from(const std::string& other);

class Listener {
 public:
  // Others know this host as `host`. It listens on all interfaces unless that is a loopback
  // address. The system picks the port if none is given.
  explicit Listener(const std::string& host, int port = 0);

  // As "host port".
  const std::string& address() const { return address_; }

  // Waits until `limit` for one connection, from anybody. Gives no file if none came.
  File accept(Clock::time_point limit) const;

  // Waits until `limit` for one connection. If that shows the secret and a rank from `first` on
  // that has none yet, it becomes that rank's. Returns whether it did.
  bool admit(const Secret& secret, std::span<File> ranks, int first, Clock::time_point limit) const;

 private:
  File file_;
  std::string address_;
};

// To "host port". The second form greets as `Listener::admit` expects.
File connect_to(const std::string& address);
File connect_to(const std::string& address, const Secret& secret, int rank);

// Both ends of a connection within this process.
std::pair<File, File> connected_pair();

bool becomes_readable(const File& file, Clock::time_point limit);

// These block, and return false if the connection has ended.
bool send_all(const File& connection, std::span<const std::byte> bytes);
bool receive_all(const File& connection, std::span<std::byte> bytes,
                 Clock::time_point limit = never);

// The other end reads on to an end of file, and may still answer.
void finish_sending(const File& connection);

// Wakes all who use it, at both ends.
void hang_up(const File& connection);

}  // namespace outlive::detail
