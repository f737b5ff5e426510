#pragma once

#include <outlive/nn/gpt.hpp>
#include <outlive/nn/optimizers.hpp>

namespace outlive::test {

// A training step of a GPT, with a batch.
struct Transformer {
  struct Sizes {
    std::int64_t layers;
    std::int64_t width;
    std::int64_t batch;
    std::int64_t tokens;
  };

  Transformer(DType compute, nn::Optimizer by, const Sizes& sizes = {1, 32, 3, 12});

  nn::Optimizer optimizer;
  Sizes shape;
  Entry step;
  std::vector<Feed> feeds;
  Network network;

 private:
  Network record(DType compute);
};

}  // namespace outlive::test
