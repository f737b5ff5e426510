// Writes what the interpreter computes, for the tests in tests/reference to compare with others.
//
//   outlive-test-samples FOLDER       a folder there for each case
//   outlive-test-samples FROM TO      reads a .npy or a safetensors file, and writes it again

#include <fstream>
#include <iostream>

#include "autodiff/cases/cases.hpp"
#include "autodiff/cases/error_bounds.hpp"

namespace outlive::test {
namespace {

using Path = std::filesystem::path;

// The module, with its arguments and results; and the named tensors before and after `steps` runs.
void write_run(const Path& folder, const Network& network, const Entry& entry,
               const std::vector<Feed>& feeds, int steps = 0) {
  std::filesystem::create_directories(folder);
  std::ofstream(folder / "module.mlir") << stablehlo(network, entry);
  const auto write_all = [&](const std::string& prefix, const std::vector<Tensor>& tensors) {
    for (std::size_t i = 0; i < tensors.size(); ++i)
      write_npy(folder / (prefix + std::to_string(i) + ".npy"), tensors[i]);
  };
  Parameters parameters = network.parameters();
  std::vector<Tensor> arguments;
  for (const std::string& name : network.reads(entry)) arguments.push_back(parameters.at(name));
  for (const Feed& feed : feeds) arguments.push_back(feed.tensor);
  write_all("argument", arguments);
  std::vector<Tensor> results = network.interpret(entry, parameters, feeds);
  for (const Update& update : entry.updates) results.push_back(parameters.at(update.target.name()));
  write_all("result", results);
  if (steps == 0) return;
  for (int step = 1; step < steps; ++step) network.interpret(entry, parameters, feeds);
  for (const auto& [name, tensor] : network.parameters())
    write_npy(folder / ("before." + name + ".npy"), tensor);
  for (const auto& [name, tensor] : parameters)
    write_npy(folder / ("after." + name + ".npy"), tensor);
}

// Takes the inputs and a cotangent, and gives the output and the gradients. A file holds bf16 as
// f32, and comes with a bound on the error of each element.
void write_op(const Path& folder, const OpCase& each, DType dtype) {
  const DType outer = dtype == DType::bf16 ? DType::f32 : dtype;
  Tape tape;
  Entry entry;
  std::vector<Feed> feeds;
  const auto feed = [&](const Tensor& tensor) {
    feeds.push_back(
        {tape.input("x\"" + std::to_string(feeds.size()), tensor.dtype(), tensor.shape()), tensor});
    return entry.inputs.emplace_back(feeds.back().input);
  };
  Values inputs;
  Values reals;
  for (const Tensor& tensor : each.inputs) {
    inputs.push_back(tensor.dtype() == DType::f64
                         ? cast(reals.emplace_back(feed(tensor.cast(dtype).cast(outer))), dtype)
                         : feed(tensor));
  }
  const Value output = cast(each.function(inputs), outer);
  std::mt19937 random(2);
  entry.outputs = vjp({output}, reals, {feed(drawn(random, output.shape(), 0.5, 1.5).cast(outer))});
  entry.outputs.insert(entry.outputs.begin(), output);
  const Network network = std::move(tape).finish();
  write_run(folder, network, entry, feeds);
  if (dtype != DType::bf16) return;
  for (int i = 0; const Bounded& bound : error_bounds(network, entry.outputs, feeds))
    write_npy(folder / ("error" + std::to_string(i++) + ".npy"), bound.error);
}

void write_training(const Path& folder, const nn::Optimizer& optimizer) {
  Tape tape;
  const nn::Scope scope(tape, 3, DType::f64);
  const bool matrices_only = std::holds_alternative<nn::Muon>(optimizer);
  const Value images = tape.input("images", DType::f64, {3, 2, 6, 6});
  const Value tokens = tape.input("tokens", DType::i64, {3, 4});
  nn::Pass pass(nn::Pass::Mode::training);
  const nn::Sequential eye{{nn::Conv2d(scope / "conv", 2, 4, {3},
                                       {.sliding = {.padding = {1}}, .groups = 2, .bias = false}),
                            nn::BatchNorm(scope / "batch", 4), relu, nn::MaxPool{{2}},
                            nn::AveragePool{{2}, {.stride = {1}}}}};
  const Value x =
      nn::Embedding(scope / "embed", 7, 16)(tokens) + reshape(eye(images, pass), {3, 1, 16});
  const nn::Sequential mind{
      {nn::LayerNorm(scope / "layer", 16),
       nn::MultiHeadAttention(
           scope / "attend", 16,
           {.heads = 4, .key_heads = 2, .causal = true, .bias = false, .rope_base = 100}),
       nn::RmsNorm(scope / "rms", 16), nn::Linear(scope / "head", 16, 20)}};
  const Value loss = nn::cross_entropy(mind(x, pass), tokens);
  Values matrices = tape.parameters();
  std::erase_if(matrices, [](const Value& parameter) { return parameter.rank() < 2; });
  Entry entry{{images, tokens},
              {loss},
              matrices_only
                  ? nn::step(scope / "optimizer", optimizer, matrices, grad(loss, matrices))
                  : nn::minimize(tape, loss, optimizer, 0.5)};
  entry.updates.insert(entry.updates.end(), pass.updates().begin(), pass.updates().end());
  std::mt19937 random(4);
  const std::vector<Feed> feeds{{images, drawn(random, images.shape())},
                                {tokens, drawn(random, tokens.shape(), 0, 7).cast(DType::i64)}};
  write_run(folder, std::move(tape).finish(), entry, feeds, 5);
  write_npy(folder / "images.npy", feeds[0].tensor);
  write_npy(folder / "tokens.npy", feeds[1].tensor);
}

// What PyTorch has no twin for: draws, a cache, and derivatives of a higher order.
void write_others(const Path& folder) {
  Tape tape;
  const nn::Scope scope(tape, 5);
  const Value key =
      tape.state("key", std::array<std::int64_t, 2>{-77, (std::int64_t{1} << 34) - 3});
  const Value x = tape.input("x", DType::f32, {2, 3, 8});
  nn::Pass decoding(nn::Pass::Mode::decoding);
  nn::Pass training(nn::Pass::Mode::training);
  const nn::MultiHeadAttention attend(
      scope, 8, {.heads = 2, .causal = true, .rope_base = 1e4, .cache = Shape{2, 7}});
  const Value y =
      nn::Dropout(scope / "drop", 0.25)(attend(attend(x, decoding), decoding), training);
  const Value curvature = jvp({grad(sum(y * y), x)}, {x}, {cos(x)}).front();
  const Value flags = constant(tape, std::array{true, false, true});
  const Entry entry{{x},
                    {uniform(key, DType::f32, {3, 5}), uniform(key, DType::f64, {7}),
                     normal(key, DType::f32, {4}), y, curvature, max(flags), min(flags),
                     max(cast(x * 50, DType::i8), 1), min(cast(x * 300, DType::u8), 2)},
                    decoding.updates()};
  std::mt19937 random(6);
  write_run(folder, std::move(tape).finish(), entry,
            {{x, drawn(random, x.shape()).cast(DType::f32)}});
}

void write_samples(const Path& folder) {
  for (const OpCase& each : op_cases()) {
    for (const DType dtype : {DType::f64, DType::f32, DType::bf16}) {
      if (dtype != DType::bf16 || !each.at_edges)
        write_op(folder / "ops" / (each.name + '.' + std::string(to_string(dtype))), each, dtype);
    }
  }
  write_training(folder / "training/sgd",
                 nn::Sgd{nn::piecewise(0.1, {{3, 0.01}}), 0.9, true, 0.01});
  write_training(folder / "training/adam", nn::Adam{.rate = 0.01, .weight_decay = 0.1});
  write_training(folder / "training/adamw",
                 nn::AdamW{.rate = nn::warmup_cosine(0.01, 2, 4, 0.001), .beta2 = 0.95});
  write_training(folder / "training/muon", nn::Muon{.rate = 0.02});
  write_others(folder / "others/decoding");
}

void rewrite(const Path& from, const Path& to) {
  if (from.extension() != ".npy") return write_safetensors(to, read_safetensors(from));
  const std::string name = to.filename();
  write_npy(to, read_npy(from),
            {name.find('F') != std::string::npos, name.find('>') != std::string::npos});
}

}  // namespace
}  // namespace outlive::test

int main(int count, char** arguments) try {
  count == 2 ? outlive::test::write_samples(arguments[1])
             : outlive::test::rewrite(arguments[1], arguments[2]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
