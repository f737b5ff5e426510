#include <cstdlib>
#include <fstream>

#include "reader.hpp"

namespace {

using Frame = std::vector<float>;

Frame decode(const std::string& path) { return {static_cast<float>(path.size()), 5}; }
float score(const Frame& frame) { return std::reduce(frame.begin(), frame.end()); }

TEST_P(Manual, AWholeService) {
  if (!is_first_device()) GTEST_SKIP();
  const std::string command = "'" + ol::test::built("bin/outlive-manual-service") + "' >printed";
  // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe)
  ASSERT_EQ(std::system(command.c_str()), 0);
  std::ifstream file("printed");
  EXPECT_THAT(std::string(std::istreambuf_iterator(file), {}),
              testing::MatchesRegex("a kernel faulted: .*\n100 of 100 right\n"));
}

TEST_P(Manual, Pipeline) {
  const auto submit_filter = [](const Frame& frame) {
    return shared().download(shared().upload(frame));
  };
  std::vector<float> scores;
  const auto use = [&](const ol::Result<float>& result) { scores.push_back(result.value()); };
#include "manual/services/3.inc"
  EXPECT_THAT(scores, ElementsAre(10));
}

TEST_P(Manual, BatcherAndPool) {
  const ol::Device& gpu = shared();
  const ol::Parameters parameters{{"w", ol::Tensor::filled(ol::DType::f32, {256, 10}, 0.5)}};
  const auto plan_for = [&](std::int64_t size) {
    ol::Tape tape;
    const ol::Value y = ol::matmul(tape.input("x", ol::DType::f32, {size, 256}),
                                   tape.parameter("w", parameters.at("w")));
    return ol::compile(std::move(tape).finish(), {y}, gpu);
  };
  const std::vector<float> features(256, 1);
#include "manual/services/1.inc"
  EXPECT_THAT(answer.at(0).to<float>(), Each(128));

  const ol::Device& gpu0 = gpu;
  const ol::Device& gpu1 = gpu;
  const std::string user = "ada";
  const std::array<const ol::Batcher*, 2> batchers{&batcher, &batcher};
  const std::vector<ol::Tensor> request{features};
#include "manual/services/4.inc"
  EXPECT_EQ(reply.get(), answer);
}

TEST_P(Manual, BatcherOfDifferentLengths) {
  const ol::Device& gpu = shared();
#include "manual/services/2.inc"
  EXPECT_THAT(halves.to<float>(), ElementsAre(0.5, 0.5));
}

TEST_P(Manual, Collectives) {
  if (!is_first_device()) GTEST_SKIP();
  const std::vector<float> own_gradients{1, 2};
#include "manual/collectives/1.inc"
  EXPECT_EQ(world.epoch(), 1);
  EXPECT_THAT(read(gradients, gpu), ElementsAre(1, 2));
}

TEST_P(Manual, Observing) {
  if (!is_first_device()) GTEST_SKIP();
#include "manual/observing/1.inc"
  EXPECT_THAT(page, HasSubstr("\"ranker\""));
  EXPECT_THAT(json, HasSubstr("request 7"));
  gpu.flush_journal();
  EXPECT_GE(ol::replay(ol::open_journal("today.journal")).jobs, 1);
}

}  // namespace
