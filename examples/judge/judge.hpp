#pragma once

// A candidate runs on two sets of inputs with different poisons, and then nine times for its time.
// The last of those runs is checked too. Integers must be equal, and floats within `atol + rtol
// |expected|`. In the JSON, each verdict has a `candidate` and a `verdict`, and all but `right`
// have a `detail`.
//
// - `compile_error`: it does not compile, or cannot be launched with these parameters and sizes.
// - `wrong`: an element differs, was not written, or lies in a margin. `argument` and `index` say
//   which.
// - `fault`: it faulted, as by a store into an input, or ended its worker.
// - `timeout`: a run passed the limit.
// - `right`: `us` is its median time on the device.
//
// No number of bad candidates ends the device. The exit status is 0 unless the reference or the
// device fails, and what kernels print goes to standard error.

#include <chrono>

#include <outlive/device.hpp>

#include "source.hpp"

namespace judge {

struct Rules {
  double relative_tolerance = 1e-4;
  double absolute_tolerance = 1e-6;
  std::chrono::milliseconds run_limit{2000};  // For each run.
};

struct Verdict {
  std::string kind;  // "compile_error", "wrong", "fault", "timeout" or "right".
  std::string detail{};
  std::optional<std::size_t> argument{};  // Where it is wrong; both count from 0.
  std::optional<std::int64_t> index{};
  std::optional<std::chrono::nanoseconds> time{};
};

// Holds sealed inputs, and on the host what the reference makes of them.
class Judge {
 public:
  // Throws if the reference does not compile or run, or leaves an output unwritten.
  Judge(ol::Device device, const Source& reference, const Rules& rules);

  // Throws only if the device does.
  Verdict judge(const std::filesystem::path& candidate) const;

 private:
  using Values = std::vector<std::vector<double>>;  // For each parameter; empty but for outputs.

  // A kernel that only remembers an answer, or counts on what an output held, fails the second.
  struct Trial {
    std::vector<ol::View> arrays;  // For each parameter. An output has a margin on each side.
    double poison = 0;
    Values expected{};
  };

  ol::jit::Kernel compile(const Source& source) const;
  Trial make_trial(std::uint64_t seed, double poison) const;
  ol::jit::Launch launch_of(const Source& source, const ol::jit::Kernel& kernel,
                            const Trial& trial) const;

  std::chrono::nanoseconds run(const ol::jit::Launch& launch, const Trial& trial) const;
  Values results(const Trial& trial) const;
  std::optional<Verdict> find_mistake(const Trial& trial) const;

  ol::Device device_;
  std::vector<Parameter> parameters_;
  ol::jit::Launch sizes_;
  Rules rules_;
  std::vector<Trial> trials_;
};

}  // namespace judge
