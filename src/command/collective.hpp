#pragma once

#include <atomic>

#include <outlive/collective.hpp>

#include "command/finding.hpp"
#include "command/wire.hpp"
#include "os/tcp.hpp"

namespace outlive::detail {

inline constexpr int max_ranks = 1024;

// What a command needs to know of its World.
struct Seat {
  std::uint64_t id = 0;  // In its device's workers.
  int rank = 0;
  int size = 1;

  // A byte that each collective updates. So they run in order and are never replayed, and one that
  // fails, like a lost worker, fails all later ones until a Connect overwrites it.
  View token;
};

// Refuses an empty handle.
Seat& seat_of(const World& world);

// A collective, or one send or receive. Each collective command is a list of these.
struct Exchange {
  Opcode opcode{};
  collective::Reduction reduction{};
  int peer = 0;  // Or the root.
  std::optional<View> from{};
  std::optional<View> to{};

  const View& any() const { return from ? *from : *to; }
};

struct WireCollective {
  explicit WireCollective(Reader fields);

  std::uint64_t world;
  std::vector<Exchange> exchanges;
};

// How to reach a worker: NCCL's unique id, or a host and a port.
using Address = std::array<char, 128>;

// In pinned memory, through which a caller reaches a worker whose streams are stuck.
struct Noticeboard {
  std::atomic<std::int64_t> ended;  // 1 once the epoch has. Either side may set it.
  Address address;
};

inline constexpr Diagnosis epoch_ended{
    ErrorKind::aborted, "the epoch of this collective has ended; World::failure says why"};

struct Connect {
  enum class Phase : std::uint8_t {
    prepare,  // Posts this worker's address. The one in `addresses` is the name of its host.
    join,
    leave,
  };

  struct Terms {
    Phase phase{};
    std::uint64_t world = 0;
    int rank = 0;
    int size = 1;
    bool one_host = true;  // Whether every World that this process may join is on one host.
    Secret secret{};
  };

  static Connect read(Reader fields);

  Noticeboard& noticeboard() const { return *reinterpret_cast<Noticeboard*>(address(board)); }

  Terms terms{};
  View board{};
  std::optional<View> token{};
  std::vector<Address> addresses{};
};

void record(Program& program, const Connect& command);

}  // namespace outlive::detail
