#pragma once

#include <outlive/tensor.hpp>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/operands.hpp"

namespace outlive::test::tensors {

// A test that runs on each backend, and a third time over cuTENSOR where that is ready.
class OnEachProvider : public OnEachBackend {
 protected:
  static constexpr std::array dtypes{DType::f64,  DType::f32,       DType::f16,
                                     DType::bf16, DType::complex64, DType::complex128};

  void SetUp() override {
    OnEachBackend::SetUp();
    if (!by_cutensor() || IsSkipped() || HasFailure()) return;
    for (const ManifestEntry& entry : manifest()) {
      if (entry.backend == Backend::cuda && entry.library == Library::cutensor &&
          entry.status != LibraryStatus::ready) {
        GTEST_SKIP() << "no cuTENSOR: " << entry.reason;
      }
    }
  }

  static bool by_cutensor() {
    return std::string_view(testing::UnitTest::GetInstance()->current_test_info()->name())
        .ends_with("cutensor");
  }

  template <class Command>
  static Command by_provider(Command command) {
    command.provider = by_cutensor() ? tensor::Provider::cutensor : tensor::Provider::outlive;
    return command;
  }

  template <class Command>
  static void run(const Command& command) {
    shared().submit(by_provider(command)).get();
  }
};

#define OUTLIVE_ON_EACH_PROVIDER(Suite)                                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("cpu", "cuda", "cuda"), [](const auto& each) { \
    return std::string(each.index == 2 ? "cutensor" : each.param);                                 \
  })

inline bool is_complex(DType dtype) {
  return dtype == DType::complex64 || dtype == DType::complex128;
}

// The unit roundoff of what `dtype` is computed in.
inline double working_roundoff(DType dtype) { return std::min(unit_roundoff(dtype), 0x1p-24); }

// The error of storing `value`, which in f16 may be subnormal.
inline long double storing_error(DType dtype, Wide value) {
  return unit_roundoff(dtype) * std::abs(value) + (dtype == DType::f16 ? 0x1p-25 : 0);
}

inline Scalar coefficient(DType dtype, double real, double imaginary) {
  return is_complex(dtype) ? Scalar(Complex(real, imaginary)) : Scalar(real);
}

inline Wide wide(const Scalar& scalar) { return scalar.to<Complex>(); }

struct Expected {
  Wide value;
  long double tolerance = 0;
};

inline testing::AssertionResult holds(const Device& device, const View& view,
                                      const std::vector<Expected>& expected) {
  const std::vector<Complex> values = values_of(device, view);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::abs(Wide(values[i]) - expected.at(i).value) <= expected[i].tolerance) continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << to_string(view.shape()) << " of "
           << to_string(view.dtype()) << " with strides " << to_string(view.strides()) << " is "
           << values[i] << ", not " << expected[i].value << " within " << expected[i].tolerance;
  }
  return testing::AssertionSuccess();
}

// Steps a row-major index, and returns false after the last.
inline bool step_on(std::vector<std::int64_t>& index, std::span<const std::int64_t> extents) {
  for (std::size_t axis = index.size(); axis-- > 0; index[axis] = 0) {
    if (++index[axis] < extents[axis]) return true;
  }
  return false;
}

// Where `index` lies in a row-major array of `shape` that is broadcast by NumPy's rule.
inline std::size_t position(const Shape& shape, const std::vector<std::int64_t>& index) {
  std::int64_t at = 0;
  const std::int64_t* along = index.data() + (index.size() - shape.size());
  for (const std::int64_t extent : shape) at = at * extent + *along++ % extent;
  return at;
}

// An output whose old values must not matter.
inline Operand poisoned(Operands& operands, DType dtype, const Shape& shape,
                        Layout layout = Layout::any) {
  Operand output = operands.drawn(dtype, shape, layout);
  operands.device.submit(Fill{output.view, std::numeric_limits<double>::quiet_NaN()});
  return output;
}

}  // namespace outlive::test::tensors
