// The BLAS commands other than gemm, against their definitions in long double.

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/operands.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

struct Factor {
  blas::Coefficient coefficient;
  Wide value;
};

// A sum, with what bounds its rounding error.
struct Sum {
  Sum(std::initializer_list<Wide> first = {}) {
    for (const Wide term : first) add(term);
  }
  void add(Wide term) {
    value += term;
    magnitude += std::abs(term);
    ++terms;
  }

  Wide value = 0;
  long double magnitude = 0;
  int terms = 0;
};

// Draws operands of one dtype, in random layouts.
class Trial {
 public:
  Trial(const Device& on, DType of, unsigned seed, std::int64_t fixed_extent)
      : device(on), dtype(of), random_(seed), extent_(fixed_extent) {}

  bool flip() { return random_() % 2 == 0; }
  std::int64_t extent() {
    return extent_ > 0 ? extent_ + static_cast<std::int64_t>(random_() % 3)
                       : std::array{0, 1, 2, 7, 16, 33}[random_() % 6];
  }
  DType real() const { return single() ? DType::f32 : DType::f64; }

  Operand vector(std::int64_t count, bool rising = false) {
    const std::int64_t step = std::array{1, 3, -1, -2}[random_() % (rising ? 2 : 4)];
    return operand(
        drawn(3 * count + 1).view({count}, {step}, step < 0 ? 3 * count : random_() % 2));
  }

  Operand matrix(std::int64_t rows, std::int64_t columns) {
    const bool by_rows = flip();
    const std::int64_t leading =
        (by_rows ? columns : rows) + static_cast<std::int64_t>(random_() % 3);
    const View buffer = drawn(leading * (by_rows ? rows : columns) + 1);
    return operand(buffer.view({rows, columns}, by_rows ? Shape{leading, 1} : Shape{1, leading},
                               random_() % 2));
  }

  Operand operand(const View& view) const { return {view, values_of(device, view)}; }

  // A number or a view, by chance.
  Factor factor(bool real_only = false) {
    const bool complex = !real_only && dtype != real();
    const Complex value(static_cast<double>(random_() % 9) / 4 - 1, complex ? 0.75 : 0);
    if (flip()) return {complex ? Scalar(value) : Scalar(value.real()), value};
    const View element = device.alloc(real_only ? real() : dtype, {1});
    device.submit(Fill{element, value});
    return {element, value};
  }

  // Holds each element of `view` to the envelope of <outlive/blas.hpp>.
  void expect(const View& view, const std::function<Sum(std::int64_t)>& exact) const {
    const std::vector<Complex> values = values_of(device, view);
    for (std::int64_t i = 0; i < view.size(); ++i)
      ASSERT_TRUE(near(values[i], exact(i))) << "at " << i << " of " << to_string(view.shape());
  }
  bool near(Wide value, const Sum& sum) const {
    return std::abs(value - sum.value) <=
           2 * (sum.terms + 4) * (single() ? 0x1p-24 : 0x1p-53) * sum.magnitude;
  }

  const Device& device;
  DType dtype;

 private:
  bool single() const { return dtype == DType::f32 || dtype == DType::complex64; }

  View drawn(std::int64_t count) {
    std::vector<Complex> values(static_cast<std::size_t>(count));
    std::uniform_real_distribution<double> uniform(-1, 1);
    for (Complex& value : values) value = {uniform(random_), uniform(random_)};
    View buffer = device.alloc(dtype, {count});
    device.submit(Cast{device.upload(values), buffer});
    return buffer;
  }

  std::mt19937 random_;
  std::int64_t extent_;
};

class Routines : public OnEachBackend {
 protected:
  // Many small cases, then one of about `large`, for each dtype.
  static void for_each_trial(std::int64_t large, const std::function<void(Trial&)>& check) {
    for (const DType dtype : {DType::f32, DType::f64, DType::complex64, DType::complex128}) {
      for (unsigned seed = 0; seed <= 40; ++seed) {
        Trial trial(shared(), dtype, seed, seed == 40 ? large : 0);
        ASSERT_NO_FATAL_FAILURE(check(trial)) << to_string(dtype) << ", seed " << seed;
      }
    }
  }
};
OUTLIVE_ON_EACH_BACKEND(Routines);

