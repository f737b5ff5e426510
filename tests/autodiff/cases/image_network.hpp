#pragma once

#include <gtest/gtest.h>

#include <random>

#include <outlive/autodiff.hpp>
#include <outlive/plan.hpp>

namespace outlive::test {

// Convolutions in f16 that are large enough for a library, with each kind of work between them that
// an image classifier has. All its numbers are small integers, so no order of a sum changes a bit.
class ImageNetwork {
 public:
  explicit ImageNetwork(const Extent& batch = 2) {
    Tape tape;
    const auto convolved = [&](const Value& x, std::int64_t outputs, std::int64_t window,
                               const Sliding& sliding = {}, std::int64_t groups = 1) {
      const Shape shape{outputs, x.extents()[1].value() / groups, window, window};
      const Value weight = parameter(tape, shape, 8.0 / static_cast<double>(shape[1] * window));
      return convolution(x, weight, sliding, groups) + parameter(tape, {outputs, 1, 1}, 1);
    };
    const auto bounded = [](const Value& x) { return minimum(relu(x), 3); };

    image = tape.input("image", DType::f16, {batch, 3, 48, 40});
    const Value stem = bounded(convolved(image, 96, 3, {.padding = {1, 1}}));
    const Value pooled = max_pool(stem, {3, 3}, {.padding = {1, 1}, .stride = {2, 2}});
    const Value narrow = bounded(convolved(pooled, 104, 1));
    const Value middle = bounded(convolved(narrow, 48, 3, {.padding = {1, 1}, .stride = {2, 2}}));
    const Value grouped = bounded(convolved(middle, 192, 3, {.padding = {1, 1}}, 2));
    features = bounded(convolved(grouped, 768, 1) + convolved(pooled, 768, 1, {.stride = {2, 2}}));
    totals = sum(cast(features, DType::f32), {2, 3});
    const Value patches = convolved(image, 768, 4, {.stride = {4, 4}});
    tokens = permute(reshape(patches, {batch, 768, 120}), {0, 2, 1});
    slope = grad(sum(totals), image);
    network = std::move(tape).finish();
  }

  Entry entry(std::vector<Value> outputs) const { return {{image}, std::move(outputs)}; }

  void expect_the_interpreters_results(const Plan& plan, std::int64_t batch) {
    const std::vector<Feed> feeds{{image, drawn({batch, 3, 48, 40}, 1)}};
    Parameters parameters = network->parameters();
    const std::vector<Tensor> found = plan.run(plan.load(parameters), feeds).get();
    const std::vector<Tensor> expected = network->interpret(plan.entry(), parameters, feeds);
    for (std::size_t i = 0; i < found.size(); ++i)
      EXPECT_TRUE(found[i].to<float>() == expected[i].to<float>()) << "output " << i;
  }

  std::optional<Network> network;
  Value image;
  Value features;  // The last image.
  Value totals;    // Of each of its channels.
  Value tokens;    // Of patches, as in a vision transformer.
  Value slope;

 private:
  // About `share` of its elements are 1 or -1, and the others are 0.
  Tensor drawn(const Shape& shape, double share) {
    std::int64_t count = 1;
    for (const std::int64_t extent : shape) count *= extent;
    std::vector<float> elements(count);
    std::bernoulli_distribution is_set(share);
    for (float& each : elements) each = !is_set(random_) ? 0.0F : random_() % 2 == 0 ? 1.0F : -1.0F;
    return Tensor(elements).reshape(shape).cast(DType::f16);
  }

  Value parameter(Tape& tape, const Shape& shape, double share) {
    return tape.parameter("p" + std::to_string(parameters_++), drawn(shape, std::min(share, 1.0)));
  }

  std::mt19937 random_{1};
  int parameters_ = 0;
};

}  // namespace outlive::test
