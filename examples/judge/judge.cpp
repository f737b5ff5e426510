#include "judge.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include <outlive/random.hpp>

namespace judge {
namespace {

using enum Parameter::Kind;

// Elements on each side of an output, where a store that is just out of bounds lands and is seen.
constexpr std::int64_t margin = 1024;
constexpr int timed_runs = 9;

bool is_integer(ol::DType dtype) { return dtype >= ol::DType::i8; }

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

}  // namespace

Judge::Judge(ol::Device device, const Source& reference, const Rules& rules)
    : device_(std::move(device)),
      parameters_(reference.parameters),
      sizes_(reference.launch),
      rules_(rules) {
  if (std::ranges::count(parameters_, out, &Parameter::kind) == 0) {
    throw std::runtime_error(R"(it declares no output, as in "// judge: out f32 1024")");
  }
  const ol::jit::Kernel kernel = compile(reference);
  for (const double poison : {std::nan(""), 117.0}) {
    Trial trial = make_trial(trials_.size(), poison);
    run(launch_of(reference, kernel, trial), trial);
    trial.expected = results(trial);
    trials_.push_back(std::move(trial));
  }
  // The same input under the other poison shows whether it leaves an element unwritten.
  Trial again = trials_.front();
  again.poison = trials_.back().poison;
  run(launch_of(reference, kernel, again), again);
  if (const auto mistake = find_mistake(again)) {
    throw std::runtime_error("it does not repeat its own result: " + mistake->detail);
  }
}

ol::jit::Kernel Judge::compile(const Source& source) const {
  return device_
      .compile({.code = source.code, .name = "solve", .timeout = std::chrono::seconds(30)})
      .get();
}

Judge::Trial Judge::make_trial(std::uint64_t seed, double poison) const {
  Trial trial{.arrays = {}, .poison = poison};
  for (const auto& [kind, dtype, count, value] : parameters_) {
    ol::View& array = trial.arrays.emplace_back();
    if (kind == out) array = device_.alloc(dtype, {count + 2 * margin});
    if (kind != in) continue;
    const ol::View drawn = device_.alloc<double>(count);
    const ol::View narrowed = device_.alloc(dtype, {count});
    device_.submit(ol::random::Uniform{drawn,
                                       is_integer(dtype) ? 0.0 : -1.0,
                                       is_integer(dtype) ? 100.0 : 1.0,
                                       {seed * parameters_.size() + trial.arrays.size(), 0}});
    device_.submit(ol::Cast{drawn, narrowed});
    array = device_.seal(narrowed);
  }
  return trial;
}

ol::jit::Launch Judge::launch_of(const Source& source, const ol::jit::Kernel& kernel,
                                 const Trial& trial) const {
  ol::jit::Launch launch = source.launch;
  launch.kernel = kernel;
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    const auto& [kind, dtype, count, value] = parameters_[i];
    if (kind != number) {
      launch.arguments.emplace_back(trial.arrays[i].view({count}, {1}, kind == out ? margin : 0));
    } else if (value.dtype() == ol::DType::i64) {
      launch.arguments.emplace_back(value.to<std::int64_t>());
    } else if (value.dtype() == ol::DType::f32) {
      launch.arguments.emplace_back(value.to<float>());
    } else {
      launch.arguments.emplace_back(value.to<double>());
    }
  }
  return launch;
}

// The launch reads what the poisoning left, so it is never replayed: a bad one costs one worker.
std::chrono::nanoseconds Judge::run(const ol::jit::Launch& launch, const Trial& trial) const {
  ol::Job job;
  job.add(launch);
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].kind == out) device_.submit(ol::Fill{trial.arrays[i], trial.poison});
  }
  return device_.time(std::move(job), {.run_limit = rules_.run_limit, .exclusive = true}).get();
}

Judge::Values Judge::results(const Trial& trial) const {
  Values values(parameters_.size());
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (parameters_[i].kind != out) continue;
    const ol::Buffer<double> wide = device_.alloc<double>(trial.arrays[i].size());
    device_.submit(ol::Cast{trial.arrays[i], wide});
    values[i] = device_.download(wide).get();
  }
  return values;
}

std::optional<Verdict> Judge::find_mistake(const Trial& trial) const {
  const Values values = results(trial);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const bool integer = is_integer(parameters_[i].dtype);
    const double poison = integer && std::isnan(trial.poison) ? 0 : trial.poison;
    for (std::int64_t at = 0; at < std::ssize(values[i]); ++at) {
      const std::int64_t index = at - margin;
      const bool inside = index >= 0 && index < parameters_[i].count;
      const double got = values[i][at];
      const double wanted = inside ? trial.expected[i][at] : poison;
      const double tolerance =
          rules_.absolute_tolerance + rules_.relative_tolerance * std::abs(wanted);
      if (same(got, wanted) ||
          (inside && !integer && std::isfinite(wanted) && std::abs(got - wanted) <= tolerance))
        continue;
      std::ostringstream detail;
      detail.precision(9);
      detail << "argument " << i << " at index " << index;
      if (!inside)
        detail << " is out of bounds, but was written";
      else if (same(got, poison))
        detail << " was not written";
      else
        detail << " is " << got << ", not " << wanted;
      return Verdict{"wrong", detail.str(), i, index};
    }
  }
  return std::nullopt;
}

Verdict Judge::judge(const std::filesystem::path& candidate) const try {
  const Source source = read_source(candidate, sizes_);
  const ol::jit::Kernel kernel = compile(source);
  std::vector<std::chrono::nanoseconds> times;
  for (const Trial& trial : trials_) {
    const ol::jit::Launch launch = launch_of(source, kernel, trial);
    run(launch, trial);
    if (auto mistake = find_mistake(trial)) return *mistake;
    // The last timed run is checked too, or a kernel could stop working once it has passed.
    if (&trial != &trials_.back()) continue;
    while (times.size() < timed_runs) times.push_back(run(launch, trial));
    if (auto mistake = find_mistake(trial)) return *mistake;
  }
  std::ranges::sort(times);
  return {.kind = "right", .time = times[timed_runs / 2]};
} catch (const ol::Error& error) {
  using enum ol::ErrorKind;
  switch (error.kind()) {
    case timeout: return {"timeout", error.what()};
    case fault:
    case device_lost: return {"fault", error.what()};
    // All but the first are a kernel that cannot be launched as it asks to be.
    case compile_error:
    case invalid_argument:
    case unsupported:
    case library_error: return {"compile_error", error.what()};
    default: throw;
  }
} catch (const std::runtime_error& unreadable) {
  return {"compile_error", unreadable.what()};
}

}  // namespace judge
