#pragma once

// What the commands print, for people or as one line of JSON.

#include <outlive/journal.hpp>

#include "cli/drill.hpp"
#include "cli/train.hpp"

namespace outlive::cli {

void print_drill(const DrillReport& report, bool as_json);
void print_train(const TrainReport& report, bool as_json);
void print_replay(const ReplayReport& report, bool as_json);
void print_samples(const std::vector<std::u32string>& samples, bool as_json);

}  // namespace outlive::cli
