#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <outlive/manifest.hpp>

namespace outlive::cli {

// What is left out comes from the checkpoint to resume, or else from the defaults.
struct TrainOptions {
  std::string file;
  std::optional<std::string> model;
  std::optional<std::int64_t> steps;  // In all, with those of the checkpoint.
  Numerics numerics = Numerics::repeatable;
  std::string device = "auto";
  std::optional<std::uint64_t> seed;
  std::optional<std::string> checkpoint;
  double checkpoint_period = 30;  // In seconds.
  std::optional<std::string> resume;
  std::optional<std::int64_t> kill_at;
};

struct TrainReport {
  std::string device{};
  std::string model{};
  Numerics numerics{};
  std::int64_t steps = 0;
  std::optional<double> loss{};
  std::optional<double> held_out_loss{};
  std::string digest{};
  std::int64_t restarts = 0;
  int ranks = 1;
  std::optional<double> us_per_step{};  // Nothing if this run took no step.
  std::vector<std::u32string> samples{};
};

struct SampleOptions {
  std::string checkpoint;
  std::string device = "auto";
  std::uint64_t seed = 0;
  int lines = 8;
  int length = 120;
};

// Under a launcher each process trains a rank, and only rank 0 has a report.
std::optional<TrainReport> run_train(const TrainOptions& options);
std::vector<std::u32string> run_sample(const SampleOptions& options);

}  // namespace outlive::cli
