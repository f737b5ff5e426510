#pragma once

/// \file
/// These commands fill, copy and convert. All take any strides, and give the same bits on both
/// backends.

#include <outlive/scalar.hpp>
#include <outlive/view.hpp>

namespace outlive {

/// Sets every element of `to`.
struct Fill {
  View to{};
  Scalar value{};
};

/// Copies between views of one shape and dtype on one device. They may not overlap.
struct Copy {
  View from{};
  View to{};
};

/// Converts between views of one shape. A float is rounded once, to nearest even; what is too large
/// becomes infinite, or NaN in `f8e4m3`, which has no infinity. Float to integer truncates and
/// saturates, and NaN gives 0. Integer to integer wraps. Complex to real drops the imaginary part.
///
/// Every NaN becomes the same one, and a `boolean` is true unless the element is zero.
struct Cast {
  View from{};
  View to{};
};

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const Fill& command);
OUTLIVE_API void record(Program& program, const Copy& command);
OUTLIVE_API void record(Program& program, const Cast& command);
}  // namespace detail

}  // namespace outlive
