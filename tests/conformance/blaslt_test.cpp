// The fused products, against their definitions in long double.

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include <outlive/blaslt.hpp>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/operands.hpp"

namespace outlive::test {
namespace {

using blaslt::Activation;
using Real = long double;

// A value, and the most that rounding may have moved it.
struct Bounded {
  Real value = 0;
  Real error = 0;
};

bool is_fp8(DType dtype) { return size_of(dtype) == 1; }

Real gelu(Real z) {
  return z / 2 *
         (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<Real>) * (z + 0.044715L * z * z * z)));
}
Real gelu_slope(Real z) { return (gelu(z + 1e-6L) - gelu(z - 1e-6L)) / 2e-6L; }

// One seeded case. A tidy one has sizes and layouts for which cuBLASLt has fused kernels.
class Trial : public Operands {
 public:
  Trial(const Device& on, unsigned seed, DType from, DType to)
      : Operands(on, seed),
        input(from),
        output(to),
        side(is_fp8(to) ? DType::bf16 : to),
        tidy_(seed % 2 == 0) {}

  std::int64_t extent(bool whole_mask = false) {
    if (!tidy_) return one_of({0, 1, 2, 7, 9, 16, 33});
    return whole_mask ? 128 : one_of({16, 32, 48});
  }
  Activation activation() {
    return one_of({Activation::identity, Activation::relu, Activation::gelu_tanh});
  }
  Operand operand(DType dtype, const Shape& shape) {
    return drawn(dtype, shape, tidy_ ? Layout::dense : Layout::any);
  }

  // Row-major or column-major. fp8 kernels need the second for b.
  Operand matrix(DType dtype, Shape shape, bool by_columns) {
    if (!by_columns) return operand(dtype, shape);
    std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
    Operand result = operand(dtype, shape);
    result.view = result.view.transpose();
    result.values = values_of(device, result.view);
    return result;
  }

  // The envelope of <outlive/blaslt.hpp>.
  Bounded sum(std::int64_t count, const std::function<Real(std::int64_t)>& term,
              std::initializer_list<Real> more = {}) const {
    Bounded result;
    const auto add = [&](Real each) {
      result = {result.value + each, result.error + std::abs(each)};
    };
    for (std::int64_t i = 0; i < count; ++i) add(term(i));
    std::ranges::for_each(more, add);
    result.error *=
        2 * static_cast<Real>(count + 6) * accumulator() + (is_fp8(input) ? 0x1p-11 : 0);
    return result;
  }
  Real gelu_error() const {
    return input == DType::f64 ? 1e-11L : input == DType::f32 ? 0x1p-20L : 0x1p-10L;
  }

  void expect(const char* name, const Operand& written, const std::vector<Bounded>& exact) const {
    EXPECT_TRUE(neighbours_unchanged(written)) << name;
    const DType dtype = written.view.dtype();
    const Real smallest = dtype == DType::f8e4m3                 ? 0x1p-6
                          : dtype == DType::f16 || is_fp8(dtype) ? 0x1p-14
                                                                 : 0;
    const std::vector<Complex> values = values_of(device, written.view);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto [value, error] = exact[i];
      const Real bound = error + unit_roundoff(dtype) * std::max(std::abs(value) + error, smallest);
      ASSERT_LE(std::abs(values[i].real() - value), bound)
          << name << ' ' << to_string(written.view.shape()) << " at " << i << " should be "
          << value;
    }
  }

  DType input, output, side;

 private:
  Real accumulator() const { return input == DType::f64 ? 0x1p-53 : 0x1p-24; }

  bool tidy_;
};

using Pairs = std::initializer_list<std::pair<DType, DType>>;

class BlasLt : public OnEachBackend {
 protected:
  static void for_each_trial(Pairs pairs, const std::function<void(Trial&)>& check) {
    for (const auto& [input, output] : pairs) {
      for (unsigned seed = 0; seed < 32; ++seed) {
        SCOPED_TRACE(testing::Message()
                     << to_string(input) << " to " << to_string(output) << ", seed " << seed);
        Trial trial(shared(), seed, input, output);
        check(trial);
      }
    }
  }