TEST_P(Routines, GemvAndGemmTakeCoefficientsFromEitherSide) {
  for_each_trial(300, [](Trial& trial) {
    const std::int64_t m = trial.extent();
    const std::int64_t n = trial.extent();
    const Operand a = trial.matrix(m, n);
    const Factor alpha = trial.factor();
    const Factor beta = trial.factor();
    const auto check = [&](const Operand& x, const Operand& y) {
      trial.expect(y.view, [&](std::int64_t i) {
        Sum sum{beta.value * y(i)};
        for (std::int64_t j = 0; j < n; ++j) sum.add(alpha.value * a(i, j) * x(j));
        return sum;
      });
    };
    const Operand x = trial.vector(n);
    const Operand y = trial.vector(m);
    trial.device.submit(blas::Gemv{a.view, x.view, y.view, alpha.coefficient, beta.coefficient});
    check(x, y);
    const Operand b = trial.matrix(n, 1);
    const Operand c = trial.matrix(m, 1);
    trial.device.submit(blas::Gemm{a.view, b.view, c.view, alpha.coefficient, beta.coefficient});
    check(b, c);
  });
}

TEST_P(Routines, GerAndGeamMatchTheirDefinitions) {
  for_each_trial(150, [](Trial& trial) {
    const std::int64_t m = trial.extent();
    const std::int64_t n = trial.extent();
    const Operand a = trial.matrix(m, n);
    const Operand b = trial.matrix(m, n);
    const Operand c = trial.matrix(m, n);
    const Operand x = trial.vector(m);
    const Operand y = trial.vector(n);
    const Factor alpha = trial.factor();
    const Factor beta = trial.factor();
    trial.device.submit(blas::Geam{a.view, b.view, c.view, alpha.coefficient, beta.coefficient});
    const bool conjugate = trial.flip();
    trial.device.submit(blas::Ger{x.view, y.view, a.view, alpha.coefficient, conjugate});
    trial.expect(c.view,
                 [&](std::int64_t i) { return Sum{alpha.value * a(i), beta.value * b(i)}; });
    trial.expect(a.view, [&](std::int64_t i) {
      return Sum{a(i), alpha.value * x(i / n) * (conjugate ? std::conj(y(i % n)) : y(i % n))};
    });
  });
}

TEST_P(Routines, SyrkWritesOneTriangle) {
  for_each_trial(70, [](Trial& trial) {
    const std::int64_t n = trial.extent();
    const Operand a = trial.matrix(n, trial.extent());
    const Operand c = trial.matrix(n, n);
    const Factor alpha = trial.factor();
    const Factor beta = trial.factor();
    const bool lower = trial.flip();
    trial.device.submit(blas::Syrk{a.view, c.view,
                                   lower ? blas::Triangle::lower : blas::Triangle::upper,
                                   alpha.coefficient, beta.coefficient});
    trial.expect(c.view, [&](std::int64_t at) {
      if (lower ? at / n < at % n : at / n > at % n) return Sum{c(at)};
      Sum sum{beta.value * c(at)};
      for (std::int64_t k = 0; k < a.view.shape()[1]; ++k)
        sum.add(alpha.value * a(at / n, k) * a(at % n, k));
      return sum;
    });
  });
}

void check_solve(Trial& trial) {
  const bool left = trial.flip();
  const bool lower = trial.flip();
  const bool unit = trial.flip();
  const std::int64_t m = trial.extent();
  const std::int64_t n = trial.extent();
  const std::int64_t order = left ? m : n;
  // Well conditioned: small entries, and a diagonal of 2.
  const View stored = trial.matrix(order, order).view;
  trial.device.submit(blas::Geam{trial.matrix(order, order).view, trial.matrix(order, order).view,
                                 stored, 0.5 / static_cast<double>(order + 1), 0});
  for (std::int64_t i = 0; i < order; ++i)
    trial.device.submit(Fill{stored.slice(0, i, i + 1).slice(1, i, i + 1), 2});
  const Operand a = trial.operand(stored);
  const Operand b = trial.matrix(m, n);
  const Factor alpha = trial.factor();
  trial.device.submit(
      blas::Trsm{a.view, b.view, lower ? blas::Triangle::lower : blas::Triangle::upper,
                 left ? blas::Side::left : blas::Side::right, unit, alpha.coefficient});

  const Operand x = trial.operand(b.view);
  const auto used = [&](std::int64_t i, std::int64_t j) {
    if (i == j) return unit ? Wide(1) : a(i, j);
    return (i > j) == lower ? a(i, j) : Wide(0);
  };
  for (std::int64_t at = 0; at < m * n; ++at) {
    Sum product;
    for (std::int64_t k = 0; k < order; ++k)
      product.add(left ? used(at / n, k) * x(k, at % n) : x(at / n, k) * used(k, at % n));
    ASSERT_TRUE(trial.near(alpha.value * b(at), product)) << "at " << at;
  }
}

