#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <outlive/tape.hpp>
#include <outlive/world.hpp>

#include "cli/corpus.hpp"

namespace outlive::cli {

struct Architecture {
  enum class Kind : std::uint8_t { mlp, gpt };

  std::string_view name;
  Kind kind;
  std::int64_t context;      // The tokens that a window shows the model.
  std::int64_t predictions;  // The last tokens of a window, which it is to predict.
  std::int64_t batch;        // Windows in a step,
  std::int64_t rows;         // and in one run of the entry that predicts.
  std::int64_t default_steps;
};

// Nothing for a name that is not "mlp" or "small".
const Architecture* find_architecture(std::string_view name);

// A network that predicts the next character, and what can be done with its predictions.
class CharacterModel {
 public:
  // Runs `prediction()`, on whatever holds the parameters.
  using Predictor = std::function<std::vector<Tensor>(const std::vector<Feed>&)>;

  // With no `training` tokens it has no `step()`. Among several ranks, each takes its share of one
  // batch, and the step comes after `gradients()`.
  CharacterModel(const Architecture& architecture, std::u32string vocabulary, std::uint64_t seed,
                 const Tokens& training = {}, const World::Process& process = {});

  const Network& network() const { return *network_; }
  const Entry& gradients() const { return gradients_; }
  const Entry& step() const { return step_; }
  const Entry& prediction() const { return prediction_; }

  // In nats for each token: of all or, where there are many, of windows that are evenly spread.
  std::optional<double> loss(const Predictor& predict, const Tokens& tokens) const;

  // Lines that are not empty, cut at `length`. Each depends only on the seed and on its place.
  std::vector<std::u32string> sample(const Predictor& predict, int lines, int length,
                                     std::uint64_t seed) const;

 private:
  // The tokens of a window before the first that is predicted.
  std::int64_t lead() const { return architecture_.context + 1 - architecture_.predictions; }

  std::vector<Feed> feeds(const Tokens& windows, std::int64_t position) const;
  std::vector<Tokens> sample_group(const Predictor& predict, int first, int count, int length,
                                   std::uint64_t seed) const;

  Architecture architecture_;
  std::u32string vocabulary_;
  std::optional<Network> network_;
  Entry gradients_;
  Entry step_;
  Entry prediction_;
};

}  // namespace outlive::cli
