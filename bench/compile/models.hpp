#pragma once

#include "compile/suite.hpp"

namespace bench {

struct Model {
  std::int64_t vocabulary = 0;
  std::int64_t context = 0;
  std::int64_t batch = 0;
  std::int64_t width = 0;
  std::int64_t layers = 0;  // Of a GPT, which takes AdamW. With none it is the MLP, with SGD.
  std::int64_t heads = 0;
  double rate = 0;
  bool in_bf16 = false;
};

inline constexpr Model mlp{.vocabulary = 27, .context = 3, .batch = 64, .width = 10, .rate = 0.1};
inline constexpr Model small{.vocabulary = 27,
                             .context = 64,
                             .batch = 32,
                             .width = 128,
                             .layers = 4,
                             .heads = 4,
                             .rate = 3e-4};
inline constexpr Model gpt2{.vocabulary = 50'304,
                            .context = 1024,
                            .batch = 16,
                            .width = 768,
                            .layers = 12,
                            .heads = 12,
                            .rate = 1e-4,
                            .in_bf16 = true};

// Enough for a wrong gradient or update to show in the loss.
inline constexpr int checked_steps = 6;

// One training step, with random weights and a random batch that are the same each time.
struct Problem {
  static Problem of(const Model& model);

  // For problem.py.
  void write(const std::filesystem::path& path) const;

  // Throws unless these losses of the first steps are the same but for rounding.
  void require_agreement(const std::vector<double>& ours, const std::vector<double>& theirs) const;

  Model model;
  ol::Network network;
  ol::Entry step;  // Its output is the loss.
  std::vector<ol::Feed> batch;
};

// A Problem on a device, after its checked steps.
class Training {
 public:
  Training(const Suite& suite, const std::string& row, const Problem& problem, ol::Device device,
           ol::Numerics numerics);

  void run(int steps) const { repeat(device_, step_, steps); }

  const ol::Device& device() const { return device_; }
  const std::vector<double>& losses() const { return losses_; }

  // Of the plan, the state and the batch.
  std::int64_t peak_bytes() const { return peak_bytes_; }

 private:
  ol::Device device_;
  ol::Graph step_;
  std::vector<double> losses_;
  std::int64_t peak_bytes_ = 0;
};

}  // namespace bench