TEST_P(Routines, TrsmLeavesASmallResidual) { for_each_trial(70, check_solve); }

TEST_P(Routines, UpdatesOfVectorsMatchTheirDefinitions) {
  for_each_trial(20'000, [](Trial& trial) {
    const std::int64_t n = trial.extent();
    const Factor alpha = trial.factor();
    const Factor c = trial.factor(true);
    const Factor s = trial.factor(true);
    Operand x = trial.vector(n);
    Operand y = trial.vector(n);
    const auto step = [&](const Command auto& command, const auto& new_x, const auto& new_y) {
      trial.device.submit(command);
      trial.expect(x.view, new_x);
      trial.expect(y.view, new_y);
      x = trial.operand(x.view);
      y = trial.operand(y.view);
    };
    const auto old_x = [&](std::int64_t i) { return Sum{x(i)}; };
    const auto old_y = [&](std::int64_t i) { return Sum{y(i)}; };
    step(blas::Axpy{x.view, y.view, alpha.coefficient}, old_x,
         [&](std::int64_t i) { return Sum{y(i), alpha.value * x(i)}; });
    step(blas::Swap{x.view, y.view}, old_y, old_x);
    step(
        blas::Scal{x.view, alpha.coefficient},
        [&](std::int64_t i) { return Sum{alpha.value * x(i)}; }, old_y);
    step(
        blas::Rot{x.view, y.view, c.coefficient, s.coefficient},
        [&](std::int64_t i) { return Sum{c.value * x(i), s.value * y(i)}; },
        [&](std::int64_t i) { return Sum{c.value * y(i), -s.value * x(i)}; });
  });
}

TEST_P(Routines, ReductionsMatchTheirDefinitions) {
  for_each_trial(20'000, [](Trial& trial) {
    const std::int64_t n = trial.extent();
    const bool conjugate = trial.flip();
    const Operand x = trial.vector(n);
    const Operand y = trial.vector(n);
    Sum dot;
    Sum norm;
    Sum total;
    for (std::int64_t i = 0; i < n; ++i) {
      dot.add((conjugate ? std::conj(x(i)) : x(i)) * y(i));
      norm.add(std::norm(x(i)));
      total.add(std::abs(x(i).real()) + std::abs(x(i).imag()));
    }
    norm.value = norm.magnitude = std::sqrt(norm.magnitude);
    const View product = trial.device.alloc(trial.dtype, {});
    const View reals = trial.device.alloc(trial.real(), {2});
    trial.device.submit(Fill{product, 9});
    trial.device.submit(Fill{reals, 9});
    trial.device.submit(blas::Dot{x.view, y.view, product, conjugate});
    trial.device.submit(blas::Nrm2{x.view, reals.slice(0, 0, 1)});
    trial.device.submit(blas::Asum{x.view, reals.slice(0, 1, 2)});
    trial.expect(product, [&](std::int64_t) { return dot; });
    trial.expect(reals, [&](std::int64_t i) { return i == 0 ? norm : total; });
  });
}

TEST_P(Routines, SearchesGiveTheFirstIndexFromZero) {
  for_each_trial(20'000, [](Trial& trial) {
    const std::int64_t n = trial.extent() + 4;
    const View x = trial.vector(n, /*rising=*/true).view;
    const auto set = [&](std::int64_t i, double value) {
      trial.device.submit(Fill{x.slice(0, i, i + 1), value});
    };
    set(n / 2, -3);
    set(n - 1, 3);
    set(0, 0);
    set(1, 0);
    const Buffer<std::int64_t> found = trial.device.alloc<std::int64_t>(2);
    trial.device.submit(blas::Iamax{x, found.subrange(0, 1)});
    trial.device.submit(blas::Iamin{x, found.subrange(1, 1)});
    ASSERT_THAT(trial.device.download(found).get(), ElementsAre(n / 2, 0));
  });
}

