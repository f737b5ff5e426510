// That no compiler fuses a product into a sum in generated kernels, checked without a GPU.

#include <gmock/gmock.h>

#include "autodiff/cases/recomputation.hpp"
#include "codegen/emulation.hpp"
#include "codegen/own_source.hpp"
#include "support/system.hpp"
#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::test {
namespace {

using detail::codegen::Blueprint;

// As NVRTC would build it by default.
Blueprint with_contraction(Blueprint blueprint) {
  for (jit::Source& source : blueprint.sources) std::erase(source.options, "--fmad=false");
  return blueprint;
}

TEST(EmulatedRecomputation, LongRowsHoldTheirMaximum) {
  EXPECT_TRUE(finds_each_maximum(emulating(Numerics::repeatable), 8));
  EXPECT_TRUE(has_a_softmax_of_huge_values(emulating(Numerics::fast), 8));
}

TEST(EmulatedRecomputation, RandomNetworksAgreeWithTheInterpreter) {
  expect_consistent_random_networks(emulating(Numerics::repeatable), 20, 4);
}

TEST(EmulatedRecomputation, ACompilerThatContractsIsNoticed) {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("x86-64-v3")) GTEST_SKIP() << "this CPU has no fused multiply-add";
#endif
  const Compile contracting = [](const Network& network, const Entry& entry) {
    return emulated(network, entry,
                    with_contraction(gpu_blueprint(network, entry, Numerics::repeatable)));
  };
  EXPECT_FALSE(has_a_softmax_of_huge_values(contracting, 8));
}

TEST(CpuPlans, AlternatingSumsAndDifferencesAreNotFused) {
  const ScopedVariable worker("OUTLIVE_WORKER", built("lib/outlive/outlive-worker"));
  const Device cpu = Device::open("cpu", {.spares = 0});
  const jit::Source source = detail::generated_source(Backend::cpu, R"(
    #include "codegen/kernels/cpu.cuh"
    using namespace outlive::generated;
    void alternate(double* __restrict__ to, const double* a, const double* b, int count) {
      for (int i = 0; i < count; i += 2) {
        to[i] = op::subtract(op::multiply(a[i], b[i]), to[i]);
        to[i + 1] = op::add(op::multiply(a[i + 1], b[i + 1]), to[i + 1]);
      }
    })",
                                                      "alternate");
  constexpr int count = 64;
  std::vector<double> squares(count, 0.1 * 0.1);
  for (int i = 1; i < count; i += 2) squares[i] = -squares[i];
  const Buffer<double> to = cpu.upload(squares);
  const Buffer<double> tenths = cpu.upload(std::vector(count, 0.1));
  cpu.submit(jit::Launch{.kernel = cpu.compile(source).get(),
                         .grid = 1,
                         .block = 1,
                         .arguments = {to, tenths, tenths, count}});
  EXPECT_THAT(cpu.download(to).get(), testing::Each(0.0));
}

#ifdef OUTLIVE_HAS_CUDA
TEST(GpuPlans, NeitherNvrtcNorItsAssemblerMayContract) {
  Tape tape;
  const Value x = tape.input("x", DType::f32, {64, 20'000});
  const Value y = cast(x, DType::f64) * 0.7 + 1;
  const Entry entry{{x}, {max(x * 0.7 + 1, 1), cast(x * x, DType::f64) - y}};
  const Network network = std::move(tape).finish();
  const auto ptx_of = [](const Blueprint& blueprint) {
    std::string all;
    for (const jit::Source& source : blueprint.sources)
      all += detail::Binary(detail::built_for({9, 0}, source)).ptx;
    return all;
  };
  for (const Numerics numerics : {Numerics::repeatable, Numerics::fast}) {
    const std::string ptx = ptx_of(gpu_blueprint(network, entry, numerics));
    EXPECT_EQ(detail::contractible_instruction(ptx), "");
    EXPECT_THAT(ptx, testing::Not(testing::HasSubstr("fma.")));
  }
  const std::string loose = ptx_of(with_contraction(gpu_blueprint(network, entry, Numerics::fast)));
  EXPECT_NE(detail::contractible_instruction(loose), "");
  EXPECT_THAT(loose, testing::HasSubstr("fma."));
}
#endif

}  // namespace
}  // namespace outlive::test
