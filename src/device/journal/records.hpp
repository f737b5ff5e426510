#pragma once

// What a journal holds. A body is a struct's fields as one CBOR array, and then its checksum.
// Programs are in wire form, so a change to that form, or to an enum here, needs a new version:
// see docs/reference/formats.md.

#include <outlive/journal.hpp>

#include "command/program.hpp"

namespace outlive::detail::journal {

inline constexpr int version = 1;

using Bytes = std::vector<std::uint8_t>;

struct Opening {
  static constexpr std::string_view kind = "opening";

  int version = 0;  // Stays first, whatever else changes.
  std::string device{};
  std::string model{};
  std::int64_t managed_limit = 0;
};

struct Kernel {
  static constexpr std::string_view kind = "kernel";

  std::uint64_t id = 0;
  jit::Source source{};
};

struct Memory {
  static constexpr std::string_view kind = "memory";

  std::uint64_t id = 0;  // From 1.
  Placement placement{};
  std::int64_t size = 0;
};

struct StoredOperand {
  std::uint64_t memory = 0;  // 0 for pinned memory, of which each job has its own.
  std::int64_t offset = 0;
  DType dtype{};
  std::vector<std::int64_t> shape{};
  std::vector<std::int64_t> strides{};
  std::string name{};
  std::uint32_t position = 0;
  std::uint32_t command = 0;
  Access access = Access::read;
  bool certain = true;
  bool own = false;
};

// Jobs that repeat share one.
struct Commands {
  static constexpr std::string_view kind = "commands";

  std::uint64_t id = 0;
  Bytes bytes{};
  std::vector<StoredOperand> operands{};
  std::uint64_t filling = 0;
  std::string obstacle{};  // Why they cannot run again; empty if they can.
};

// A piece of what the next job uploads. One that cannot run again has none.
struct Data {
  static constexpr std::string_view kind = "data";

  Bytes bytes{};
};

struct Submitted {
  static constexpr std::string_view kind = "job";

  std::int64_t number = 0;
  std::uint64_t commands = 0;
  std::string title{};
  std::int64_t run_limit = 0;  // In ns; 0 for none.
  std::array<std::uint64_t, 2> swapped{};
};

struct Downloaded {
  std::uint64_t checksum = 0;
  Bytes start{};  // So that a difference can be shown.
};

struct Ended {
  static constexpr std::string_view kind = "result";

  std::int64_t number = 0;
  bool sent = false;
  bool failed = false;
  ErrorKind error{};
  std::string message{};
  std::vector<Downloaded> downloads{};
};

// No later record names these memories, or any earlier commands.
struct Forget {
  static constexpr std::string_view kind = "forget";

  std::vector<std::uint64_t> memories{};
};

template <class Record>
JournalRecord encode(const Record& record);

// Throws `invalid_data`.
template <class Record>
Record decode(const JournalRecord& stored);

// The same for a journal's first record, of any version.
Opening decode_opening(const JournalRecord& stored);

// Throws `invalid_data` unless this release reads that version of `title`.
void require_readable(std::string_view title, std::int64_t found);

JournalRecord with_checksum(std::string_view kind, const Bytes& cbor);

Bytes copy_of(std::span<const std::byte> bytes);

// Those that a result sums up, in its order.
std::vector<View> downloads_of(const Program& program);
Downloaded summary_of(std::span<const std::byte> download);

}  // namespace outlive::detail::journal
