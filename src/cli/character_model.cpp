#include "cli/character_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include <outlive/nn/gpt.hpp>
#include <outlive/nn/optimizers.hpp>
#include <outlive/nn/trainer.hpp>

namespace outlive::cli {
namespace {

using Kind = Architecture::Kind;

constexpr std::array<Architecture, 2> architectures{{
    {.name = "mlp",
     .kind = Kind::mlp,
     .context = 3,
     .predictions = 1,
     .batch = 64,
     .rows = 256,
     .default_steps = 20'000},
    {.name = "small",
     .kind = Kind::gpt,
     .context = 64,
     .predictions = 64,
     .batch = 32,
     .rows = 8,
     .default_steps = 1000},
}};

constexpr int lines_at_once = 8;
constexpr std::int64_t most_tokens_judged = 32768;

// Gives the logits [windows, predictions, vocabulary], of the tokens [windows, context].
nn::Layer make_layers(const nn::Scope& scope, const Architecture& architecture,
                      std::int64_t vocabulary) {
  const std::int64_t context = architecture.context;
  if (architecture.kind == Kind::gpt) {
    return nn::Gpt(
        scope,
        {.vocabulary = vocabulary, .context = context, .layers = 4, .width = 128, .heads = 4});
  }
  const nn::Embedding embedding(scope / "tokens", vocabulary, 10);
  const nn::Linear hidden(scope / "hidden", context * 10, 200);
  const nn::Linear output(scope / "output", 200, vocabulary);
  return [=](const Value& tokens) {
    // It sees nothing of the line before, so that a sample can start from line ends alone.
    const Value place = cast(arange(tokens, context), tokens.dtype());
    const Value line_start = max(where(equal(tokens, 0), place, 0), -1, /*keep=*/true);
    const Value seen = embedding(where(place < line_start, 0, tokens));
    return reshape(output(tanh(hidden(reshape(seen, {-1, context * 10})))), {-1, 1, vocabulary});
  };
}

// A rate depends on the step alone, and not on how many there will be, so any run can be extended.
nn::Optimizer optimizer_for(const Architecture& architecture) {
  if (architecture.kind == Kind::mlp) {
    return nn::Sgd{.rate = nn::Rate([](const Value& step) { return 0.3 / (1 + step / 4000); })};
  }
  return nn::AdamW{.rate = nn::Rate([](const Value& step) {
                     const Value warmups = (step + 1) / 100;
                     return 2e-3 * minimum(warmups, 1 / sqrt(warmups));
                   }),
                   .beta2 = 0.99,
                   .weight_decay = 0.1};
}

// The text is a ring, so that one of any length fills a window.
void append_around(Tokens& to, const Tokens& text, std::int64_t first, std::int64_t count) {
  const std::int64_t size = std::ssize(text);
  for (std::int64_t i = first; i < first + count; ++i) to.push_back(text[(i % size + size) % size]);
}

// The standard fixes the bits of its engines, but not those of its distributions.
std::size_t choose(std::span<const double> chances, std::mt19937_64& random) {
  const double total = std::accumulate(chances.begin(), chances.end(), 0.0);
  if (!std::isfinite(total)) throw std::runtime_error("the model's predictions are not finite");
  double rest = static_cast<double>(random() >> 11) * 0x1p-53 * total;
  std::size_t chosen = 0;
  for (; chosen + 1 < chances.size() && rest >= chances[chosen]; ++chosen) rest -= chances[chosen];
  return chosen;
}

}  // namespace

const Architecture* find_architecture(std::string_view name) {
  const auto* found = std::ranges::find(architectures, name, &Architecture::name);
  return found != architectures.end() ? found : nullptr;
}

CharacterModel::CharacterModel(const Architecture& architecture, std::u32string vocabulary,
                               std::uint64_t seed, const Tokens& training,
                               const World::Process& process)
    : architecture_(architecture), vocabulary_(std::move(vocabulary)) {
  Tape tape;
  const nn::Scope scope(tape, seed);
  const nn::Layer layers = make_layers(scope, architecture, std::ssize(vocabulary_));
  const std::int64_t context = architecture.context;
  const auto shown = [&](const Value& windows) { return slice(windows, 1, 0, context); };
  const auto targets = [&](const Value& windows) { return slice(windows, 1, lead(), context + 1); };

  if (!training.empty()) {
    Tokens ring;
    append_around(ring, training, -context, std::ssize(training) + context);
    nn::Pass pass(nn::Pass::Mode::training);
    if (architecture.batch % process.size != 0) {
      throw std::runtime_error(std::to_string(process.size) + " ranks cannot share a batch of " +
                               std::to_string(architecture.batch));
    }
    const std::int64_t share = architecture.batch / process.size;
    Value starts =
        nn::draw_indices(scope / "batch", pass, training.size(), {architecture.batch, 1});
    if (process.size > 1)
      starts = slice(starts, 0, process.rank * share, (process.rank + 1) * share);
    const Value windows = gather(constant(tape, ring), starts + arange(tape, context + 1));
    const Value mean_loss = nn::cross_entropy(layers(shown(windows), pass), targets(windows));
    if (process.size > 1) {
      const nn::SplitStep halves = nn::minimize_in_halves(
          tape, mean_loss, optimizer_for(architecture), {}, {.bucket_bytes = 25 << 20});
      gradients_ = {.outputs = halves.gradients.outputs, .updates = pass.updates()};
      step_ = halves.update;
    } else {
      step_ = {.outputs = {mean_loss},
               .updates = nn::minimize(tape, mean_loss, optimizer_for(architecture))};
      step_.updates.insert(step_.updates.end(), pass.updates().begin(), pass.updates().end());
    }
  }

  // One entry serves both losses and samples, since each costs a compilation.
  const Value windows = tape.input("windows", DType::i32, {architecture.rows, context + 1});
  const Value position = tape.input("position", DType::i64, {});
  nn::Pass pass(nn::Pass::Mode::evaluation);
  const Value logarithms = log_softmax(layers(shown(windows), pass));
  prediction_ = {
      .inputs = {windows, position},
      .outputs = {-gather(logarithms, targets(windows), -1, 2),
                  exp(dynamic_slice(slice(logarithms, 0, 0, lines_at_once), 1, position, 1))}};
  network_ = std::move(tape).finish();
}

std::vector<Feed> CharacterModel::feeds(const Tokens& windows, std::int64_t position) const {
  Tokens padded = windows;
  padded.resize(prediction_.inputs[0].size());
  return {{prediction_.inputs[0], padded}, {prediction_.inputs[1], position}};
}

std::optional<double> CharacterModel::loss(const Predictor& predict, const Tokens& tokens) const {
  if (tokens.empty()) return std::nullopt;
  const std::int64_t each = architecture_.predictions;
  const std::int64_t all = (std::ssize(tokens) + each - 1) / each;
  const std::int64_t chosen = std::min(all, most_tokens_judged / each);
  const auto first_target = [&](std::int64_t window) { return window * all / chosen * each; };

  double total = 0;
  std::int64_t count = 0;
  for (std::int64_t first = 0; first < chosen; first += architecture_.rows) {
    const std::int64_t rows = std::min(architecture_.rows, chosen - first);
    Tokens windows;
    for (std::int64_t row = 0; row < rows; ++row) {
      append_around(windows, tokens, first_target(first + row) - lead(), lead() + each);
    }
    const std::vector<double> losses = predict(feeds(windows, 0))[0].to<double>();
    for (std::int64_t row = 0; row < rows; ++row) {
      const std::int64_t inside = std::min(each, std::ssize(tokens) - first_target(first + row));
      const auto begin = losses.begin() + row * each;
      total = std::accumulate(begin, begin + inside, total);
      count += inside;
    }
  }
  return total / static_cast<double>(count);
}

std::vector<Tokens> CharacterModel::sample_group(const Predictor& predict, int first, int count,
                                                 int length, std::uint64_t seed) const {
  std::vector<std::mt19937_64> randoms;
  for (std::uint64_t line = first; std::ssize(randoms) < count; ++line) {
    std::seed_seq words{seed, seed >> 32, line};
    randoms.emplace_back(words);
  }
  std::vector<Tokens> lines(count, Tokens(lead()));
  for (int written = 0, open = count; written < length && open > 0; ++written) {
    const std::int64_t visible = std::min(lead() + written, architecture_.context);
    Tokens windows;
    for (const Tokens& line : lines) {
      windows.insert(windows.end(), line.end() - visible, line.end());
      windows.resize(windows.size() + architecture_.context + 1 - visible);
    }
    std::vector<double> all = predict(feeds(windows, visible - lead()))[1].to<double>();
    open = 0;
    for (int row = 0; row < count; ++row) {
      const auto chances = std::span(all).subspan(row * vocabulary_.size(), vocabulary_.size());
      if (written == 0) chances[0] = 0;
      const bool ended = written > 0 && lines[row].back() == 0;
      lines[row].push_back(ended ? 0 : static_cast<std::int32_t>(choose(chances, randoms[row])));
      if (lines[row].back() != 0) ++open;
    }
  }
  return lines;
}

std::vector<std::u32string> CharacterModel::sample(const Predictor& predict, int lines, int length,
                                                   std::uint64_t seed) const {
  std::vector<std::u32string> texts;
  for (int first = 0; first < lines; first += lines_at_once) {
    const int count = std::min(lines_at_once, lines - first);
    for (const Tokens& tokens : sample_group(predict, first, count, length, seed)) {
      std::u32string& text = texts.emplace_back();
      for (const std::int32_t token : tokens) {
        if (token != 0) text += vocabulary_[token];
      }
    }
  }
  return texts;
}

}  // namespace outlive::cli
