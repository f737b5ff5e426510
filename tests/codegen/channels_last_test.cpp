// A GPU's plans for 16-bit convolutions, checked without one.

#include <gmock/gmock.h>

#include "autodiff/cases/image_network.hpp"
#include "codegen/emulation.hpp"

namespace outlive::test {
namespace {

int lines_with(const std::string& description, const std::string& words) {
  int count = 0;
  for (auto at = description.find(words); at != std::string::npos;
       at = description.find(words, description.find('\n', at)))
    ++count;
  return count;
}

TEST(ChannelsLast, ImagesThatAreKeptSoGiveTheInterpretersResultsForAnyBatch) {
  ImageNetwork model(Extent::dynamic("batch", 3));
  const Plan plan =
      emulating(Numerics::repeatable)(*model.network, model.entry({model.totals, model.tokens}));
  EXPECT_EQ(lines_with(plan.describe(), "channels last, by cuDNN"), 1);
  model.expect_the_interpreters_results(plan, 1);
  model.expect_the_interpreters_results(plan, 2);
}

TEST(ChannelsLast, ConvolutionsWithNoGroupsAreProductsThatTakeTheWorkAfterThem) {
  const ImageNetwork model;
  const std::string plan = gpu_blueprint(*model.network, model.entry({model.totals, model.tokens}),
                                         Numerics::repeatable, {.capability = {9, 0}})
                               .describe();
  EXPECT_EQ(lines_with(plan, "by cuDNN"), 1) << plan;
  EXPECT_EQ(lines_with(plan, "on wgmma"), 3) << plan;
  EXPECT_THAT(plan, testing::ContainsRegex(R"(f16\[3840, 36\] by \[36, 96\][^:]*:[^:]*minimum)"));
  EXPECT_THAT(plan, testing::ContainsRegex(R"(f16\[240, 936\] by \[936, 48\][^:]*:[^:]*minimum)"));
  EXPECT_THAT(plan, testing::ContainsRegex(R"(f16\[960, 96\] by \[96, 104\][^:]*:[^:]*minimum)"));
}

TEST(ChannelsLast, NoImageIsTransposedBack) {
  const ImageNetwork model;
  for (const Value& output : {model.features, model.slope}) {
    const std::string plan =
        gpu_blueprint(*model.network, model.entry({output}), Numerics::repeatable).describe();
    EXPECT_GE(lines_with(plan, "by cuDNN"), 5);
    EXPECT_EQ(lines_with(plan, "channels last"), 0) << plan;
  }
}

}  // namespace
}  // namespace outlive::test
