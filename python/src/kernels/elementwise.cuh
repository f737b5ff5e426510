#pragma once

// One kernel for each dtype, for all operations, shapes and strides, so that arrays compile once.
// A thread loads a run of elements, and only then asks which operation it has.

#include "complex.cuh"
#include "numbers.cuh"
#include "task.hpp"

namespace outlive::generated {

using python::Operation;
using python::Task;

// A GPU's thread has its run unrolled, and four copies of all that is long take seconds to compile.
#ifdef __CUDACC_RTC__
#define LONG __device__ __noinline__
#define GPU_LAYOUT  // A test defines it on the CPU too.
#else
#define LONG INLINE
#endif

template <class T>
INLINE auto widen(T x) {
  if constexpr (is_half<T>) {
    return op::convert<f32>(x);
  } else {
    return x;
  }
}

template <class Index>
INLINE i64 place_of(const Task& task, int operand, Index at) {
  i64 place = 0;
  for (int axis = 0; axis + 1 < task.rank; ++axis) {
    const Index outer = at / Index(task.extents[axis]);
    place += i64(at - outer * Index(task.extents[axis])) * task.strides[operand][axis];
    at = outer;
  }
  return place + i64(at) * task.strides[operand][task.rank - 1];
}

LONG i64 place_among_axes(const Task& task, int operand, i64 at) {
  return task.count >> 32 == 0 ? place_of(task, operand, u32(at))
                               : place_of(task, operand, u64(at));
}

// The elements `first`, `first + step`, ... of the result, as far as it goes.
template <class T>
struct Run {
#ifdef GPU_LAYOUT
  static constexpr int length = Task::gpu_run;
  static constexpr int step = Task::gpu_threads;
#else
  static constexpr int length = Task::cpu_run;
  static constexpr int step = 1;
#endif
  using Wide = decltype(widen(T()));

  template <class From, class To>
  INLINE void load(const From* from, int operand, To* into) const {
    if (from == nullptr) {
      const To number = widen(math::read<From>(task.numbers[operand]));
      UNROLL(4)
      for (int i = 0; i < length; ++i) into[i] = number;
      return;
    }
#ifdef GPU_LAYOUT
    UNROLL(4)
    for (int i = 0; i < length; ++i) {
      const i64 at = lesser(first + i * step, task.count - 1);
      into[i] = widen(from[task.rank == 1 ? at * task.strides[operand][0]
                                          : place_among_axes(task, operand, at)]);
    }
#else
    const i64 stride = task.strides[operand][0];
    for (i64 i = 0; i < count();) {
      const From* row = from + place_among_axes(task, operand, first + i);
      const i64 left = lesser(count() - i, task.extents[0] - (first + i) % task.extents[0]);
      if (stride == 1) {
        for (i64 k = 0; k < left; ++k) into[i + k] = widen(row[k]);
      } else {
        for (i64 k = 0; k < left; ++k) into[i + k] = widen(row[k * stride]);
      }
      i += left;
    }
#endif
  }

  INLINE int count() const {
    return int(lesser<i64>(length, (task.count - first + step - 1) / step));
  }

  // Stores `value(i)` for each, narrowed if it is Wide.
  template <class Value>
  INLINE void store(Value value) const {
    const auto put = [&](int i) {
      const auto result = value(i);
      if constexpr (is_half<T> && is<decltype(value(i)), Wide>) {
        static_cast<T*>(to)[first + i * step] = op::convert<T>(result);
      } else {
        static_cast<decltype(value(i))*>(to)[first + i * step] = result;
      }
    };
#ifdef GPU_LAYOUT
    UNROLL(4)
    for (int i = 0; i < length; ++i) {
      if (first + i * step < task.count) put(i);
    }
#else
    for (int i = 0, end = count(); i < end; ++i) put(i);
#endif
  }

