#include "autodiff/cases/transformer.hpp"

#include <random>

namespace outlive::test {

Transformer::Transformer(DType compute, nn::Optimizer by, const Sizes& sizes)
    : optimizer(std::move(by)), shape(sizes), network(record(compute)) {}

Network Transformer::record(DType compute) {
  constexpr std::int64_t vocabulary = 40;
  Tape tape;
  std::mt19937 random(4);
  for (const char* name : {"tokens", "targets"}) {
    std::vector<std::int32_t> values(shape.batch * shape.tokens);
    for (std::int32_t& value : values) value = static_cast<std::int32_t>(random() % vocabulary);
    step.inputs.push_back(tape.input(name, DType::i32, {shape.batch, shape.tokens}));
    feeds.push_back({step.inputs.back(), Tensor(values, {shape.batch, shape.tokens})});
  }
  const nn::Gpt gpt(nn::Scope(tape, 1), {.vocabulary = vocabulary,
                                         .context = shape.tokens,
                                         .layers = shape.layers,
                                         .width = shape.width,
                                         .heads = 2,
                                         .compute = compute});
  nn::Pass pass(nn::Pass::Mode::training);
  step.outputs = {nn::cross_entropy(gpt(step.inputs[0], pass), step.inputs[1])};
  step.updates = nn::minimize(tape, step.outputs[0], optimizer);
  return std::move(tape).finish();
}

}  // namespace outlive::test