  static constexpr Pairs floats{{DType::f64, DType::f64}, {DType::f32, DType::f32},
                                {DType::f16, DType::f16}, {DType::bf16, DType::bf16},
                                {DType::f16, DType::f32}, {DType::bf16, DType::f32}};
};
OUTLIVE_ON_EACH_BACKEND(BlasLt);

void expect_mask(const Trial& trial, const Operand& mask, const std::vector<Bounded>& z,
                 std::int64_t n) {
  EXPECT_TRUE(trial.neighbours_unchanged(mask));
  const std::vector<Complex> bytes = values_of(trial.device, mask.view);
  for (std::int64_t at = 0; at < std::ssize(z); ++at) {
    const bool set =
        (static_cast<int>(bytes[at / n * ((n + 7) / 8) + at % n / 8].real()) >> at % n % 8 & 1) !=
        0;
    ASSERT_TRUE(set ? z[at].value + z[at].error >= 0 : z[at].value - z[at].error < 0)
        << "the mask at " << at;
  }
}

// Sets, by chance, the scales that apply. Returns those of the product and of d.
std::pair<Real, Real> add_scales(Trial& trial, blaslt::Matmul& command) {
  const auto scale = [&](std::optional<View>& field, DType of, float value) {
    if (!is_fp8(of) || trial.below(4) == 0) return 1.0F;
    field = trial.device.upload(std::vector{value});
    return value;
  };
  if (is_fp8(trial.output) && trial.flip()) command.d_max = trial.device.upload(std::vector{1e9F});
  const Real product = scale(command.scales.a, trial.input, 0.75F);
  return {product * scale(command.scales.b, trial.input, 1.5F),
          scale(command.scales.d, trial.output, 192)};
}

void expect_output(const Trial& trial, const blaslt::Matmul& command, const Operand& d,
                   std::vector<Bounded> z, Real d_scale) {
  Bounded largest;
  for (auto& [value, error] : z) {
    if (command.activation == Activation::gelu_tanh)
      error = 1.13 * error + trial.gelu_error() * std::abs(value);
    if (command.activation != Activation::identity)
      value = command.activation == Activation::gelu_tanh ? gelu(value) : std::max(value, 0.0L);
    largest = {std::max(largest.value, std::abs(value)), std::max(largest.error, error)};
    value *= d_scale;
    error *= d_scale;
    if (trial.output == DType::f8e4m3) value = std::clamp(value, -448.0L, 448.0L);
  }
  trial.expect("d", d, z);
  if (command.d_max) {
    EXPECT_LE(std::abs(values_of(trial.device, *command.d_max)[0].real() - largest.value),
              largest.error + 0x1p-24 * largest.value);
  }
}

void check_matmul(Trial& trial) {
  const std::int64_t batch = trial.below(5) == 0 ? 2 : 1;
  const auto shape = [&](std::int64_t rows, std::int64_t columns) {
    return batch == 1 ? Shape{rows, columns} : Shape{batch, rows, columns};
  };
  const Activation activation = trial.activation();
  const bool relu = activation == Activation::relu;
  const std::int64_t m = trial.extent();
  const std::int64_t n = trial.extent(relu);
  const std::int64_t k = trial.extent();
  const bool fp8 = is_fp8(trial.input);
  const Operand a = trial.matrix(trial.input, shape(m, k), !fp8 && trial.flip());
  const Operand b = trial.matrix(fp8 && trial.below(3) != 0 ? DType::f8e4m3 : trial.input,
                                 shape(k, n), fp8 || trial.flip());
  const bool by_columns = trial.below(5) == 0;
  const Operand c = trial.matrix(trial.side, shape(m, n), by_columns);
  const Operand d = trial.matrix(trial.output, shape(m, n), by_columns);
  const Operand bias = trial.operand(trial.side, {n});
  const Operand aux = relu ? trial.operand(DType::u8, shape(m, (n + 7) / 8))
                           : trial.operand(trial.side, shape(m, n));

  blaslt::Matmul command{.a = a.view,
                         .b = b.view,
                         .d = d.view,
                         .activation = activation,
                         .alpha = trial.one_of({1.0, -0.5}),
                         .beta = trial.one_of({1.0, 0.25})};
  if (trial.flip()) command.bias = bias.view;
  if (trial.flip()) command.c = c.view;
  if (trial.flip() && activation != Activation::identity) command.aux = aux.view;
  const auto [scale, d_scale] = add_scales(trial, command);
  SCOPED_TRACE(testing::Message() << "activation " << static_cast<int>(activation) << ", bias "
                                  << !!command.bias << ", c " << !!command.c << ", aux "
                                  << !!command.aux << ", k " << k << ", by columns " << by_columns);
  trial.device.submit(Fill{d.view, NAN});
  const Result<void> result = trial.device.submit(command).result();
  ASSERT_TRUE(result) << result.error().what();

  std::vector<Bounded> z;
  for (std::int64_t at = 0; at < d.view.size(); ++at) {
    const auto term = [&, factor = command.alpha * scale](std::int64_t i) {
      return factor * a.values[at / n * k + i].real() *
             b.values[(at / n / m * k + i) * n + at % n].real();
    };
    z.push_back(trial.sum(
        k, term,
        {command.c ? command.beta * c(at).real() : 0, command.bias ? bias(at % n).real() : 0}));
  }
  if (command.aux) relu ? expect_mask(trial, aux, z, n) : trial.expect("aux", aux, z);
  expect_output(trial, command, d, z, d_scale);
  for (const Operand* input : {&a, &b, &c, &bias}) EXPECT_TRUE(trial.unchanged(*input));
}

