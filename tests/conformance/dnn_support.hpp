#pragma once

// Operands of dnn commands, and the envelopes of <outlive/dnn.hpp>.

#include <gmock/gmock.h>

#include <cmath>
#include <sstream>

#include <outlive/dnn.hpp>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/operands.hpp"

namespace outlive::test::layers {

using Real = long double;
using testing::ElementsAre;

inline constexpr std::array floats{DType::f64, DType::f32, DType::f16, DType::bf16};

inline DType accumulator(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }

inline std::int64_t count_of(const Shape& shape, std::size_t first_axis = 0) {
  std::int64_t count = 1;
  for (std::size_t axis = first_axis; axis < shape.size(); ++axis) count *= shape[axis];
  return count;
}

// The index along `axis` of an element in row-major order.
inline std::int64_t along(const Shape& shape, std::size_t axis, std::int64_t element) {
  return element / count_of(shape, axis + 1) % shape[axis];
}

// A true result, and how far a computed one may be from it before it is rounded to its dtype.
struct Expected {
  Real value = 0;
  Real slack = 0;

  [[gnu::always_inline]] void add(Real term, Real error_per_size) {
    value += term;
    slack += __builtin_fabsl(term) * error_per_size;
  }
};

enum class Storage : std::uint8_t { row_major, channels_last, awkward };

inline constexpr std::array storages{Storage::row_major, Storage::channels_last, Storage::awkward};

struct Array : Operand {
  Real operator[](std::int64_t element) const { return values[element].real(); }
  std::int64_t size() const { return view.size(); }
};

class Arrays : public Operands {
 public:
  using Operands::Operands;

  // Uniform within `reach` of `centre`.
  Array input(DType dtype, const Shape& shape, Storage storage, double reach = 1,
              double centre = 0) {
    std::uniform_real_distribution<double> uniform(centre - reach, centre + reach);
    std::vector<Complex> values(static_cast<std::size_t>(count_of(shape)));
    for (Complex& value : values) value = uniform(random);
    return stored(dtype, shape, storage, values);
  }

  Array output(DType dtype, const Shape& shape, Storage storage) {
    return stored(dtype, shape, storage,
                  std::vector<Complex>(static_cast<std::size_t>(count_of(shape)), NAN));
  }

  // The values are in the order of memory, which for channels-last is not that of the result.
  Array stored(DType dtype, const Shape& shape, Storage storage,
               const std::vector<Complex>& values) {
    if (storage != Storage::channels_last || shape.size() < 3) {
      return {holding(dtype, shape, values,
                      storage == Storage::awkward ? one_of({Layout::shifted, Layout::strided})
                                                  : Layout::dense)};
    }
    Shape in_memory{shape[0]};
    Shape order{0, shape.size() - 1};
    for (std::size_t axis = 2; axis < shape.size(); ++axis) {
      in_memory.push_back(shape[axis]);
      order.push_back(static_cast<std::int64_t>(axis) - 1);
    }
    in_memory.push_back(shape[1]);
    Array array{holding(dtype, in_memory, values, Layout::dense)};
    return permuted(std::move(array), order);
  }

  Array permuted(Array array, const Shape& order) const {
    array.view = array.view.permute(order);
    array.values = values_of(device, array.view);
    return array;
  }

  template <class Command>
  testing::AssertionResult run(const Command& command) const {
    const Result<void> result = device.submit(command).result();
    return result ? testing::AssertionSuccess()
                  : testing::AssertionFailure() << result.error().what();
  }

  testing::AssertionResult holds(const Array& output, const std::vector<Expected>& expected) const {
    const DType dtype = output.view.dtype();
    const Real rounding = unit_roundoff(dtype);
    const Real underflow = dtype == DType::f16 ? 0x1p-24 : 0x1p-126;
    const std::vector<Complex> got = values_of(device, output.view);
    std::ostringstream first;
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < got.size(); ++i) {
      const auto [value, slack] = expected.at(i);
      const Real bound = slack + rounding * (std::abs(value) + slack) + underflow;
      const Real own = got[i].real();
      if (std::isfinite(value) ? std::abs(own - value) <= bound
                               : own == value || (std::isnan(own) && std::isnan(value))) {
        continue;
      }
      if (wrong++ == 0) first << i << " is " << own << ", not " << value << " within " << bound;
    }
    if (wrong == 0) return neighbours_unchanged(output);
    return testing::AssertionFailure()
           << wrong << " of " << got.size() << " are wrong; element " << first.str();
  }
};

template <class... Parts>
std::string label(DType dtype, Storage storage, const Parts&... shapes) {
  std::string text =
      std::string(to_string(dtype)) + ", storage " + std::to_string(static_cast<int>(storage));
  ((text += " " + to_string(shapes)), ...);
  return text;
}

inline View upload(const Device& device, const Shape& shape, const std::vector<float>& values) {
  return device.upload(values).view(shape);
}

inline std::vector<float> floats_of(const Device& device, const View& view) {
  std::vector<float> result;
  for (const Complex value : values_of(device, view)) {
    result.push_back(static_cast<float>(value.real()));
  }
  return result;
}

inline Real activate(dnn::Function function, Real x) {
  const Real pi = std::acos(Real{-1});
  switch (function) {
    case dnn::Function::identity: break;
    case dnn::Function::relu: return std::max<Real>(x, 0);
    case dnn::Function::gelu: return x * std::erfc(-x / std::sqrt(Real{2})) / 2;
    case dnn::Function::gelu_tanh:
      return x / (1 + std::exp(-std::sqrt(8 / pi) * (x + 0.044715L * x * x * x)));
    case dnn::Function::sigmoid: return (1 + std::tanh(x / 2)) / 2;
    case dnn::Function::tanh: return std::tanh(x);
    case dnn::Function::silu: return x * (1 + std::tanh(x / 2)) / 2;
    case dnn::Function::softplus: return x > 20 ? x : std::log(1 + std::exp(x));
    case dnn::Function::elu: return x > 0 ? x : std::exp(x) - 1;
  }
  return x;
}

// The error of a statistic of `count` elements, over the size of those elements.
inline Real statistic_error(DType dtype, std::int64_t count) {
  return 8 * (4 + std::sqrt(static_cast<Real>(count))) * unit_roundoff(accumulator(dtype));
}

}  // namespace outlive::test::layers
