// A thread may round otherwise or flush subnormals, as after -ffast-math or PyTorch's
// set_flush_denormal. No result may depend on that.

#include <cfenv>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include <outlive/autodiff.hpp>

#include "support/backends.hpp"

namespace outlive::test {
namespace {

class ArithmeticMode : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(ArithmeticMode);

// Two that are subnormal in f32, and one that lies just above an f32.
Tensor delicate() { return std::vector{1e-40, -3e-42, 1 + 0x1p-40}; }

// What this thread's own arithmetic makes of those.
Tensor narrowed_here() {
  std::vector<float> narrowed;
  for (const volatile double each : delicate().to<double>())
    narrowed.push_back(static_cast<float>(each));
  return narrowed;
}

void expect_unmoved(const auto& compute) {
  const auto expected = compute();
  const auto check = [&](const char* mode) {
    const Tensor before = narrowed_here();
    const auto found = compute();
    const Tensor after = narrowed_here();
    std::fesetenv(FE_DFL_ENV);
    EXPECT_TRUE(found == expected) << mode;
    EXPECT_TRUE(after == before && after != narrowed_here()) << "the thread must go on " << mode;
  };
  std::fesetround(FE_UPWARD);
  check("rounding upward");
#ifdef __SSE__
  _mm_setcsr(_mm_getcsr() | 0x8040);
  check("flushing");
#endif
}

TEST_P(ArithmeticMode, OfTheCallerChangesNoConversion) {
  expect_unmoved([] { return delicate().cast(DType::f32).cast(DType::f64); });
  expect_unmoved([] { return Tensor::filled(DType::f32, {2}, 1e-40); });
  expect_unmoved([] { return to_string(delicate().cast(DType::f32)); });
}

TEST_P(ArithmeticMode, OfTheCallerChangesNeitherTheInterpreterNorAPlan) {
  expect_unmoved([] {
    Tape tape;
    const Value x = tape.input("x", DType::f32, {3});
    const Value folded = constant(tape, delicate().cast(DType::f32)) / 3;
    const Entry entry{.inputs = {x}, .outputs = {x / 7 + 1e-41, x + folded, tanh(x)}};
    const Network network = std::move(tape).finish();
    const std::vector<Feed> feeds{{x, delicate().cast(DType::f32)}};
    const Plan plan = compile(network, entry, shared(), {.numerics = Numerics::exact});
    return std::tuple(network.interpret(entry.outputs, {}, feeds), plan.source(),
                      plan.run(plan.load({}), feeds).get(), stablehlo(network, entry));
  });
}

// After `launch`, in the same job.
Tensor narrowed_on(const Device& device, const auto&... launch) {
  const Buffer<float> narrow = device.alloc<float>(3);
  device.submit(
      job_of(launch..., Cast{.from = device.upload(delicate().to<double>()), .to = narrow}));
  return device.download(narrow).get();
}

TEST_P(ArithmeticMode, OfTheCallerIsNotInheritedByADevice) {
  if (on_gpu()) GTEST_SKIP() << "each instruction of a GPU has its own mode";
  expect_unmoved([] { return narrowed_on(open({.isolation = Isolation::in_process})); });
}

TEST_P(ArithmeticMode, ThatAKernelLeavesChangesNoLaterCommand) {
  if (on_gpu()) GTEST_SKIP() << "each instruction of a GPU has its own mode";
  const Device device = open({.spares = 0});
  const auto after = [&](const jit::Source& source) {
    return narrowed_on(device, jit::Launch{.kernel = device.compile(source).get()});
  };
  EXPECT_TRUE(after({.code = "#include <cfenv>\n__global__ void k() { fesetround(FE_UPWARD); }",
                     .name = "k"}) == narrowed_here());
  EXPECT_TRUE(after({.code = "__global__ void k() {}", .name = "k", .options = {"-ffast-math"}}) ==
              narrowed_here());
}

}  // namespace
}  // namespace outlive::test
