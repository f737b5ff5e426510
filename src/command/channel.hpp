#pragma once

// The shared memory between a device and one worker: a ring of jobs one way, and marks the other.

#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <optional>
#include <span>

#include <outlive/job.hpp>
#include <outlive/options.hpp>

#include "command/finding.hpp"
#include "command/program.hpp"
#include "os/address_space.hpp"

namespace outlive::detail {

// Jobs are numbered from 1 in the order in which they are sent to a worker.
using Ticket = std::uint64_t;

// A job in flight holds one slot: an event and a status in the worker.
using Slot = std::uint16_t;

// A lane is a stream. Each priority has `width` of them.
inline constexpr std::size_t max_lanes = 32;

// A job on each lane, or 0 for none.
using LaneTickets = std::array<Ticket, max_lanes>;

struct Lanes {
  StreamPolicy policy = StreamPolicy::single;
  std::size_t width = 1;

  std::size_t count() const { return policy == StreamPolicy::single ? 1 : 2 * width; }
  std::size_t first(Priority priority) const {
    return policy != StreamPolicy::single && priority == Priority::high ? width : 0;
  }
  Priority priority(std::size_t lane) const {
    return lane < width ? Priority::normal : Priority::high;
  }

  // Where a job that is on `lane` runs a command of `library`.
  std::size_t route(std::size_t lane, Library library) const {
    if (policy != StreamPolicy::per_actor) return lane;
    return first(priority(lane)) + static_cast<std::size_t>(library);
  }
};

// Names a device in every process, unlike an ordinal. For a GPU it is the UUID.
using Identity = std::array<char, 16>;

// Whose contexts a device runs beside that of a worker.
enum class Tenancy : std::uint8_t {
  isolated,   // Anybody's, and a fault stays in its context.
  exclusive,  // Nobody's.
  mps,        // Those of the other clients of MPS, and a fault reaches all of them.
};

// What a worker is told as it starts.
struct Boot {
  std::array<char, 32> build{OUTLIVE_VERSION};  // Stays first, whatever else changes.
  Backend backend{};
  int ordinal = 0;  // In the caller's process.
  Identity identity{};
  Tenancy tenancy = Tenancy::isolated;
  Lanes lanes{};
  CompletionPolicy completion{};
  std::size_t slots = 1;
  std::chrono::microseconds spin{};
  LibrarySet libraries = 0;
  std::int64_t device_arena = 0;
  std::int64_t host_arena = 0;
  std::int64_t managed_arena = 0;
  std::optional<AutoGraphs> auto_graphs{};
  bool nvtx = false;
  std::size_t answer_room = 0;  // The most bytes of an answer that need no file.
  std::array<char, PATH_MAX> cache_directory{};
};

// In the ring, it is followed by the slots to wait for, then by the commands.
struct JobHeader {
  Ticket ticket;
  std::uint64_t slab_to_fill;  // A sealed slab that is writable for this job alone, or 0.
  std::uint32_t command_bytes;
  Slot slot;
  std::uint8_t lane;
  std::uint8_t wait_count;
  bool limited;  // It has a run limit, so its start is marked.
  bool timed;    // Its start and its end are stamped.
  bool watched;  // Someone would notice if its end were reported late.
  bool remote;   // It has a remote call, and so nothing else is in flight.

  std::size_t record_size() const {
    constexpr std::size_t cache_line = 64;
    const std::size_t size = sizeof(JobHeader) + wait_count * sizeof(Slot) + command_bytes;
    return (size + cache_line - 1) / cache_line * cache_line;
  }
};

// A ticket in memory that kernels can reach. It is stored times a large odd number, so that what a
// stray store leaves behind reads as no ticket that was ever issued.
class Mark {
 public:
  static constexpr std::uint64_t encode(Ticket ticket) { return ticket * 0x9e3779b97f4a7c15; }

  void store(Ticket ticket) { word_.store(encode(ticket), std::memory_order_release); }

  // 0 in place of anything past `latest`.
  Ticket load(Ticket latest) const {
    const Ticket ticket = raw() * inverse;
    return ticket <= latest ? ticket : 0;
  }

  std::uint64_t raw() const { return word_.load(std::memory_order_acquire); }

 private:
  static constexpr std::uint64_t inverse = 0xf1de83e19937733d;
  static_assert(inverse * 0x9e3779b97f4a7c15 == 1);

