#pragma once

#include <functional>

#include "device/journal/records.hpp"
#include "device/runtime.hpp"

namespace outlive::detail::journal {

// Where a replay makes its memory, compiles its kernels and runs its jobs. A fuzzer gives one that
// only does the first.
struct Stage {
  Runtime& runtime;
  std::function<Future<jit::Kernel>(const jit::Source&)> compile;
  std::function<Result<void>(WorkPointer&, const SubmitOptions&)> run;
};

ReplayReport replay_on(const JournalSource& source,
                       const std::function<Stage(const Opening&)>& make_stage);

}  // namespace outlive::detail::journal
