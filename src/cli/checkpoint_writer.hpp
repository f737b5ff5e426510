#pragma once

#include <chrono>

#include "cli/checkpoint.hpp"
#include "cli/progress.hpp"

namespace outlive::cli {

// Writes the checkpoints of one run, each over the last.
class CheckpointWriter {
 public:
  // Throws if `trial` could not be written to `path`. What is there stays as it is.
  CheckpointWriter(std::string path, std::chrono::duration<double> period, const Checkpoint& trial);

  bool is_due() const { return Clock::now() - last_write_ >= period_; }

  // A failure is only reported, since a full disk may have room again by the next time.
  void write_on_the_way(const Checkpoint& checkpoint, const Progress& progress);

  // If this fails, it writes a temporary file instead, and throws an error that names that file.
  void write_last(const Checkpoint& checkpoint) const;

 private:
  using Clock = std::chrono::steady_clock;

  std::string path_;
  std::chrono::duration<double> period_;
  Clock::time_point last_write_ = Clock::now();
  bool failing_ = false;
};

}  // namespace outlive::cli