TEST_P(BlasLt, MatmulMatchesItsDefinition) { for_each_trial(floats, check_matmul); }

TEST_P(BlasLt, Fp8ProductsAreScaledAndSaturate) {
  for_each_trial({{DType::f8e4m3, DType::f32},
                  {DType::f8e4m3, DType::bf16},
                  {DType::f8e4m3, DType::f8e4m3},
                  {DType::f8e5m2, DType::f16},
                  {DType::f8e5m2, DType::f8e5m2}},
                 check_matmul);
}

std::vector<Bounded> column_sums(Trial& trial, const std::vector<Bounded>& exact, std::int64_t m,
                                 std::int64_t k) {
  std::vector<Bounded> sums;
  sums.reserve(k);
  for (std::int64_t column = 0; column < k; ++column) {
    sums.push_back(trial.sum(m, [&](std::int64_t row) { return exact[row * k + column].value; }));
    // What is summed is dx, which may already be rounded.
    for (std::int64_t row = 0; row < m; ++row) {
      const auto [value, error] = exact[row * k + column];
      sums.back().error += error + unit_roundoff(trial.output) * std::abs(value);
    }
  }
  return sums;
}

TEST_P(BlasLt, InputGradientMatchesItsDefinition) {
  for_each_trial(floats, [](Trial& trial) {
    const Activation activation = trial.activation();
    const bool relu = activation == Activation::relu;
    const std::int64_t m = trial.extent();
    const std::int64_t k = trial.extent(relu);
    const std::int64_t n = trial.extent();
    const Operand dy = trial.operand(trial.input, {m, n});
    const Operand w = trial.matrix(trial.input, {k, n}, trial.flip());
    const Operand dx = trial.operand(trial.output, {m, k});
    const Operand bias = trial.operand(trial.output, {k});
    std::vector<Complex> bytes(m * ((k + 7) / 8));
    for (Complex& byte : bytes) byte = static_cast<double>(trial.below(256));
    const Operand aux = relu ? trial.holding(DType::u8, {m, (k + 7) / 8}, bytes,
                                             k == 128 ? Layout::dense : Layout::any)
                             : trial.operand(trial.output, {m, k});
    blaslt::InputGradient command{dy.view, w.view, dx.view, activation};
    if (activation != Activation::identity) command.aux = aux.view;
    if (trial.flip()) command.dbias = bias.view;
    SCOPED_TRACE(testing::Message()
                 << "activation " << static_cast<int>(activation) << ", bias " << !!command.dbias);
    const Result<void> result = trial.device.submit(command).result();
    ASSERT_TRUE(result) << result.error().what();

    std::vector<Bounded> exact;
    for (std::int64_t at = 0; at < m * k; ++at) {
      const auto [z, error] =
          trial.sum(n, [&](std::int64_t j) { return dy(at / k, j).real() * w(at % k, j).real(); });
      if (activation == Activation::gelu_tanh) {
        exact.push_back(
            {z * gelu_slope(aux(at).real()), 1.13 * error + 4 * trial.gelu_error() * std::abs(z)});
      } else {
        const bool passes =
            !relu || (static_cast<int>(aux(at / k, at % k / 8).real()) >> at % k % 8 & 1) != 0;
        exact.push_back(passes ? Bounded{z, error} : Bounded{});
      }
    }
    trial.expect("dx", dx, exact);
    EXPECT_TRUE(trial.unchanged(aux));
    if (command.dbias) trial.expect("dbias", bias, column_sums(trial, exact, m, k));
  });
}

