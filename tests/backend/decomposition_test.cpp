// The decompositions of library commands: interpreted and compiled loops give the same bits, and
// the same loops compile for a GPU. The conformance tests compare their results with the
// definitions.

#include <gtest/gtest.h>

#include <random>

#include "backend/cpu/strided/interpreter.hpp"
#include "backend/cpu/strided/runner.hpp"
#include "backend/dnn/lowering.hpp"
#include "backend/epilogue.hpp"
#include "backend/tensor/decomposed.hpp"
#include "core/type.hpp"
#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::detail {
namespace {

using Launch = cpu::StridedKernels::Launch;

// Hands each loop to a function of the test's, with its two ways to run.
class SteeredRunner final : public cpu::CpuRunner {
 public:
  using Steer = std::function<void(const Launch& launch, const std::function<void()>& interpret)>;

  SteeredRunner(cpu::StridedKernels& kernels, Steer steer)
      : CpuRunner(kernels, /*limited=*/false), steer_(std::move(steer)) {}

 private:
  void run(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
           std::span<const View> results) override {
    steer_([&](auto& launcher) { codegen::map(launcher, what, operands, results); },
           [&] { cpu::interpret(what, operands, results); });
  }
  void run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) override {
    steer_([&](auto& launcher) { codegen::reduce(launcher, what, arrays); },
           [&] { cpu::interpret(what, arrays); });
  }

  Steer steer_;
};

// Keeps the sources of a GPU's kernels, and runs nothing.
struct GpuSources final : codegen::Launcher {
  Backend backend() const override { return Backend::cuda; }
  bool uses_cuda_functions() const override { return true; }
  View allocate(DType dtype, const Shape& shape) override { return view_at(this, dtype, shape); }
  void launch(const codegen::StridedKernel& kernel,
              const codegen::StridedLaunch& /*how*/) override {
    sources.try_emplace(kernel.name, kernel.source(backend()));
  }

  std::map<std::string, jit::Source> sources;
};

class Decompositions : public testing::Test {
 protected:
  // An array of random numbers, in the memory that `check` compares.
  View array(DType dtype, const Shape& shape) {
    std::vector<double> values(count_of(shape) * (complex_dtypes.contains(dtype) ? 2 : 1));
    for (double& value : values) value = std::uniform_real_distribution(-3.0, 3.0)(random_);
    const Tensor tensor = Tensor(values).cast(real_of(dtype));
    return view_at(memory_.emplace_back(tensor.bytes().begin(), tensor.bytes().end()).data(), dtype,
                   shape);
  }

  void check(const std::function<void(Runner&)>& command) {
    const auto run = [&](const SteeredRunner::Steer& steer) {
      SteeredRunner runner(kernels_, steer);
      command(runner);
      runner.finish();
    };
    const Memory before = memory_;
    GpuSources gpu;
    run([&](const Launch& launch, const auto& interpret) {
      interpret();
      launch(gpu);
    });
    const Memory interpreted = memory_;
    EXPECT_TRUE(interpreted != before);
    for (std::size_t i = 0; i < before.size(); ++i)
      std::ranges::copy(before[i], memory_[i].begin());
    run([&](const Launch& launch, const auto& /*interpret*/) {
      kernels_.run_compiled(launch, /*wait=*/true);
    });
    for (std::size_t i = 0; i < before.size(); ++i)
      EXPECT_TRUE(memory_[i] == interpreted[i]) << "array " << i;
#ifdef OUTLIVE_HAS_CUDA
    for (const auto& [name, source] : gpu.sources) own_parameters_for({9, 0}, source);
#endif
  }

  void check_dnn(const auto& command) {
    check([&](Runner& runner) { neural::lower(runner, command); });
  }
  void check_tensor(const auto& command) {
    check([&](Runner& runner) { tensors::Decomposed(runner).run(command); });
  }

 private:
  using Memory = std::vector<std::vector<std::byte>>;

  Memory memory_;
  std::mt19937 random_{1};
  cpu::StridedKernels kernels_{DiskCache::default_directory()};
};

