#pragma once

// How the callers' processes talk, which goes on whatever becomes of their workers.

#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "os/tcp.hpp"

namespace outlive::detail {

struct Frame {
  enum class Kind : std::uint8_t {
    end,       // Of the epoch `number`, for the reason in `text`. The hub passes it on.
    offer,     // A rank's part in a round. Once all have made one, each gets them all, in order.
    farewell,  // The rank `number` has left in good order,
    loss,      // or without a word.
  };

  bool send(const File& connection) const;
  static std::optional<Frame> receive(const File& connection);

  Kind kind{};
  std::uint64_t number = 0;
  std::string text{};
};

// In the process of rank 0, with a connection to each rank.
class Hub {
 public:
  explicit Hub(std::vector<File> ranks);
  Hub(const Hub&) = delete;
  Hub& operator=(const Hub&) = delete;
  ~Hub();

 private:
  void serve(std::size_t rank);
  void tell_all(const Frame& frame) const;

  std::vector<File> ranks_;
  std::mutex mutex_;
  std::vector<std::optional<Frame>> offers_;
  std::uint64_t ended_ = 0;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace outlive::detail
