#pragma once

// How the interpreter computes. f64 is computed in double and the other floating-point dtypes in
// float, each result being rounded once to its dtype. Integers and booleans are computed in 64
// bits.

#include <vector>

#include <outlive/host_tensor.hpp>

#include "core/layout.hpp"
#include "core/type.hpp"

namespace outlive::detail {

template <class T>
std::vector<T> widen(const Tensor& tensor);

// Every NaN becomes the same one, and integers wrap.
template <class T>
Tensor narrow(const Type& type, std::vector<T> values);

// These call `compute(T())` with the type that `dtype` is computed in. Sums and products of
// integers want an unsigned `Integer`, which wraps.
template <class Compute>
Tensor in_floats(DType dtype, const Compute& compute) {
  return dtype == DType::f64 ? compute(0.0) : compute(0.0F);
}

template <class Integer, class Compute>
Tensor in_numbers(DType dtype, const Compute& compute) {
  return is_float(dtype) ? in_floats(dtype, compute) : compute(Integer());
}

template <class T, class Function, class... Rest>
Tensor map_as(const Type& result, const Function& function, const Tensor& first,
              const Rest&... rest) {
  std::vector<T> values = widen<T>(first);
  [&](const auto&... others) {
    for (std::size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<T>(function(values[i], others[i]...));
  }(widen<T>(rest)...);
  return narrow(result, std::move(values));
}

// Element by element, over tensors of one dtype and shape.
template <class Function, class... Rest>
Tensor map_floats(const Type& result, const Function& function, const Tensor& first,
                  const Rest&... rest) {
  return in_floats(first.dtype(),
                   [&]<class T>(T) { return map_as<T>(result, function, first, rest...); });
}

template <class Integer, class Function, class... Rest>
Tensor map_numbers(const Type& result, const Function& function, const Tensor& first,
                   const Rest&... rest) {
  return in_numbers<Integer>(
      first.dtype(), [&]<class T>(T) { return map_as<T>(result, function, first, rest...); });
}

// A strided window on a tensor's elements.
struct Window {
  Shape shape;
  Shape strides;
  std::int64_t offset = 0;
};

inline Window all_of(const Shape& shape) { return {shape, row_major_strides(shape)}; }

// The elements of the window, in row-major order; and the reverse, into the bytes of a tensor.
Tensor take(const Tensor& from, const Window& window);
void place(const Tensor& from, const Window& window, std::vector<std::byte>& into);

}  // namespace outlive::detail