TEST_F(Decompositions, OfActivationsAndDropout) {
  const auto halves = [&] { return array(DType::f16, {130, 131}); };
  check_dnn(dnn::ActivationBackward{halves(), halves(), halves(), dnn::Function::gelu_tanh});
  check_dnn(dnn::Dropout{halves(), halves(), 0.3, {7, ~std::uint64_t{0} - 10}});
}

// The second has rows of several chunks, and the third has several chunks of rows.
TEST_F(Decompositions, OfSoftmax) {
  for (const Shape& shape : {Shape{5, 3, 7}, Shape{1, 40'001, 2}, Shape{700, 37, 1}})
    check_dnn(dnn::Softmax{array(DType::bf16, shape), array(DType::bf16, shape), 1});
}

// In f64 the backward pass has the largest states of all, which a GPU keeps in shared memory.
TEST_F(Decompositions, OfNorms) {
  const auto image = [&] { return array(DType::f64, {3, 5, 7, 6}).permute({0, 3, 1, 2}); };
  const auto vector = [&] { return array(DType::f64, {6}); };
  check_dnn(dnn::BatchNorm{image(), image(), vector(), vector(), vector(), vector()});
  check_dnn(dnn::GroupNormBackward{image(), image(), image(), vector(), vector(), vector(), 2});
}

// The first unrolls its windows, and the second reduces them.
TEST_F(Decompositions, OfPooling) {
  const auto image = [&](int side) { return array(DType::f32, {2, 3, side, side}); };
  check_dnn(dnn::PoolingBackward{image(9), image(4), image(9), dnn::Pool::max, {2}, {1}, {2}, {3}});
  check_dnn(dnn::Pooling{image(9), image(3), dnn::Pool::average_unpadded, {7}, {2}, {3}});
}

TEST_F(Decompositions, OfAttention) {
  const auto heads = [&] { return array(DType::f64, {2, 2, 5, 3}); };
  const dnn::Attention command{heads(),
                               heads(),
                               heads(),
                               heads(),
                               array(DType::f64, {2, 2, 5}),
                               array(DType::f64, {2, 1, 1, 5}),
                               {},
                               true};
  check([&](Runner& runner) { neural::lower(runner, command, [](const auto&, DType) {}); });
}

TEST_F(Decompositions, OfTensorCommands) {
  const auto numbers = [&](const Shape& shape) { return array(DType::complex64, shape); };
  check_tensor(tensor::Reduce{numbers({9, 4, 11}),
                              numbers({4}),
                              {0, 2},
                              tensor::Operation::max,
                              std::complex(0.5, 2.0),
                              3});
  check_tensor(tensor::Elementwise{numbers({9, 1}), numbers({4}), numbers({9, 4}),
                                   tensor::Operation::multiply, -2});
}

TEST_F(Decompositions, OfAnEpilogue) {
  const blaslt::Matmul command{.d = array(DType::bf16, {5, 19}),
                               .bias = array(DType::bf16, {19}),
                               .activation = blaslt::Activation::relu,
                               .aux = array(DType::u8, {5, 3})};
  const View product = array(DType::f32, {5, 19});
  check([&](Runner& runner) { run_epilogue(runner, command, product); });
}

TEST(StridedKernels, ALargeLoopIsCompiledUnlessThatFails) {
  cpu::StridedKernels kernels("");
  const auto ways_taken = [&](std::int64_t elements, bool compiles) {
    std::string ways;
    const auto launch = [&](codegen::Launcher& /*launcher*/) {
      ways += "launch ";
      if (!compiles) throw Error(ErrorKind::compile_error, "the compiler is broken");
    };
    kernels.run("loop", elements, /*limited=*/false, launch, [&] { ways += "interpret"; });
    return ways;
  };
  constexpr std::int64_t small = cpu::StridedKernels::most_interpreted;
  EXPECT_EQ(ways_taken(small, true), "interpret");
  EXPECT_EQ(ways_taken(small + 1, true), "launch ");
  EXPECT_EQ(ways_taken(small + 1, false), "launch interpret");
}

}  // namespace
}  // namespace outlive::detail
