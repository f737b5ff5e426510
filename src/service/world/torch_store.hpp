#pragma once

// A client of PyTorch's TCPStore, the table of strings that torchrun or `init_process_group` serves
// at MASTER_ADDR and MASTER_PORT.

#include <cstdint>
#include <string>

#include "os/tcp.hpp"

namespace outlive::detail {

// Each call throws `unavailable` if the server does not answer as a store does.
class TorchStore {
 public:
  // PyTorch 2.2 put a new query, with which each connection must open, ahead of all others.
  enum class Protocol : std::uint8_t { before_2_2, since_2_2 };

  // The protocols have no query in common. But the older one answers this byte, which asks for the
  // number of keys, with 8 bytes, and the newer one answers nothing on a connection that opens so.
  static constexpr std::byte probe{6};
  static constexpr std::size_t size_of_old_answer = 8;

  TorchStore(const std::string& address, Protocol protocol);

  void set(const std::string& key, const std::string& value) const;

  // Empty if the key has no value. It does not wait for one.
  std::string get(const std::string& key) const;

 private:
  void send(int query, std::initializer_list<std::string_view> fields) const;
  void require(bool answered) const;

  std::string address_;
  Protocol protocol_;
  File connection_;
};

}  // namespace outlive::detail