  const Task& task;
  void* __restrict__ to;
  i64 first;
};

#define CASE(name, ...)                      \
  case Operation::name:                      \
    return run.store([&](int i) {            \
      [[maybe_unused]] const W a = left[i];  \
      [[maybe_unused]] const W b = right[i]; \
      return __VA_ARGS__;                    \
    })

template <class Function, class W>
LONG auto call(Function function, W a, W b) {
  return function(a, b);
}

#define LONG_CASE(name, ...) \
  CASE(name, call([](W a, [[maybe_unused]] W b) { return __VA_ARGS__; }, a, b))

// The host has refused each operation that a dtype lacks.
template <class T, class W>
INLINE void compute(const Run<T>& run, const W* left, const W* right) {
  const Operation operation = run.task.operation;
  if constexpr (is_complex<W>) {
    switch (operation) {
      CASE(add, W{a.real + b.real, a.imag + b.imag});
      CASE(subtract, W{a.real - b.real, a.imag - b.imag});
      CASE(multiply, op::multiply(a, b));
      LONG_CASE(divide, op::divide(a, b));
      LONG_CASE(power, op::power(a, b));
      CASE(negative, W{-a.real, -a.imag});
      CASE(conjugate, W{a.real, -a.imag});
      LONG_CASE(absolute, op::magnitude(a));
      CASE(join, W{a.real, b.real});
      CASE(real, a.real);
      CASE(imag, a.imag);
      LONG_CASE(sqrt, op::sqrt(a));
      LONG_CASE(exp, op::exp(a));
      LONG_CASE(log, op::log(a));
      CASE(equal, a.real == b.real && a.imag == b.imag);
      CASE(not_equal, a.real != b.real || a.imag != b.imag);
      default: return;
    }
  } else {
    switch (operation) {
      CASE(maximum, op::maximum(a, b));
      CASE(minimum, op::minimum(a, b));
      CASE(equal, a == b);
      CASE(not_equal, a != b);
      CASE(less, a < b);
      CASE(less_equal, a <= b);
      default: break;
    }
    if constexpr (!is<W, bool>) {
      switch (operation) {
        CASE(add, op::add(a, b));
        CASE(subtract, op::subtract(a, b));
        CASE(multiply, op::multiply(a, b));
        LONG_CASE(floor_divide, op::floor_divide(a, b));
        LONG_CASE(remainder, op::remainder(a, b));
        CASE(negative, op::negate(a));
        CASE(relu, a <= 0 ? W(0) : a);
        CASE(arange, W(run.first + i * run.step));
        default: break;
      }
    }
    if constexpr (is_real<W>) {
      switch (operation) {
        CASE(divide, a / b);
        LONG_CASE(power, op::power(a, b));
        CASE(absolute, op::abs(a));
        CASE(sqrt, op::sqrt(a));
        LONG_CASE(exp, op::exp(a));
        LONG_CASE(expm1, op::expm1(a));
        LONG_CASE(log, op::log(a));
        LONG_CASE(log1p, op::log1p(a));
        LONG_CASE(tanh, op::tanh(a));
        LONG_CASE(sin, op::sin(a));
        LONG_CASE(cos, op::cos(a));
        LONG_CASE(erf, op::erf(a));
        LONG_CASE(sigmoid, op::sigmoid(a));
        LONG_CASE(silu, a * op::sigmoid(a));
        LONG_CASE(softplus, op::softplus(a));
        LONG_CASE(gelu, op::gelu(a));
        LONG_CASE(gelu_tanh, op::gelu_tanh(a));
        default: return;
      }
    } else {
      switch (operation) {
        CASE(bitwise_and, W(a & b));
        CASE(bitwise_or, W(a | b));
        CASE(bitwise_xor, W(a ^ b));
        CASE(invert, is<W, bool> ? W(!a) : W(~u64(a)));
        LONG_CASE(power, op::power(a, b));
        default: return;
      }
    }
  }
}

#undef LONG_CASE
#undef CASE

template <class T>
INLINE void serve(const Run<T>& run, const T* a, const T* b, const bool* mask) {
  typename Run<T>::Wide left[Run<T>::length];
  typename Run<T>::Wide right[Run<T>::length];
  run.load(a, 0, left);
  run.load(b, 1, right);
  if (run.task.operation != Operation::where) return compute(run, left, right);
  bool chosen[Run<T>::length];
  run.load(mask, 2, chosen);
  run.store([&](int i) { return chosen[i] ? left[i] : right[i]; });
}

template <class T>
__global__ void __launch_bounds__(Task::gpu_threads)
    elementwise(const __grid_constant__ Task task, void* to, const T* a, const T* b,
                const bool* mask) {
#ifdef GPU_LAYOUT
  const i64 first = i64(blockIdx.x) * Task::gpu_threads * Task::gpu_run + threadIdx.x;
  if (first < task.count) serve<T>({task, to, first}, a, b, mask);
#else
  const i64 begin = i64(blockIdx.x) * Task::cpu_rounds * Task::cpu_run;
  const i64 end = lesser(task.count, begin + Task::cpu_rounds * Task::cpu_run);
  for (i64 first = begin; first < end; first += Task::cpu_run)
    serve<T>({task, to, first}, a, b, mask);
#endif
}

}  // namespace outlive::generated
