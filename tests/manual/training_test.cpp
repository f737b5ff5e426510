#include "reader.hpp"

namespace {

// Each image has one bright pixel, whose place is its class.
struct Pictures {
  explicit Pictures(std::size_t count) {
    std::vector<float> pixels(count * 784);
    std::vector<int> places(count);
    for (std::size_t i = 0; i < count; ++i) {
      places[i] = static_cast<int>(i % 10);
      pixels[i * 784 + i % 10] = 1;
    }
    images = ol::Tensor(pixels, {count, 784});
    classes = places;
  }

  ol::Tensor images;
  ol::Tensor classes;
};

TEST_P(Manual, TapesAndPlans) {
  const ol::Tensor initial = ol::Tensor::filled(ol::DType::f32, {30, 2}, 0);
  const ol::Tensor batch = ol::Tensor::filled(ol::DType::f32, {64, 30}, 1);
#include "manual/autodiff/1.inc"
  EXPECT_EQ(results.at(0).item<float>(), 0);
  EXPECT_THAT(results.at(1).to<float>(), Each(0.5));

  const ol::Device& gpu = shared();
  const ol::Entry step{.inputs = {x}, .outputs = {loss}, .updates = {{w, dw}}};
#include "manual/plans/1.inc"
  EXPECT_EQ(outputs.at(0), results.at(0));
  EXPECT_EQ(trained.at("w"), results.at(1));
}

TEST_P(Manual, ADerivativeOfYourOwn) {
  ol::Tape tape;
  const ol::Value x = tape.parameter("x", 2.75F);
  const ol::Value rounded = ol::cast(ol::cast(x + 0.5, ol::DType::i32), ol::DType::f32);
#include "manual/autodiff/2.inc"
  const ol::Value slope = ol::grad(y * y, x);
  const ol::Network net = std::move(tape).finish();
  EXPECT_THAT(net.interpret({y, slope}, net.parameters()), ElementsAre(3.0F, 6.0F));
}

TEST_P(Manual, DynamicExtents) {
  ol::Tape tape;
  const ol::Value cache = tape.state("cache", ol::Tensor::filled(ol::DType::f32, {1, 4096, 8}, 9));
  const ol::Value position = tape.state("position", std::int64_t{0});
#include "manual/autodiff/3.inc"
  const ol::Network net = std::move(tape).finish();
  const ol::Plan plan = ol::compile(net, step, shared());
  const ol::State state = plan.load(net.parameters());
  const auto attended = [&](int count, int value) {
    const ol::Tensor given = ol::Tensor::filled(ol::DType::f32, {1, count, 8}, value);
    return plan.run(state, {{x, given}}).get().at(0).to<float>();
  };
  EXPECT_THAT(attended(1, 4), Each(4));
  EXPECT_THAT(attended(3, 0), Each(1));
}

TEST_P(Manual, Layers) {
  const auto [images, classes] = Pictures(64);
#include "manual/training/1.inc"
  EXPECT_EQ(ol::load_checkpoint("model.safetensors", net), p);
  EXPECT_NE(p.at("in.weight"), net.parameters().at("in.weight"));
}

TEST_P(Manual, Trainer) {
  const ol::Device& gpu = shared();
  const auto [images, classes] = Pictures(100);
  const ol::Tensor test_images = Pictures(2).images;
  ol::Tape tape;
  const ol::nn::Scope scope(tape);
  const ol::nn::Sequential model{{ol::nn::Linear(scope / "out", 784, 10)}};
  ol::nn::Pass pass(ol::nn::Pass::Mode::training);
  const ol::Value x = tape.input("x", ol::DType::f32, {2, 784});
  const ol::Value logits = model(x, pass);
  testing::internal::CaptureStdout();
#include "manual/training/2.inc"
  EXPECT_EQ(std::ranges::count(testing::internal::GetCapturedStdout(), '\n'), 1000);
  const std::vector<float> all = scores.at(0).to<float>();
  EXPECT_EQ(std::max_element(all.begin(), all.begin() + 10), all.begin());
  EXPECT_EQ(std::max_element(all.begin() + 10, all.end()), all.begin() + 11);
  EXPECT_EQ(ol::load_checkpoint("model.safetensors", net), trainer.parameters());
}

TEST_P(Manual, SeveralRanks) {
  const ol::Device gpu = open({.spares = 0});
  const ol::World world = ol::World::join(gpu);
  ol::Tape tape;
  const ol::Value w = tape.parameter("w", 1.0F);
  const ol::Value loss = w * w;
  const ol::nn::Pass pass(ol::nn::Pass::Mode::training);
  const ol::nn::Sgd optimizer{.rate = 0.25};
#include "manual/training/3.inc"
  trainer.run(2);
  EXPECT_EQ(trainer.parameters().at("w"), 0.25F);
}

}  // namespace