TEST_P(BlasLt, WeightGradientMatchesItsDefinition) {
  for_each_trial(floats, [](Trial& trial) {
    const std::int64_t m = trial.below(8) == 0 ? 2048 : trial.extent();
    const std::int64_t k = trial.extent();
    const std::int64_t n = trial.extent();
    const Operand x = trial.operand(trial.input, {m, k});
    const Operand dy = trial.matrix(trial.input, {m, n}, trial.below(4) == 0);
    const Operand dw = trial.matrix(trial.output, {k, n}, trial.flip());
    const Operand bias = trial.operand(trial.output, {n});
    blaslt::WeightGradient command{
        .x = x.view, .dy = dy.view, .dweight = dw.view, .beta = trial.one_of({0.0, 1.0})};
    if (trial.below(4) != 0) command.dbias = bias.view;
    SCOPED_TRACE(testing::Message()
                 << "m " << m << ", beta " << command.beta << ", bias " << !!command.dbias);
    const Result<void> result = trial.device.submit(command).result();
    ASSERT_TRUE(result) << result.error().what();

    std::vector<Bounded> exact;
    exact.reserve(k * n);
    for (std::int64_t at = 0; at < k * n; ++at) {
      exact.push_back(
          trial.sum(m, [&](std::int64_t i) { return x(i, at / n).real() * dy(i, at % n).real(); },
                    {command.beta * dw(at).real()}));
    }
    trial.expect("dw", dw, exact);
    std::vector<Bounded> sums;
    sums.reserve(n);
    for (std::int64_t column = 0; column < n; ++column)
      sums.push_back(trial.sum(m, [&](std::int64_t i) { return dy(i, column).real(); }));
    if (command.dbias) trial.expect("dbias", bias, sums);
  });
}

TEST_P(BlasLt, EachOperandsRealAlignmentPicksTheKernel) {
  for (int shifted = -1; shifted < 4; ++shifted) {
    const auto ones = [&](int index, const Shape& shape) {
      const View view = shared()
                            .alloc<Float16>(128 * 128 + 1)
                            .subrange(index == shifted ? 1 : 0, 128 * 128)
                            .view(shape);
      shared().submit(Fill{view, 1});
      return view;
    };
    const View d = ones(2, {128, 128});
    shared().submit(blaslt::Matmul{ones(0, {128, 128}), ones(1, {128, 128}), d, ones(3, {128})});
    EXPECT_THAT(values_of(shared(), d), testing::Each(Complex(129))) << shifted;
  }
}

