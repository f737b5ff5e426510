#pragma once

// Memory of a worker's own for the length of one command, and stand-ins for operands that a library
// cannot take as they are.

#include <optional>

#include <outlive/blas.hpp>

#include "backend/cuda/memory.hpp"
#include "backend/cuda/stream.hpp"

namespace outlive::detail::cuda {

// Row-major, aligned to 256 bytes, and not zeroed.
struct Array {
  Array(const Call& call, DType dtype, const Shape& shape)
      : memory(stream_of(call).handle(), static_cast<std::size_t>(checked_bytes(dtype, shape))),
        view(view_at(memory.get(), dtype, shape)) {}

  Temporary memory;
  View view;
};

// The largest power of two, up to 256, that divides the address of the first element.
inline std::int64_t alignment_of(const View& view) {
  const std::int64_t bits = Internals::offset(view) | 256;
  return bits & -bits;
}

// A Copy or, between dtypes, a Cast.
void convert(MemoryActor& memory, const Call& call, const View& from, const View& to);

// A row-major operand: the view itself if it will do, or else a stand-in, which is filled if the
// operand is read. Stage `view.transpose()` for column-major.
class Staged {
 public:
  struct Needs {
    std::optional<DType> dtype{};
    std::int64_t alignment = 1;
    bool always = false;  // For an input that the library overwrites.
  };

  Staged(MemoryActor& memory, const Call& call, const View& original, Access access, Needs needs);
  Staged(MemoryActor& memory, const Call& call, const View& original, Access access)
      : Staged(memory, call, original, access, Needs()) {}

  const View& view() const { return stand_in_ ? stand_in_->view : original_; }

  // Copies the stand-in of an output back.
  void finish() const;

 private:
  MemoryActor& memory_;
  const Call& call_;
  View original_;
  Access access_;
  std::optional<Array> stand_in_;
};

// A coefficient where a library will look for it: each wants those of one call on the same side.
class StagedCoefficient {
 public:
  StagedCoefficient(MemoryActor& memory, const Call& call, DType dtype,
                    const blas::Coefficient& value, bool on_device);

  const void* get() const { return on_device_ != nullptr ? on_device_ : number_.data(); }

 private:
  alignas(16) std::array<std::byte, 16> number_{};
  std::optional<Array> sent_;
  const void* on_device_ = nullptr;
};

}  // namespace outlive::detail::cuda
