#pragma once

#include "command/collective.hpp"
#include "os/tcp.hpp"

namespace outlive::detail::cpu {

// Connections between the workers of all ranks, for one epoch. A rank of MPI cannot be replaced,
// and a worker has to be. One thread at a time.
class Mesh {
 public:
  // It goes ahead of its data, so that ranks which disagree get an error, and no wrong result.
  struct Header {
    std::int64_t count = 0;  // Of the whole exchange.
    std::int32_t root = 0;
    Opcode opcode{};
    DType dtype{};
    collective::Reduction reduction{};
    std::uint8_t unused = 0;

    bool operator==(const Header&) const = default;
  };

  struct Message {
    int peer;
    Header header;
    std::span<std::byte> data;
  };

  Mesh(const Connect& join, const Listener& listener);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(peers_.size()); }

  // All at once; those of one peer in their order. Throws if the epoch ends.
  void move(std::span<const Message> sends, std::span<const Message> receives);

 private:
  struct Transfer;

  void require_epoch() const;
  bool advance(Transfer& transfer, bool sending) const;

  int rank_;
  const Noticeboard& board_;
  std::vector<File> peers_;
};

}  // namespace outlive::detail::cpu
