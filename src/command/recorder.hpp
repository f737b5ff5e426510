#pragma once

#include <string_view>

#include <outlive/scalar.hpp>

#include "command/program.hpp"

namespace outlive::detail {

// Each level is a level of recursion in the worker.
inline constexpr int max_graph_depth = 32;

void require_distinct_elements(std::string_view command, const char* name, const View& output);

// Appends one command to a program, and makes the checks that all commands share. Unless `commit`
// succeeds, the program is left as it was.
class Recorder {
 public:
  Recorder(Program& program, Opcode opcode);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  std::string_view name() const { return row(opcode_).name; }

  template <class T>
  void value(const T& field) {
    static_assert(std::is_trivially_copyable_v<T>);
    T plain = field;
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&plain);  // A worker knows a repeated job by its bytes.
#endif
    append(&plain, sizeof plain);
    if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      mix(static_cast<std::uint64_t>(field));
    } else if constexpr (std::is_same_v<T, Shape>) {
      for (const std::int64_t each : field) mix(static_cast<std::uint64_t>(each));
    }
  }

  void append(const void* data, std::size_t size);

  // An address alone, or with the view's layout.
  void pointer(const char* name, const View& view, Access access);
  void operand(const char* name, const View& view, Access access);

  void kernel(std::shared_ptr<const Resource> kernel, bool trusted, bool remote = false);

  // Puts whole commands of an expanded program inside this one.
  void nest(const Program& source, std::span<const std::byte> commands);

  // These follow the operands.
  Backend backend() const { return owner_->info().backend; }
  std::string_view provider() const { return row(opcode_).on(backend()).provider; }
  void require_served(DType dtype) const;
  void require_separate_outputs() const;

  // Refuses an operand that does not have the dtype and the shape that the others imply.
  void require(const char* name, const View& view, DType dtype, const Shape& shape) const;

  // Refuses a number that was cast to an enum, and that is past its `last` enumerator.
  template <class Enum>
  void require_known(const char* name, Enum value, Enum last) const {
    if (value > last) refuse_unknown(name, static_cast<int>(value));
  }

  void commit();

 private:
  [[noreturn]] void refuse_unknown(const char* name, int value) const;
  void claim(const Resource& resource, const char* name);
  void mix(std::uint64_t word) { key_ = (key_ ^ word) * 0x100000001b3; }

  Program& program_;
  Opcode opcode_;
  std::size_t first_byte_;
  std::size_t first_operand_;
  std::size_t first_kernel_;
  std::size_t first_rehearsal_;
  LibrarySet libraries_;
  int depth_;
  const Driver* owner_;
  std::uint64_t key_;
  bool committed_ = false;
};

// Records a command whose Definition also has `static void check(const Recorder&, const Command&)`.
template <class Command>
void record_defined(Program& program, const Command& command) {
  Recorder recorder(program, Definition<Command>::opcode);
  Definition<Command>::fields(recorder, command);
  Definition<Command>::check(recorder, command);
  recorder.require_separate_outputs();
  recorder.commit();
}

}  // namespace outlive::detail
