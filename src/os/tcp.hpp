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

std::string host_name();

// On a port that the system picks.
class Listener {
 public:
  // With `one_host` only the loopback interface reaches it.
  explicit Listener(bool one_host);

  // As "host port".
  const std::string& address() const { return address_; }

  // Waits until `limit` for one connection. If that shows the secret and a rank from `first` on
  // that has none yet, it becomes that rank's. Returns whether it did.
  bool admit(const Secret& secret, std::span<File> ranks, int first, Clock::time_point limit) const;

 private:
  File file_;
  std::string address_;
};

File connect_to(const std::string& address, const Secret& secret, int rank);

// Both ends of a connection within this process.
std::pair<File, File> connected_pair();

// These block, and return false if the connection has ended.
bool send_all(const File& connection, std::span<const std::byte> bytes);
bool receive_all(const File& connection, std::span<std::byte> bytes,
                 Clock::time_point limit = never);

// Wakes all who use it, at both ends.
void hang_up(const File& connection);

}  // namespace outlive::detail
