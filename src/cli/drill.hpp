#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace outlive::cli {

struct DrillOptions {
  std::string device = "auto";
  int requests = 1000;
  int faults = 3;
  std::optional<std::string> journal;
};

struct DrillReport {
  std::string device;
  int requests = 0;
  int right = 0;
  int wrong = 0;
  int lost = 0;
  int faults = 0;  // The faulting jobs that failed as they should.
  std::uint64_t generation = 0;
  std::optional<double> failover_ms;  // The median; nothing without faults.
  std::string first_problem;          // Empty if all went as it should.
};

// Serves checked products against sealed weights while other jobs fault.
DrillReport run_drill(const DrillOptions& options);

}  // namespace outlive::cli