TEST_P(Routines, ANormOverflowsOnlyIfItMust) {
  const Device& device = shared();
  const Buffer<double> norm = device.alloc<double>(1);
  for (const double scale : {1e200, 1e-200}) {
    device.submit(blas::Nrm2{device.upload(std::array{3 * scale, 4 * scale}), norm});
    EXPECT_DOUBLE_EQ(device.download(norm).get()[0], 5 * scale);
  }
}

TEST_P(Routines, GemvWithBetaZeroIgnoresWhatTheOutputHeld) {
  const Device& device = shared();
  for (const blas::Coefficient& beta :
       {blas::Coefficient(0), blas::Coefficient(device.alloc<float>(1))}) {
    const Buffer<float> y = device.upload(std::array{std::nanf(""), HUGE_VALF});
    device.submit(blas::Gemv{.a = device.upload(std::array{1.0F, 0.0F, 0.0F, 1.0F}).view({2, 2}),
                             .x = device.upload(std::array{1.0F, 2.0F}),
                             .y = y,
                             .beta = beta});
    EXPECT_THAT(device.download(y).get(), ElementsAre(1, 2));
  }
}

// The spare rehearses these commands too, which must run none of them.
TEST_P(Routines, TheyServeAgainAfterAFault) {
  const Device device = open({.spares = 1});
  const Buffer<double> x = device.alloc<double>(2);
  const Buffer<double> norm = device.alloc<double>(1);
  const auto submit = [&] {
    Job job;
    job.upload(x, std::array{3.0, 4.0});
    job.add(blas::Nrm2{x, norm});
    job.add(blas::Scal{x, norm});
    job.add(blas::Rot{x.subrange(0, 1), x.subrange(1, 1), 0, norm});
    device.submit(std::move(job));
  };
  submit();
  await_spares(device, 1);
  EXPECT_THAT(device.download(x).get(), ElementsAre(100, -75));
  EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
  submit();
  EXPECT_THAT(device.download(x).get(), ElementsAre(100, -75));
}

TEST_P(Routines, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View a = device.alloc(DType::f32, {2, 3});
  const View two = device.alloc<float>(2);
  const View three = device.alloc<float>(3);
  const View index = device.alloc<std::int64_t>(1);
  EXPECT_REFUSED(device.submit(blas::Gemv{a, two, three}), "gemv", "y must be [2] of f32, not [3]");
  EXPECT_REFUSED(device.submit(blas::Gemv{three, three, two}), "a must be a matrix");
  EXPECT_REFUSED(device.submit(blas::Ger{two, device.alloc<double>(3), a}), "y must be [3] of f32",
                 "f64");
  EXPECT_REFUSED(device.submit(blas::Geam{a, a.transpose(), device.alloc(DType::f32, {2, 3})}),
                 "b must be [2, 3]");
  EXPECT_REFUSED(device.submit(blas::Syrk{a, device.alloc(DType::f32, {3, 3})}),
                 "c must be [2, 2]");
  EXPECT_REFUSED(device.submit(blas::Trsm{a, device.alloc(DType::f32, {2, 2})}),
                 "a must be [2, 2]");
  EXPECT_REFUSED(device.submit(blas::Axpy{two, two}), "overlaps");
  EXPECT_REFUSED(device.submit(blas::Scal{two, three}), "alpha must be one element of f32");
  EXPECT_REFUSED(device.submit(blas::Scal{two, two.view({1})}), "overlaps alpha");
  EXPECT_REFUSED(device.submit(blas::Rot{two, three.view({2}), Complex(0, 1)}), "c is complex");
  EXPECT_REFUSED(device.submit(blas::Nrm2{a, two.view({1})}), "x must be a vector");
  EXPECT_REFUSED(device.submit(blas::Dot{two, two, index}), "result must be one element of f32");
  EXPECT_REFUSED(device.submit(blas::Iamax{two.view({0}), index}), "iamax: x is empty");
  const auto unsupported = [&](const Command auto& command, std::string_view word) {
    return throws([&] { device.submit(command); }, ErrorKind::unsupported, {word});
  };
  EXPECT_TRUE(unsupported(blas::Iamin{two.slice(0, 1, -1, -1), index}, "negative stride"));
  EXPECT_TRUE(unsupported(blas::Axpy{three.view({1}).broadcast({2}), two}, "stride of 0"));
  EXPECT_TRUE(unsupported(blas::Scal{device.alloc<Float16>(2)}, "f16"));
}

}  // namespace
}  // namespace outlive::test