// Small integers make each sum exact in any order, so a large product has one right answer.
TEST_P(BlasLt, LargeLayersAreExactOnIntegersAndTheirMaskIsSetAtZero) {
  const Device& device = shared();
  const std::int64_t n = on_gpu() ? 2048 : 128;
  std::vector<float> pattern(n * n);
  for (std::int64_t i = 0; i < n * n; ++i)
    pattern[i] = static_cast<float>((i / n * 7 + i % n * 3) % 5 - 2);
  std::vector<float> shift(n * n);
  for (std::int64_t i = 0; i < n; ++i) shift[i * n + (i + 1) % n] = 1;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const auto holding = [&](const std::vector<float>& values) {
      View view = device.alloc(dtype, {n, n});
      device.submit(Cast{device.upload(values).view({n, n}), view});
      return view;
    };
    const View w = holding(shift);
    const View y = device.alloc(dtype, {n, n});
    const View dx = device.alloc(dtype, {n, n});
    const View mask = device.alloc(DType::u8, {n, n / 8});
    const View ones = holding(std::vector<float>(n * n, 1));
    device.submit(blaslt::Matmul{holding(pattern), w, y, ones.view({n}), Activation::relu, mask});
    device.submit(blaslt::InputGradient{ones, w, dx, Activation::relu, mask});
    const std::vector<Complex> outputs = values_of(device, y);
    const std::vector<Complex> gradients = values_of(device, dx);
    for (std::int64_t i = 0; i < n * n; ++i) {
      const double z = pattern[i / n * n + (i + n - 1) % n] + 1;
      if (outputs[i] == std::max(z, 0.0) && gradients[i] == (z >= 0 ? 1.0 : 0.0)) continue;
      ADD_FAILURE() << to_string(dtype) << " at " << i << ": " << z << " gave " << outputs[i]
                    << " and " << gradients[i];
      break;
    }
  }
}

TEST_P(BlasLt, F32StaysF32AlsoAfterAFault) {
  const Device device = open();
  for (int round = 0; round < 2; ++round) {
    const View a = device.alloc(DType::f32, {256, 256});
    const View identity = device.alloc(DType::f32, {256, 256});
    const View d = device.alloc(DType::f32, {256, 256});
    device.submit(Fill{a, 1024.5});
    device.submit(Fill{identity.view({256}, {257}), 1});
    device.submit(blaslt::Matmul{.a = a, .b = identity, .d = d, .allow_tf32 = true});
    device.submit(blaslt::Matmul{a, identity, d});
    EXPECT_THAT(device.download<float>(d).get(), testing::Each(1024.5F));
    if (round == 0) {
      EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
    }
  }
}

TEST_P(BlasLt, MistakesAreRefusedByName) {
  const Device& device = shared();
  const auto floats_of = [&](const Shape& shape) { return device.alloc(DType::f32, shape); };
  const View a = floats_of({2, 3});
  const View b = floats_of({3, 4});
  const View d = floats_of({2, 4});
  using blaslt::Matmul;
  EXPECT_REFUSED(device.submit(Matmul{a, a, d}), "a [2, 3] cannot be multiplied by b [2, 3]");
  EXPECT_REFUSED(device.submit(Matmul{a.view({6}), b, d}), "must both have 2 axes");
  EXPECT_REFUSED(device.submit(Matmul{a, b, floats_of({4, 2})}), "d must be [2, 4]");
  EXPECT_REFUSED(device.submit(Matmul{a, b, device.alloc(DType::f16, {2, 4})}), "d is f16");
  EXPECT_REFUSED(device.submit(Matmul{a, b, d, floats_of({2})}), "bias must be [4] of f32");
  EXPECT_REFUSED(device.submit(Matmul{a, b, d, {}, Activation::relu, floats_of({2, 4})}),
                 "aux must be [2, 1] of u8");
  EXPECT_REFUSED(device.submit(Matmul{.a = a, .b = b, .d = d, .aux = floats_of({2, 4})}),
                 "no activation");
  EXPECT_REFUSED(device.submit(Matmul{.a = a, .b = b, .d = d, .c = d}), "d overlaps c");
  EXPECT_REFUSED(device.submit(Matmul{.a = a, .b = b, .d = d, .scales = {.a = floats_of({1})}}),
                 "scales.a is for an fp8 a");
  EXPECT_REFUSED(device.submit(blaslt::InputGradient{d, b, a, Activation::gelu_tanh}),
                 "needs the aux");
  EXPECT_REFUSED(device.submit(blaslt::WeightGradient{a, b, d}),
                 "x^T [3, 2] cannot be multiplied by dy [3, 4]");
  const View row = floats_of({1, 1}).broadcast({1, std::int64_t{1} << 31});
  EXPECT_TRUE(throws([&] { device.submit(Matmul{row, row.transpose(), floats_of({1, 1})}); },
                     ErrorKind::unsupported, {"under 2^31"}));
}

}  // namespace
}  // namespace outlive::test
