#pragma once

#include <span>
#include <vector>

#include "command/channel.hpp"

namespace outlive::detail {

// Small jobs that follow each other on one lane, and may be launched as one graph. On an H200 a
// kernel costs 3.3 us by itself, and 0.8 us in a graph.
class Convoy {
 public:
  // Of this many, the launch of the graph is a small part.
  static constexpr std::size_t length = 32;

  void clear();

  // Returns false, and is then as it was, if the job cannot come next.
  bool add(const JobHeader& job, std::span<const std::byte> commands);

  bool is_whole() const { return jobs_.size() == length; }
  std::span<const JobHeader> jobs() const { return jobs_; }
  std::span<const std::byte> commands() const { return commands_; }

 private:
  std::vector<JobHeader> jobs_;
  std::vector<std::byte> commands_;
};

}  // namespace outlive::detail
