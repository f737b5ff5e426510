// The library commands need no C++ compiler on the CPU, even for arrays that it would compile for.

#include <fstream>

#include <outlive/blaslt.hpp>
#include <outlive/tensor.hpp>

#include "conformance/dnn_support.hpp"
#include "support/system.hpp"

namespace outlive::test::layers {
namespace {

std::vector<std::vector<float>> results_on(const Device& device) {
  constexpr int side = 300;
  std::vector<float> values(std::size_t{side} * side);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 17) - 8;
  const View x = upload(device, {side, side}, values);
  const View shares = device.alloc(DType::f32, x.shape());
  const View layer = device.alloc(DType::f32, x.shape());
  const View sums = device.alloc(DType::f32, {side});
  device.submit(dnn::Softmax{x, shares});
  device.submit(tensor::Reduce{shares, sums, {1}});
  device.submit(blaslt::Matmul{x, x, layer, sums, blaslt::Activation::relu});
  return {floats_of(device, sums), floats_of(device, shares), floats_of(device, layer)};
}

TEST(WithoutACompiler, LibraryCommandsGiveTheSameBits) {
  const auto compiled = results_on(Device::open("cpu", {.spares = 0}));
  EXPECT_THAT(compiled.front(), testing::Each(testing::FloatNear(1, 1e-5F)));

  const TemporaryDirectory empty;
  const ScopedVariable path("PATH", empty.path());
  const ScopedVariable compiler("OUTLIVE_CXX", "");
  const Device device = Device::open("cpu", {.spares = 0});
  EXPECT_TRUE(fails(device.compile({.code = "void k() {}", .name = "k"}), ErrorKind::unavailable));
  EXPECT_TRUE(results_on(device) == compiled);
}

TEST(WithoutACompiler, AJobWithARunLimitDoesNotWaitForOne) {
  // This compiler answers only once its file is gone.
  const TemporaryDirectory directory;
  const std::filesystem::path script = directory.path() / "c++";
  std::ofstream(script) << "#!/bin/sh\nwhile [ -e \"$0\" ]; do sleep 0.05; done; exit 1\n";
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  const ScopedVariable compiler("OUTLIVE_CXX", script);
  const ScopedVariable scratch("TMPDIR", directory.path());
  const Device device = Device::open("cpu", {.spares = 0, .run_limit = std::chrono::seconds(30)});
  EXPECT_THAT(results_on(device).front(), testing::Each(testing::FloatNear(1, 1e-5F)));
}

}  // namespace
}  // namespace outlive::test::layers
