// The engine on a card that the stand-in plays. No kernel runs there, so each token is 0.

#include <gmock/gmock.h>

#include "driver/stand_in.hpp"
#include "support/tiny_llama.hpp"

namespace outlive::test {
namespace {

using LanguageModelOverStandIn = OverStandIn;

TEST_F(LanguageModelOverStandIn, AfterAHardwareErrorItReadsTheWeightsAgain) {
  set("record_launches", 1);
  const TemporaryDirectory folder;
  write_tiny_llama(folder.path(), 32, 2);
  const Device gpu = Device::open("cuda:0", {.spares = 1});
  const llm::Engine engine(gpu, folder.path(), {.context = 64, .batch = 1, .chunk = 16});
  EXPECT_EQ(engine.info().numerics, Numerics::repeatable);  // Its tensor cores gave no answers.
  const llm::Request request{.prompt = {1, 2, 3}, .max_tokens = 5};
  EXPECT_EQ(engine.submit(request).rest().samples.size(), 5);

  const auto uploaded = gpu.load().bytes_uploaded;
  break_all_contexts(CUDA_ERROR_ECC_UNCORRECTABLE);
  EXPECT_EQ(engine.submit(request).rest().samples.size(), 5);
  EXPECT_GT(gpu.load().bytes_uploaded - uploaded, 2 * engine.info().parameters);
  EXPECT_EQ(engine.statistics().failed, 0);
}

}  // namespace
}  // namespace outlive::test
