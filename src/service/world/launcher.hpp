#pragma once

#include "command/collective.hpp"
#include "service/world/hub.hpp"

namespace outlive::detail {

// A rank's way to its hub.
struct Line {
  int rank = 0;
  int size = 1;
  bool one_host = true;
  Secret secret{};
  File connection{};
  std::shared_ptr<Hub> hub{};  // If that is in this process.
};

std::vector<Line> lines_within_process(int size);

// MPI serves only for the processes to meet, once.
World::Process this_process();
Line line_to_other_processes();

}  // namespace outlive::detail
