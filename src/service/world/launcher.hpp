#pragma once

#include "command/collective.hpp"
#include "service/world/hub.hpp"

namespace outlive::detail {

// A rank's way to its hub.
struct Line {
  int rank = 0;
  int size = 1;
  bool one_host = true;         // As in Connect::Terms.
  std::string host = loopback;  // What the other ranks call this one.
  Secret secret{};
  File connection{};
  std::shared_ptr<Hub> hub{};  // If that is in this process.
};

std::vector<Line> lines_within_process(int size);

// The first of these calls meets the other processes, through MPI or as torchrun says.
World::Process this_process();
Line line_to_other_processes();

}  // namespace outlive::detail
