#pragma once

// The operands of BLAS commands: how they travel, what is asked of them, and how BLAS takes them.

#include <optional>

#include <outlive/blas.hpp>

#include "command/wire.hpp"

namespace outlive::detail {

class Recorder;

void coefficient_field(auto& visitor, const char* name, auto& coefficient) {
  visitor.value(coefficient.on_device);
  if (coefficient.on_device) return visitor.operand(name, coefficient.view, Access::read);
  visitor.value(coefficient.number);
}

// Of an output that `beta` scales.
inline Access scaled_by(const blas::Coefficient& beta) {
  return beta.on_device || beta.number.to<bool>() ? Access::update : Access::write;
}

// A matrix, or a batch of them, as a column-major BLAS takes it.
struct BlasMatrix {
  char* data;
  bool transposed;
  std::int64_t leading;
  std::int64_t batch_stride;
};

// The last two axes of `view`, or nothing if BLAS cannot express their strides.
std::optional<BlasMatrix> as_blas_matrix(const View& view);

// Of a view that has been checked.
inline BlasMatrix blas_matrix(const View& view) { return as_blas_matrix(view).value(); }

// BLAS wants the lowest address, also where the step is negative.
struct BlasVector {
  explicit BlasVector(const View& view);

  std::int64_t count;
  std::int64_t step;
  char* data;
};

// Each check refuses by the command's name and the operand's.
class BlasChecks {
 public:
  // `leader` is the operand whose dtype the others must have.
  BlasChecks(const Recorder& recorder, const View& leader);

  void matrix(const char* name, const View& view, const Shape& shape) const;
  void vector(const char* name, const View& view, std::int64_t count) const;
  void element(const char* name, const View& view, DType dtype) const;
  void coefficient(const char* name, const blas::Coefficient& value) const {
    coefficient(name, value, dtype_);
  }
  void coefficient(const char* name, const blas::Coefficient& value, DType dtype) const;

  // For the last two axes of any view.
  void layout(const char* name, const View& view) const;

  // The extent of an axis of an operand that must have `rank` axes.
  std::int64_t extent(const char* name, const View& view, std::size_t rank, std::size_t axis) const;

 private:
  void fits_open_blas(const char* name, const View& view, std::int64_t largest) const;

  const Recorder& recorder_;
  std::string_view command_;
  DType dtype_;
  bool by_open_blas_;
};

}  // namespace outlive::detail
