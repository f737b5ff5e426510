#include "decoder.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <stdexcept>

namespace gpt2 {
namespace {

namespace ol = outlive;
using Pass = ol::nn::Pass;

// Shapes are static. A prompt is padded to a multiple of this, so that prompts share kernels.
constexpr std::int64_t granule = 32;

// Steps that are submitted before their tokens are wanted, so that the device never idles. All but
// one are wasted where the text ends early.
constexpr std::int64_t steps_ahead = 4;

void require_fit(const Model& model, std::span<const Token> prompt, std::int64_t tokens) {
  const std::int64_t context = model.sizes.context;
  const std::string start = "the prompt has " + std::to_string(prompt.size()) +
                            " tokens, and the context holds " + std::to_string(context);
  // The last token is never read, so it needs no place.
  const std::int64_t room = context - std::ssize(prompt) + 1;
  if (room < 1) throw std::runtime_error(start);
  if (tokens > room)
    throw std::runtime_error(start + ", so --tokens can be at most " + std::to_string(room));
  if (const Token last = std::ranges::max(prompt); last >= model.sizes.vocabulary) {
    throw std::runtime_error("the prompt has the token " + std::to_string(last) +
                             ", but the model has only " + std::to_string(model.sizes.vocabulary));
  }
}

// Sets how many tokens the model and each of its layers hold.
void set_positions(ol::Tape& tape, const Model& model, Pass& pass, const ol::Value& count) {
  pass.write(tape.find("position").value(), count);
  for (std::int64_t layer = 0; layer < model.sizes.layers; ++layer)
    pass.write(tape.find("block" + std::to_string(layer) + ".attention.position").value(), count);
}

struct Recorded {
  ol::Network network;
  ol::Entry prefill;  // Of the padded prompt, and its true length.
  ol::Entry step;
};

Recorded record(const Model& model, std::int64_t padded, const Decoder::Options& options) {
  ol::Tape tape;
  // A layer takes a parameter that is already there, and draws none.
  for (const auto& [name, weight] : model.weights) tape.parameter(name, weight.cast(options.dtype));
  ol::nn::GptOptions sizes = model.sizes;
  sizes.cache = 1;
  const ol::nn::Gpt gpt(ol::nn::Scope(tape, /*seed=*/0, options.dtype), sizes);
  const ol::Value latest = tape.state("latest", ol::Tensor::filled(ol::DType::i32, {1, 1}));

  const auto choose = [&](Pass& pass, const ol::Value& logits) {
    const ol::Value token = ol::cast(ol::argmax(logits, -1), ol::DType::i32);
    pass.write(latest, token);
    return ol::Entry{.outputs = {token}, .updates = pass.updates()};
  };

  const ol::Value prompt = tape.input("prompt", ol::DType::i32, {1, padded});
  const ol::Value length = tape.input("length", ol::DType::i64, {});
  Pass first(Pass::Mode::decoding);
  set_positions(tape, model, first, ol::filled(tape, ol::DType::i64, {}, 0));
  const ol::Value features = gpt.features(prompt, first);
  // No token sees those after it, and the steps write over the padding's keys and values.
  set_positions(tape, model, first, length);
  ol::Entry prefill = choose(first, gpt.logits(ol::dynamic_slice(features, 1, length - 1, 1)));
  prefill.inputs = {prompt, length};

  Pass later(Pass::Mode::decoding);
  const ol::Value logits = gpt(latest, later);
  ol::Entry step = choose(later, logits);

  if (options.keep_logits) {
    prefill.outputs.push_back(ol::cast(gpt.logits(features), ol::DType::f32));
    step.outputs.push_back(ol::cast(logits, ol::DType::f32));
  }
  return {std::move(tape).finish(), std::move(prefill), std::move(step)};
}

}  // namespace

Decoder::Decoder(const ol::Device& device, const Model& model, std::vector<Token> prompt,
                 const Options& options)
    : device_(device), options_(options), end_(model.end) {
  if (prompt.empty()) prompt.push_back(model.end.value_or(0));
  require_fit(model, prompt, options.tokens);
  prompt_size_ = std::ssize(prompt);
  const std::int64_t padded =
      std::min((prompt_size_ + granule - 1) / granule * granule, model.sizes.context);
  prompt.resize(padded);

  const Recorded recorded = record(model, padded, options);
  const ol::PlanOptions how{.numerics = options.numerics};
  prefill_.plan = ol::compile(recorded.network, recorded.prefill, device, how);
  step_.plan = ol::compile(recorded.network, recorded.step, device, how);
  const ol::State state = step_.plan.load(recorded.network.parameters(), ol::sealed);

  const auto bind = [&](Stage& stage, const std::vector<ol::View>& inputs) {
    for (const ol::Value& output : stage.plan.entry().outputs)
      stage.outputs.push_back(device.alloc(output.dtype(), output.shape()));
    stage.graph = stage.plan.record(state, inputs, stage.outputs);
  };
  bind(prefill_,
       {device.upload(prompt).view({1, padded}), device.upload(std::array{prompt_size_}).view({})});
  bind(step_, {});
  device.synchronize().get();  // So that no time counts the uploads.
}

Generated Decoder::generate(const std::function<void(Token)>& on_token) const {
  struct Pending {
    ol::Future<std::vector<Token>> token;
    std::optional<ol::Future<std::vector<float>>> logits{};
  };
  std::deque<Pending> pending;
  const auto submit = [&](const Stage& stage, std::int64_t rows) {
    ol::Job job;
    job.add(stage.graph);
    pending.push_back({job.download<Token>(stage.outputs[0])});
    device_.submit(std::move(job));
    if (options_.keep_logits)
      pending.back().logits = device_.download<float>(stage.outputs[1].slice(1, 0, rows));
  };

  const auto start = std::chrono::steady_clock::now();
  submit(prefill_, prompt_size_);
  Generated generated;
  for (std::int64_t submitted = 1; !pending.empty(); pending.pop_front()) {
    for (; submitted < options_.tokens && std::ssize(pending) < steps_ahead; ++submitted)
      submit(step_, 1);
    const Token token = pending.front().token.get().front();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (generated.tokens.empty()) generated.prefill_seconds = elapsed.count();
    generated.decode_seconds = elapsed.count() - generated.prefill_seconds;
    generated.tokens.push_back(token);
    if (const auto& logits = pending.front().logits) {
      const std::vector<float>& rows = logits->get();
      generated.logits.insert(generated.logits.end(), rows.begin(), rows.end());
    }
    on_token(token);
    if (token == end_) break;
  }
  device_.synchronize().get();
  return generated;
}

std::string Decoder::describe() const {
  return "The prompt:\n" + prefill_.plan.describe() + "\nEach later token:\n" +
         step_.plan.describe();
}

}  // namespace gpt2
