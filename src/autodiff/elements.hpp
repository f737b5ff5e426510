#pragma once

// How the interpreter computes. f64 is computed in double and the other floating-point dtypes in
// float, each result being rounded once to its dtype. A boolean is computed as a u8.

#include <vector>

#include <outlive/host_tensor.hpp>

#include "autodiff/extent.hpp"
#include "core/layout.hpp"

namespace outlive::detail {

// The type of a Value. Its extents may be given by each run.
struct ValueType {
  DType dtype{};
  Extents shape{};

  bool operator==(const ValueType&) const = default;

  std::string title() const { return text("{}{}", dtype, shape); }
  Type in(const Sizes& sizes) const { return {dtype, evaluate(shape, sizes)}; }
};

template <class T>
std::vector<T> widen(const Tensor& tensor);

// Every NaN becomes the same one, and integers wrap.
template <class T>
Tensor narrow(const Type& type, std::vector<T> values);

// These call `compute(T())` with the type that `dtype` is computed in.
template <class Compute>
Tensor in_floats(DType dtype, const Compute& compute) {
  return dtype == DType::f64 ? compute(0.0) : compute(0.0F);
}

template <class Compute>
Tensor in_integers(DType dtype, const Compute& compute) {
  switch (dtype) {
    // NOLINTNEXTLINE(bugprone-branch-clone): the types differ.
    case DType::i8: return compute(std::int8_t());
    case DType::i32: return compute(std::int32_t());
    case DType::u32: return compute(std::uint32_t());
    case DType::i64: return compute(std::int64_t());
    case DType::u64: return compute(std::uint64_t());
    default: return compute(std::uint8_t());
  }
}

template <class Compute>
Tensor in_numbers(DType dtype, const Compute& compute) {
  return is_float(dtype) ? in_floats(dtype, compute) : in_integers(dtype, compute);
}

// A strided window on a tensor's elements.
struct Window {
  Extents shape;
  Extents strides;
  Extent offset{};
};

inline Window all_of(const Extents& shape) { return {shape, row_major_strides(shape)}; }

// These take a window whose numbers are fixed. The elements of the window, in row-major order; and
// the reverse, into the bytes of a tensor.
Tensor take(const Tensor& from, const Window& window);
void place(const Tensor& from, const Window& window, std::vector<std::byte>& into);

}  // namespace outlive::detail
