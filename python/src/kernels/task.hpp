#pragma once

// What the host tells the elementwise kernel. Built by the host compiler and by NVRTC.

namespace outlive::python {

// clang-format off
#define OUTLIVE_OPERATIONS(X)                                                                    \
  X(add) X(subtract) X(multiply) X(divide) X(power) X(floor_divide) X(remainder) X(maximum)      \
  X(minimum) X(bitwise_and) X(bitwise_or) X(bitwise_xor) X(where) X(negative) X(absolute)        \
  X(invert) X(conjugate) X(real) X(imag) X(sqrt) X(exp) X(expm1) X(log) X(log1p) X(tanh) X(sin)  \
  X(cos) X(erf) X(relu) X(sigmoid) X(silu) X(softplus) X(gelu) X(gelu_tanh) X(arange) X(equal)   \
  X(not_equal) X(less) X(less_equal) X(join)
// clang-format on

enum class Operation : unsigned char {
#define OUTLIVE_ENUMERATOR(name) name,
  OUTLIVE_OPERATIONS(OUTLIVE_ENUMERATOR)
#undef OUTLIVE_ENUMERATOR
};

// The result is contiguous. Axis 0 is the innermost, and strides count elements.
struct Task {
  static constexpr int max_rank = 8;
  static constexpr int operands = 3;  // a, b and the mask of `where`.

  // A thread takes `rounds` runs of so many elements. On the CPU it is a block of its own.
  static constexpr int gpu_run = 4;
  static constexpr int gpu_threads = 256;
  static constexpr int cpu_run = 256;
  static constexpr int cpu_rounds = 64;

  alignas(16) unsigned char numbers[operands][16] = {};  // For those that are no view.
  long long count = 0;
  long long extents[max_rank] = {};
  long long strides[operands][max_rank] = {};
  int rank = 0;
  Operation operation = Operation::add;
};

}  // namespace outlive::python
