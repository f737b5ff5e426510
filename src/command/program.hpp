#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "command/wire.hpp"
#include "core/region.hpp"

namespace outlive::detail {

// The most that one job's commands may take on the wire: about 25,000 products.
inline constexpr std::size_t max_program_bytes = std::size_t{4} << 20;

struct Operand {
  View view;
  Range hull;
  const char* name;        // Lives as long as the program.
  std::uint32_t position;  // Of its address in the program's bytes.
  std::uint32_t command;   // Where its command starts there.
  Opcode opcode;
  Access access;

  // These differ only inside an `If` or a `While`.
  bool certain = true;  // It is written whenever the job succeeds.
  bool own = false;     // All that it reads was written earlier in the same body.

  Allocation& allocation() const { return *Internals::allocation(view); }

  // As in "gemm's b".
  std::string title() const;
};

// A user's kernel or function.
struct KernelUse {
  std::shared_ptr<const Resource> kernel;
  std::uint32_t command;
  bool trusted = false;  // To store only into its operands. The worker is not told.
  bool remote = false;   // It is a function that the worker's `Handler` serves.
};

// Where one worker has mapped its arenas.
struct Bases {
  std::int64_t device = 0;
  std::int64_t host = 0;
  std::int64_t managed = 0;

  std::int64_t of(Placement placement) const {
    return on_host(placement) ? host : placement == Placement::managed ? managed : device;
  }

  std::int64_t address(const View& view) const {
    const Allocation& allocation = *Internals::allocation(view);
    return of(allocation.placement) + allocation.offset + Internals::offset(view);
  }
};

// A library command without its addresses, which a spare can run dry to load what it needs.
struct Rehearsal {
  std::uint64_t key;  // Equal for commands that differ only in their data.
  std::uint32_t begin;
  std::uint32_t end;
};

class Packed;

// Checked commands in wire form, with what they touch. Addresses are left out until `emit`, so one
// program can be sent to any worker.
class Program {
 public:
  // Of expanded commands that were recorded in another process, and whose headers are sound.
  static Program restored(std::vector<std::byte> bytes, std::vector<Operand> operands,
                          std::vector<KernelUse> kernels, const Driver& owner);

  std::span<const std::byte> bytes() const { return bytes_; }
  std::span<const Operand> operands() const { return operands_; }
  std::span<Operand> operands() { return operands_; }
  std::span<const KernelUse> kernels() const { return kernels_; }
  std::span<const Rehearsal> rehearsals() const { return rehearsals_; }
  LibrarySet libraries() const { return libraries_; }
  Library first_library() const { return first_library_; }
  Library last_library() const { return last_library_; }

  // Whether all its kernels and functions are trusted, as they are if it has none.
  bool trusted() const { return std::ranges::all_of(kernels_, &KernelUse::trusted); }

  bool has_remote_call() const { return std::ranges::any_of(kernels_, &KernelUse::remote); }

  // The device of its operands; null while it has none.
  const Driver* owner() const { return owner_; }

  // Lets the program write `allocation` though it is sealed.
  void allow_filling(const Allocation& allocation) { filling_ = &allocation; }
  const Allocation* filling() const { return filling_; }

  // Writes `bytes()` to `out`, with addresses.
  void emit(std::byte* out, const Bases& bases) const;

  // An empty program, which has this one's room unless that is more than a few commands need.
  Program emptied() &&;

  // The same commands, with all operands of the graphs among them, and not only those that differ.
  Program expanded() const;

  // Those of some of its commands.
  std::span<const Operand> operands_in(std::span<const std::byte> commands) const;

  // The index of the command that holds the byte at `position`. A graph counts as one.
  std::size_t index_at(std::uint32_t position) const;

 private:
  friend class Packed;
  friend class Recorder;

  struct Inclusion {
    std::shared_ptr<const Packed> packed;
    std::uint32_t position;
  };

  void place_addresses(std::byte* out, const Bases& bases) const;

  std::vector<std::byte> bytes_;
  std::vector<Operand> operands_;
  std::vector<KernelUse> kernels_;
  std::vector<Rehearsal> rehearsals_;
  std::vector<Inclusion> inclusions_;
  const Driver* owner_ = nullptr;
  const Allocation* filling_ = nullptr;
  int depth_ = 0;  // Of graphs within graphs.
  LibrarySet libraries_ = 0;
  Library first_library_ = Library::memory;
  Library last_library_ = Library::memory;
};

// One compound command, for programs to include. A thousand commands on three buffers cost them a
// copy of the bytes, but only three operands to order and to check.
class Packed {
 public:
  // `whole` is expanded.
  explicit Packed(Program whole);

  const Program& whole() const { return whole_; }

  // Appends the command to `program`, which is left as it was if this throws.
  static void include(const std::shared_ptr<const Packed>& packed, Program& program);

 private:
  Program whole_;
  std::vector<Operand> distinct_operands_;  // The first of each kind.
  std::vector<KernelUse> distinct_kernels_;
};

// An operand, kernel or rehearsal as it reads once its program has moved by `shift` bytes.
template <class Entry>
Entry shifted(Entry entry, std::int64_t shift) {
  const auto move = [&](std::uint32_t& position) {
    position = static_cast<std::uint32_t>(position + shift);
  };
  if constexpr (std::is_same_v<Entry, Rehearsal>) {
    move(entry.begin);
    move(entry.end);
  } else {
    move(entry.command);
  }
  if constexpr (std::is_same_v<Entry, Operand>) move(entry.position);
  return entry;
}

// These throw the mistakes of whoever adds `command` to a program.
void require_room(std::string_view command, std::size_t bytes);
void require_same_owner(std::string_view command, const char* part, const Driver& of_part,
                        const Driver* of_rest);

}  // namespace outlive::detail
