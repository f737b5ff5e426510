#include "compile/models.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numbers>
#include <random>

namespace bench {
namespace {

namespace nn = ol::nn;

constexpr std::int64_t mlp_hidden = 200;

// A layer takes a parameter that the tape already has. Initializers draw through the interpreter,
// which is too slow for GPT-2's matrices.
void declare_matrices(ol::Tape& tape, const Model& model) {
  std::mt19937 seeds(1);
  const auto declare = [&](const std::string& layer, std::int64_t rows, std::int64_t columns) {
    std::vector<float> values = random_floats(rows * columns, static_cast<unsigned>(seeds()));
    for (float& value : values) value *= 0.02F * std::numbers::sqrt3_v<float>;
    tape.parameter(layer + ".weight", ol::Tensor(values, {rows, columns}));
  };
  const std::int64_t width = model.width;
  declare("tokens", model.vocabulary, width);
  declare("positions", model.context, width);
  for (std::int64_t layer = 0; layer < model.layers; ++layer) {
    const std::string block = "block" + std::to_string(layer);
    for (const char* part : {"query", "key", "value", "output"})
      declare(block + ".attention." + part, width, width);
    declare(block + ".up", 4 * width, width);
    declare(block + ".down", width, 4 * width);
  }
}

ol::Value logits_of(ol::Tape& tape, const Model& model, const ol::Value& tokens) {
  const nn::Scope scope(tape, /*seed=*/1);
  if (model.layers == 0) {
    const nn::Embedding embedding(scope / "tokens", model.vocabulary, model.width);
    const nn::Linear hidden(scope / "hidden", model.context * model.width, mlp_hidden);
    const nn::Linear output(scope / "output", mlp_hidden, model.vocabulary);
    return output(tanh(hidden(reshape(embedding(tokens), {model.batch, -1}))));
  }
  declare_matrices(tape, model);
  const nn::Gpt gpt(scope, {.vocabulary = model.vocabulary,
                            .context = model.context,
                            .layers = model.layers,
                            .width = model.width,
                            .heads = model.heads,
                            .compute = model.in_bf16 ? ol::DType::bf16 : ol::DType::f32});
  nn::Pass pass(nn::Pass::Mode::training);
  return gpt(tokens, pass);
}

std::string text_of(const std::vector<double>& losses) {
  std::string text;
  for (const double loss : losses) text += ' ' + std::to_string(loss);
  return text;
}

}  // namespace

Problem Problem::of(const Model& model) {
  ol::Tape tape;
  const ol::Shape all{model.batch, model.context};
  const ol::Value tokens = tape.input("tokens", ol::DType::i32, all);
  const ol::Value targets =
      tape.input("targets", ol::DType::i32, model.layers == 0 ? ol::Shape{model.batch} : all);
  const ol::Value loss = nn::cross_entropy(logits_of(tape, model, tokens), targets);
  const nn::Optimizer optimizer = model.layers == 0 ? nn::Optimizer(nn::Sgd{.rate = model.rate})
                                                    : nn::AdamW{.rate = model.rate};
  const ol::Entry step{{tokens, targets}, {loss}, nn::minimize(tape, loss, optimizer)};

  std::mt19937 random(2);
  std::vector<ol::Feed> batch;
  for (const ol::Value& input : step.inputs) {
    std::vector<std::int32_t> values(input.size());
    for (std::int32_t& value : values)
      value = static_cast<std::int32_t>(random() % model.vocabulary);
    batch.push_back({input, ol::Tensor(values, input.shape())});
  }
  return {model, std::move(tape).finish(), step, batch};
}

void Problem::write(const std::filesystem::path& path) const {
  const nlohmann::json settings{{"layers", model.layers},
                                {"heads", model.heads},
                                {"rate", model.rate},
                                {"in_bf16", model.in_bf16},
                                {"checked_steps", checked_steps}};
  ol::Safetensors contents{network.parameters(), {{"settings", settings.dump()}}};
  std::erase_if(contents.tensors,
                [](const auto& each) { return each.first.starts_with("optimizer."); });
  for (const ol::Feed& feed : batch) contents.tensors.emplace(feed.input.name(), feed.tensor);
  ol::write_safetensors(path, contents);
}

void Problem::require_agreement(const std::vector<double>& ours,
                                const std::vector<double>& theirs) const {
  // One rounding to bf16; in f32, one for each of the 2,048 terms of the largest mean.
  const double tolerance = model.in_bf16 ? 0x1p-8 : 2048 * 0x1p-24;
  const auto close = [&](double a, double b) { return std::abs(a - b) <= tolerance * b; };
  require(std::ranges::equal(ours, theirs, close),
          "our losses are" + text_of(ours) + ", but the baseline's are" + text_of(theirs));
}

Training::Training(const Suite& suite, const std::string& row, const Problem& problem,
                   ol::Device device, ol::Numerics numerics)
    : device_(std::move(device)) {
  const ol::Plan plan = suite.compile(row, problem.network, problem.step, device_, numerics);
  const ol::Parameters parameters = problem.network.parameters();
  peak_bytes_ = plan.peak_memory();
  for (const auto& [name, tensor] : parameters) peak_bytes_ += std::ssize(tensor.bytes());
  std::vector<ol::View> inputs;
  for (const auto& [input, tensor] : problem.batch) {
    inputs.push_back(device_.upload(tensor.to<std::int32_t>()).view(tensor.shape()));
    peak_bytes_ += std::ssize(tensor.bytes());
  }
  const ol::View loss = device_.alloc(ol::DType::f32, {});
  step_ = plan.record(plan.load(parameters), inputs, {loss});
  for (int i = 0; i < checked_steps; ++i) {
    run(1);
    losses_.push_back(device_.download<float>(loss).get().front());
  }
  if (suite.describe) std::cerr << row << ": the losses are" << text_of(losses_) << '\n';
  require(losses_.back() > 0 && losses_.back() < losses_.front(),
          "the losses do not fall:" + text_of(losses_));
}

}  // namespace bench
