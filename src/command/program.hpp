#pragma once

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
  std::uint32_t command;   // The index of its command.
  Formula formula;
  Access access;

  Allocation& allocation() const { return *Internals::allocation(view); }

  // As in "gemm's b".
  std::string title() const;
};

// Where one worker has mapped the two arenas.
struct Bases {
  std::int64_t device = 0;
  std::int64_t host = 0;

  std::int64_t address(const View& view) const {
    const Allocation& allocation = *Internals::allocation(view);
    return (on_host(allocation.placement) ? host : device) + allocation.offset +
           Internals::offset(view);
  }
};

// A library command without its addresses, which a spare can run dry to load what it needs.
struct Rehearsal {
  std::uint64_t key;  // Equal for commands that differ only in their data.
  std::uint32_t begin;
  std::uint32_t end;
};

// Checked commands in wire form, with what they touch. Addresses are left out until `emit`, so one
// program can be sent to any worker.
class Program {
 public:
  std::span<const std::byte> bytes() const { return bytes_; }
  std::span<const Operand> operands() const { return operands_; }
  std::span<const std::shared_ptr<const Resource>> kernels() const { return kernels_; }
  std::span<const Rehearsal> rehearsals() const { return rehearsals_; }
  LibrarySet libraries() const { return libraries_; }
  Library first_library() const { return first_library_; }
  Library last_library() const { return last_library_; }

  // The device of its operands; null while it has none.
  const Driver* owner() const { return owner_; }

  // Lets the program write `allocation` though it is sealed.
  void allow_filling(const Allocation& allocation) { filling_ = &allocation; }
  const Allocation* filling() const { return filling_; }

  // Writes `bytes()` to `out`, with addresses.
  void emit(std::byte* out, const Bases& bases) const;

 private:
  friend class Recorder;

  std::vector<std::byte> bytes_;
  std::vector<Operand> operands_;
  std::vector<std::shared_ptr<const Resource>> kernels_;
  std::vector<Rehearsal> rehearsals_;
  const Driver* owner_ = nullptr;
  const Allocation* filling_ = nullptr;
  std::uint32_t commands_ = 0;
  LibrarySet libraries_ = 0;
  Library first_library_ = Library::memory;
  Library last_library_ = Library::memory;
};

}  // namespace outlive::detail
