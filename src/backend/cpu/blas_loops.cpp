#include "backend/cpu/blas_loops.hpp"

#include <cmath>
#include <complex>

#include "command/wire.hpp"

namespace outlive::detail::cpu {
namespace {

using Wide = std::complex<long double>;

// Calls `body.operator()<T>()` with the C++ type of `dtype`.
void with_type(DType dtype, const auto& body) {
  switch (dtype) {
    case DType::f32: return body.template operator()<float>();
    case DType::f64: return body.template operator()<double>();
    case DType::complex64: return body.template operator()<std::complex<float>>();
    default: return body.template operator()<std::complex<double>>();
  }
}

template <class T>
struct Vector {
  explicit Vector(const View& view)
      : first(reinterpret_cast<T*>(address(view))),
        step(view.strides()[0]),
        count(view.shape()[0]) {}

  T& operator[](std::int64_t index) const { return first[index * step]; }

  T* first;
  std::int64_t step;
  std::int64_t count;
};

// Calls `step(x[i], y[i])` for each i.
template <class T>
void for_each_pair(const auto& command, const auto& step) {
  const Vector<T> x(command.x);
  const Vector<T> y(command.y);
  for (std::int64_t i = 0; i < x.count; ++i) step(x[i], y[i]);
}

// Calls `step(index, real, imaginary)` for each element.
void for_each_wide(const View& view, const auto& step) {
  with_type(view.dtype(), [&]<class T>() {
    const Vector<T> x(view);
    for (std::int64_t i = 0; i < x.count; ++i) {
      step(i, static_cast<long double>(std::real(x[i])), static_cast<long double>(std::imag(x[i])));
    }
  });
}

void store(const View& result, Scalar value) {
  Internals::store(value, result.dtype(), address(result));
}

void find_first(const View& x, const View& result, int sign) {
  std::int64_t found = 0;
  long double best = 0;
  for_each_wide(x, [&](std::int64_t index, long double real, long double imaginary) {
    const long double size = sign * (std::abs(real) + std::abs(imaginary));
    if (index > 0 && !(size > best)) return;
    best = size;
    found = index;
  });
  store(result, found);
}

}  // namespace

Scalar value_of(const blas::Coefficient& coefficient) {
  Scalar value = coefficient.number;
  if (!coefficient.on_device) return value;
  with_type(coefficient.view.dtype(),
            [&]<class T>() { value = math::read<T>(address(coefficient.view)); });
  return value;
}

void compute(const blas::Geam& command) {
  with_type(command.c.dtype(), [&]<class T>() {
    const T alpha = value_of(command.alpha).to<T>();
    const T beta = value_of(command.beta).to<T>();
    const bool by_rows = command.c.strides()[1] == 1;
    const std::size_t inner = by_rows ? 1 : 0;
    for (std::int64_t line = 0; line < command.c.shape()[1 - inner]; ++line) {
      const auto at = [&](const View& view, std::int64_t index) -> T& {
        return reinterpret_cast<T*>(
            address(view))[line * view.strides()[1 - inner] + index * view.strides()[inner]];
      };
      for (std::int64_t i = 0; i < command.c.shape()[inner]; ++i) {
        at(command.c, i) = alpha * at(command.a, i) + beta * at(command.b, i);
      }
    }
  });
}

void compute(const blas::Axpy& command) {
  with_type(command.x.dtype(), [&]<class T>() {
    for_each_pair<T>(command,
                     [alpha = value_of(command.alpha).to<T>()](T x, T& y) { y += alpha * x; });
  });
}

void compute(const blas::Scal& command) {
  with_type(command.x.dtype(), [&]<class T>() {
    const T alpha = value_of(command.alpha).to<T>();
    const Vector<T> x(command.x);
    for (std::int64_t i = 0; i < x.count; ++i) x[i] *= alpha;
  });
}

void compute(const blas::Swap& command) {
  with_type(command.x.dtype(),
            [&]<class T>() { for_each_pair<T>(command, [](T& x, T& y) { std::swap(x, y); }); });
}

void compute(const blas::Rot& command) {
  with_type(command.x.dtype(), [&]<class T>() {
    using Real = decltype(std::real(T()));
    const Real c = value_of(command.c).to<Real>();
    const Real s = value_of(command.s).to<Real>();
    for_each_pair<T>(command, [=](T& x, T& y) { y = c * y - s * std::exchange(x, c * x + s * y); });
  });
}

void compute(const blas::Dot& command) {
  with_type(command.x.dtype(), [&]<class T>() {
    Wide sum = 0;
    for_each_pair<T>(command, [&](T x, T y) {
      if constexpr (std::is_floating_point_v<T>) {
        sum += static_cast<long double>(x) * y;
      } else {
        sum += Wide(command.conjugate ? std::conj(x) : x) * Wide(y);
      }
    });
    store(command.result, std::complex<double>(sum));
  });
}

// No square of a double overflows or vanishes in long double.
void compute(const blas::Nrm2& command) {
  long double sum = 0;
  for_each_wide(command.x, [&](std::int64_t, long double real, long double imaginary) {
    sum += real * real + imaginary * imaginary;
  });
  store(command.result, static_cast<double>(std::sqrt(sum)));
}

void compute(const blas::Asum& command) {
  long double sum = 0;
  for_each_wide(command.x, [&](std::int64_t, long double real, long double imaginary) {
    sum += std::abs(real) + std::abs(imaginary);
  });
  store(command.result, static_cast<double>(sum));
}

void compute(const blas::Iamax& command) { find_first(command.x, command.result, 1); }
void compute(const blas::Iamin& command) { find_first(command.x, command.result, -1); }

}  // namespace outlive::detail::cpu
