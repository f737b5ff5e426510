#pragma once

// The wire form of commands. A command's `Definition` lists its fields once; a Recorder walks that
// list to write them, and a Reader walks it in the worker to rebuild the same struct.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "core/internals.hpp"
#include "core/layout.hpp"
#include "core/opcode.hpp"

namespace outlive::detail {

enum class Access : std::uint8_t { read = 1, write = 2, update = 3 };

constexpr bool reads(Access access) { return access != Access::write; }
constexpr bool writes(Access access) { return access != Access::read; }

// Specialised for each command:
//   static constexpr Opcode opcode;
//   static void fields(auto& visitor, auto& command);  // visitor.value(), visitor.operand()
template <class Command>
struct Definition;

// For `fields`: an operand that may be left out.
void optional_operand(auto& visitor, const char* name, auto& operand, Access access) {
  bool present = operand.has_value();  // NOLINT(misc-const-correctness): a Reader sets it.
  visitor.value(present);
  if (!present) return;
  if constexpr (!std::is_const_v<std::remove_reference_t<decltype(operand)>>) operand.emplace();
  visitor.operand(name, *operand, access);
}

struct CommandHeader {
  std::uint32_t size;  // Of the fields that follow.
  Opcode opcode;
  std::array<std::uint8_t, 3> padding{};
};

// Reads bytes that the caller's side of this same build wrote, and so does not check them.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::span<const std::byte> take(std::size_t size) {
    const auto taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  template <class T>
  T read() {
    T result;
    value(result);
    return result;
  }

  template <class T>
  void value(T& field) {
    static_assert(std::is_trivially_copyable_v<T>);
    std::memcpy(&field, take(sizeof field).data(), sizeof field);
  }

  void rest(std::span<const std::byte>& field) { field = take(rest_.size()); }

  void operand(const char* /*name*/, View& view, Access /*access*/) {
    const auto address = read<std::int64_t>();
    const auto dtype = read<DType>();
    Shape shape;
    Shape strides;
    for (auto rank = read<std::uint8_t>(); rank > 0; --rank) {
      shape.push_back(read<std::int64_t>());
      strides.push_back(read<std::int64_t>());
    }
    view = Internals::make_view(nullptr, address, dtype, shape, strides);
  }

  template <class Command>
  Command command() {
    Command result;
    Definition<Command>::fields(*this, result);
    return result;
  }

 private:
  std::span<const std::byte> rest_;
};

// One command on the wire.
struct Step {
  Opcode opcode;
  std::span<const std::byte> bytes;  // With the header.

  static Step first_of(std::span<const std::byte> commands) {
    const auto header = Reader(commands).read<CommandHeader>();
    return {header.opcode, commands.first(sizeof header + header.size)};
  }

  Reader fields() const { return Reader(bytes.subspan(sizeof(CommandHeader))); }
};

inline std::vector<Step> steps_of(std::span<const std::byte> commands) {
  std::vector<Step> steps;
  for (; !commands.empty(); commands = commands.subspan(steps.back().bytes.size())) {
    steps.push_back(Step::first_of(commands));
  }
  return steps;
}

// Calls `visit(Opcode, Reader)` for each command in `bytes`, but not for those inside a graph.
template <class Visit>
void for_each_command(std::span<const std::byte> bytes, const Visit& visit) {
  for (Reader reader(bytes); !reader.done();) {
    const auto header = reader.read<CommandHeader>();
    visit(header.opcode, Reader(reader.take(header.size)));
  }
}

// The first element of a view that a Reader made.
inline char* address(const View& view) { return reinterpret_cast<char*>(Internals::offset(view)); }

// A worker's view of memory of its own.
inline View view_at(const void* first, DType dtype, const Shape& shape) {
  return dense_view(nullptr, dtype, shape, reinterpret_cast<std::int64_t>(first));
}

}  // namespace outlive::detail
