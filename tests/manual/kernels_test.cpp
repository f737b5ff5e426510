#include <fstream>

#include "kernels/direction.hpp"
#include "reader.hpp"

namespace {

bool is_hopper(const ol::Device& device) { return device.info().compute_capability.major == 9; }

TEST_P(Manual, Kernels) {
  const ol::Device& gpu = shared();
  const int n = 3;
  const ol::View x = floats({n}, {1, 2, 3});
  const ol::View y = zeros({n});
#include "manual/kernels/1.inc"
  EXPECT_THAT(read(y), ElementsAre(2, 4, 6));
  if (!on_gpu()) return;

  const std::string bytes = scale.cubin().code;
#include "manual/kernels/2.inc"
  gpu.submit(ol::jit::Launch{.kernel = again, .block = n, .arguments = {y, x, n}});
  gpu.submit(ol::jit::Launch{.kernel = loaded.get(), .block = n, .arguments = {x, y, n}});
  EXPECT_THAT(read(y), ElementsAre(8, 16, 24));
}

TEST_P(Manual, CommandsOfYourOwn) {
  const ol::Device& gpu = shared();
  std::filesystem::current_path(ol::test::built("lib/manual/") + GetParam());
  std::vector<float> falling = counting(2UL * row_length);
  std::ranges::reverse(falling);
  const ol::View rows = floats({2, row_length}, falling);
#include "manual/kernels/4.inc"
  EXPECT_EQ(read(rows.slice(0, 1, -1, -1)), counting(2UL * row_length));
}

TEST_P(Manual, TensorMaps) {
  const ol::Device& gpu = shared();
  if (!is_hopper(gpu)) GTEST_SKIP();
  const char* code = "#define OUTLIVE_WAIT_LIMIT_MS 2000\n"
#include "manual/hopper/1.text"
      ;
  const int n = 64;
  const ol::View x = floats({n, n}, counting(1UL * n * n));
  const ol::View out = zeros({n});
#include "manual/hopper/2.inc"
  std::vector<float> diagonal = counting(n);
  for (float& each : diagonal) each *= n + 1;
  EXPECT_EQ(read(out), diagonal);
}

TEST_P(Manual, Pipelines) {
  const ol::Device& gpu = shared();
  if (!is_hopper(gpu)) GTEST_SKIP();
  std::ifstream file(ol::test::built("lib/manual/cuda/hopper.cubin"), std::ios::binary);
  const ol::jit::Source cubin{.code = {std::istreambuf_iterator(file), {}},
                              .name = "column_sums",
                              .format = ol::jit::Format::cubin};
  const int tiles = 5;
  const ol::jit::TensorMap map{floats({32 * tiles, 32}, std::vector<float>(32UL * 32 * tiles, 1)),
                               {32, 32},
                               ol::jit::Swizzle::bytes128};
  const ol::View out = zeros({32});
  gpu.submit(ol::jit::Launch{
      .kernel = gpu.compile(cubin).get(), .block = 64, .arguments = {map, tiles, out}});
  EXPECT_THAT(read(out), Each(32 * tiles));
}

}  // namespace