  std::atomic<std::uint64_t> word_{0};
};

// An Error as plain data.
struct WireError {
  ErrorKind kind = ErrorKind::library_error;
  std::array<char, 367> message{};

  WireError() = default;
  WireError(ErrorKind kind_of_error, std::string_view text);  // Safe in a signal handler.
  explicit WireError(const Error& error) : WireError(error.kind(), error.what()) {}

  // Makes sense of any bytes.
  Error decode() const;
};

struct alignas(64) JobStatus {
  Mark started;  // Only for a job with a run limit.
  Mark failed;
  Mark found;  // The device has a place of its own, since it may write when the host does.
  WireError error;
  Finding finding;
  std::uint64_t start_stamp = 0;
  std::uint64_t end_stamp = 0;

  std::optional<Error> failure_of(Ticket ticket, Ticket latest) const;
};

// How a worker's threads fail a job, before they let it complete.
struct JobReport {
  JobStatus* status = nullptr;
  Ticket ticket = 0;

  void fail(const Error& error) const;  // The first failure stands.
  bool failed() const { return status->failure_of(ticket, ticket).has_value(); }
};

// How the latest remote call ended. Its job runs alone, so one such place is enough. The answer
// lies in `Channel::answer_room` if it fits, and otherwise in a file that the worker has sent on
// its socket for answers. If the call raised an exception, it starts with the message and a NUL.
struct CallOutcome {
  Mark ticket;
  std::atomic<std::uint64_t> size;
  std::atomic<std::int64_t> nanoseconds;
  std::atomic<std::uint8_t> raised;
};

// Written by the worker, so the caller checks what it reads here.
struct Progress {
  alignas(64) std::array<Mark, max_lanes> marked;  // The last job done on each lane, by the device.
  alignas(64) std::array<Mark, max_lanes> observed;  // The same, by the worker's threads.
  alignas(64) Mark issued;                           // The last job that the dispatcher began.
  alignas(64) std::atomic<std::uint32_t> sleeping;

  // The number of the last probe that was answered. After that probe was made, each of these jobs
  // was still unfinished. Marks cannot tell that, since they may come late.
  alignas(64) Mark answered;
  std::array<Mark, max_lanes> unfinished;

  alignas(64) std::atomic<std::uint64_t> graphs_captured;
  std::atomic<std::uint64_t> graphs_launched;

  alignas(64) CallOutcome call;

  Ticket done(std::size_t lane, Ticket latest) const {
    return std::max(marked[lane].load(latest), observed[lane].load(latest));
  }
};

class Channel {
 public:
  static constexpr std::uint64_t ring_size = 2 * max_program_bytes;

  // The caller's end. One thread at a time may send; any thread may read progress.
  explicit Channel(const Boot& boot);

  // The worker's end, which can write only progress and statuses.
  explicit Channel(File file);

  const File& file() const { return file_; }
  const Boot& boot() const { return header().boot; }
  Progress& progress() const;
  JobStatus& status(Slot slot) const;

  std::span<std::byte> answer_room() const { return results().last(boot().answer_room); }

  // All that the worker writes.
  std::span<std::byte> results() const;

  // The ring is mapped twice over, so a record at any position is contiguous.
  std::byte* at(std::uint64_t position) const;

  std::uint64_t head() const { return header().head.load(std::memory_order_acquire); }

  // Hands everything before `head` to the worker, and wakes it.
  void publish(std::uint64_t head) const;

  // Asks the dispatcher to fill in `Progress::unfinished` when it is next idle. Numbers must rise.
  void probe(std::uint64_t number) const { header().probe.store(number); }
  std::uint64_t last_probe() const { return header().probe.load(); }

  // The dispatcher's sleep, while the head is at `position`. It may end early.
  void sleep(std::uint64_t position, Clock::duration limit) const;
  void wake() const;

 private:
  struct Header {
    Boot boot;
    alignas(64) std::atomic<std::uint64_t> head;
    alignas(64) std::atomic<std::uint32_t> doorbell;
    alignas(64) std::atomic<std::uint64_t> probe;
  };

  Header& header() const { return *reinterpret_cast<Header*>(space_.base()); }
  void map(Protection commands);

  File file_;
  AddressSpace space_;
  std::size_t results_size_ = 0;
};

}  // namespace outlive::detail
