#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class JitImageOnCpu : public OnEachBackend {};
class JitImageOnGpu : public OnEachBackend {};
INSTANTIATE_TEST_SUITE_P(, JitImageOnCpu, testing::Values("cpu"), [](auto&) { return "cpu"; });
INSTANTIATE_TEST_SUITE_P(, JitImageOnGpu, testing::Values("cuda"), [](auto&) { return "cuda"; });

constexpr const char* code = R"(
  template <class T>
  __global__ void scale(const T* x, T factor, T* y) { y[threadIdx.x] = factor * x[threadIdx.x]; }
  template __global__ void scale<float>(const float*, float, float*);
  extern "C" __global__ void shift(float* x, float by, int count) {
    if (threadIdx.x < count) x[threadIdx.x] += by;
  })";

jit::Kernel scale_on(const Device& device) {
  return device.compile({.code = code, .name = "scale<float>"}).get();
}

// `image` holds both kernels above.
void expect_both_run(const Device& device, jit::Source image) {
  const auto scale = device.compile(image);
  image.name = "shift";
  const auto shift = device.compile(image);
  const Buffer<float> x = device.upload(std::array{1.0F, 2.0F});
  const Buffer<float> y = device.alloc<float>(2);
  const auto launch = [&](const Future<jit::Kernel>& kernel, std::vector<jit::Argument> arguments) {
    return device.submit(jit::Launch{kernel.get(), 1, 2, std::move(arguments)});
  };
  launch(scale, {x, 3.0F, y});
  launch(shift, {y, 0.5F, std::int64_t{1}});
  EXPECT_THAT(device.download(y).get(), ElementsAre(3.5, 6));

  EXPECT_REFUSED(launch(scale, {x, 3, y}), "argument 2 takes f32");
  EXPECT_REFUSED(launch(scale, {jit::out(x), 3.0F, y}), "argument 1 points to const");
  EXPECT_REFUSED(launch(scale, {device.alloc<int>(2), 3.0F, y}), "a view of f32");
  EXPECT_REFUSED(launch(shift, {y, 0.5F}), "argument 3 is missing");
  EXPECT_REFUSED(launch(shift, {y, 0.5, 1}), "argument 2", "given f64");
  EXPECT_REFUSED(launch(shift, {y, 0.5F, y}), "argument 3", "4 bytes", "a view");
  EXPECT_REFUSED(launch(shift, {y, 0.5F, std::int64_t{1} << 32}), "argument 3", "4294967296");
  if (image.format == jit::Format::ptx) {
    EXPECT_REFUSED(launch(shift, {y, 0.5F, 1.0F}), "argument 3 takes an integer");
  }
}

TEST_P(JitImageOnCpu, TheCpuRefusesImagesByName) {
  const Device& device = shared();
  const jit::Kernel kernel = scale_on(device);
  EXPECT_TRUE(throws([&] { kernel.ptx(); }, ErrorKind::unsupported, {"cpu", "no PTX"}));
  EXPECT_TRUE(throws([&] { kernel.cubin(); }, ErrorKind::unsupported, {"cpu", "no cubin"}));
  EXPECT_TRUE(throws([&] { device.compile({.name = "k", .format = jit::Format::ptx}); },
                     ErrorKind::unsupported, {"cpu backend cannot run PTX"}));
  EXPECT_TRUE(throws([&] { device.compile({.name = "k", .format = jit::Format::cubin}); },
                     ErrorKind::unsupported, {"cpu backend cannot run a cubin"}));
  EXPECT_REFUSED(jit::Kernel().ptx(), "Kernel is empty");
}

TEST_P(JitImageOnGpu, WhatAKernelWasCompiledToLoadsAgain) {
  const jit::Kernel kernel = scale_on(shared());
  EXPECT_THAT(kernel.ptx().code, HasSubstr(".entry " + kernel.ptx().name));
  expect_both_run(shared(), kernel.ptx());
  expect_both_run(shared(), kernel.cubin());
  EXPECT_TRUE(throws([&] { shared().compile(kernel.cubin()).get().ptx(); }, ErrorKind::unsupported,
                     {"came as a cubin"}));
}

TEST_P(JitImageOnGpu, WhatNvccMadeLoads) {
  const auto run = [](const std::string& command) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe,bugprone-command-processor)
    return std::system(command.c_str());
  };
  if (run("nvcc --version >/dev/null") != 0) GTEST_SKIP() << "no nvcc";
  const TemporaryDirectory directory;
  std::ofstream(directory.path() / "k.cu") << code;
  const auto [major, minor] = shared().info().compute_capability;
  const auto made_by = [&](const std::string& options, jit::Format format) {
    EXPECT_EQ(run("cd '" + directory.path().string() + "' && nvcc k.cu -o k " + options), 0);
    std::ostringstream image;
    image << std::ifstream(directory.path() / "k").rdbuf();
    return jit::Source{.code = image.str(), .name = "scale<float>", .format = format};
  };
  expect_both_run(shared(), made_by("-ptx", jit::Format::ptx));
  expect_both_run(shared(), made_by("-cubin -arch=sm_" + std::to_string(10 * major + minor),
                                    jit::Format::cubin));
}

TEST_P(JitImageOnGpu, ABadImageIsAnErrorAndCostsNoWorker) {
  const Device& device = shared();
  const jit::Kernel kernel = scale_on(device);
  const auto changed = [&](jit::Source image, const auto& change) {
    change(image.code);
    return device.compile(image);
  };
  const auto halve = [](std::string& bytes) { bytes.resize(bytes.size() / 2); };
  const auto replace = [](std::string& bytes) { bytes = "text"; };
  const bool is_turing = device.info().compute_capability.major == 7;
  const jit::Source foreign = device
                                  .compile({.code = code,
                                            .name = "shift",
                                            .options = {is_turing ? "-arch=sm_80" : "-arch=sm_75"}})
                                  .get()
                                  .cubin();

  constexpr ErrorKind kind = ErrorKind::compile_error;
  EXPECT_TRUE(fails(changed(kernel.cubin(), halve), kind, {"cut short"}));
  EXPECT_TRUE(fails(changed(kernel.cubin(), replace), kind, {"not an ELF file"}));
  EXPECT_TRUE(fails(changed(kernel.ptx(), replace), kind, {"does not assemble"}));
  EXPECT_TRUE(fails(device.compile(foreign), kind, {"CUDA_ERROR_NO_BINARY_FOR_GPU"}));
  EXPECT_REFUSED(device.compile({.name = "k", .options = {"-O3"}, .format = jit::Format::cubin}),
                 "a cubin takes no options");
  expect_both_run(device, kernel.ptx());
  EXPECT_EQ(device.health().generation, 0);
}

}  // namespace
}  // namespace outlive::test
