// What `inspect_machine` asks of its inspector, and what that answers.

#include <outlive/machine.hpp>
#include <outlive/version.hpp>

#include "backend/platform.hpp"
#include "core/arithmetic_mode.hpp"
#include "core/format.hpp"
#include "device/machine.hpp"
#include "os/resources.hpp"
#include "service/components.hpp"
#include "service/inspector.hpp"

namespace outlive {
namespace detail {
namespace {

using Topic = Question::Topic;

template <class... Values>
Answer answer_of(const Values&... values) {
  const auto word = []<class T>(const T& value) {
    if constexpr (std::is_enum_v<T> || std::is_integral_v<T>) {
      return std::to_string(static_cast<std::int64_t>(value));
    } else {
      return std::string(value);
    }
  };
  return {word(values)...};
}

// Takes the first words of `answer`, in the order of `answer_of`.
template <class... Values>
void take_from(Answer& answer, Values&... values) {
  const auto take = [&]<class T>(T& value) {
    if constexpr (std::is_same_v<T, std::string>) {
      value = answer.at(0);
    } else {
      value = static_cast<T>(std::stoll(answer.at(0)));
    }
    answer.erase(answer.begin());
  };
  (take(values), ...);
}

std::string refusal_of(const DeviceInfo& gpu) try {
  cuda_platform().require_usable(gpu.ordinal);
  return "";
} catch (const Error& error) {
  return error.what();
}

Answer describe_gpus() try {
  Answer all;
  for (const DeviceInfo& gpu : cuda_platform().devices()) {
    const Answer one = answer_of(gpu.name, gpu.model, gpu.ordinal, gpu.total_memory,
                                 gpu.compute_capability.major, gpu.compute_capability.minor,
                                 gpu.multiprocessors, cuda_platform().compute_mode(gpu.ordinal),
                                 cuda_platform().uses_mps(gpu.ordinal), refusal_of(gpu));
    all.insert(all.end(), one.begin(), one.end());
  }
  return all;
} catch (const Error&) {
  return {};  // The manifest says why.
}

Answer answer_in_inspector(const Question& question) {
  switch (question.topic) {
    case Topic::version: return answer_of(version());
    case Topic::gpus: return describe_gpus();
    case Topic::library: {
      const Component found = needed_libraries().at(question.index).inspect();
      return answer_of(found.status, found.version, found.path, found.problem, found.cure);
    }
    case Topic::state: break;
  }
  const LibraryState state = platform(question.backend).probe(static_cast<Library>(question.index));
  return answer_of(state.status, state.reason);
}

InspectedDevice take_gpu(Answer& answer) {
  InspectedDevice gpu{.info = {.backend = Backend::cuda}};
  DeviceInfo& info = gpu.info;
  ComputeMode mode{};
  std::string refusal;
  take_from(answer, info.name, info.model, info.ordinal, info.total_memory,
            info.compute_capability.major, info.compute_capability.minor, info.multiprocessors,
            mode, gpu.mps, refusal);
  gpu.compute_mode = mode == ComputeMode::shared       ? "default"
                     : mode == ComputeMode::prohibited ? "prohibited"
                                                       : "exclusive_process";
  if (!refusal.empty()) gpu.notes.push_back("it cannot be opened: " + refusal);
  // Under MPS that one process is the server.
  if (mode == ComputeMode::exclusive_process && !gpu.mps) {
    gpu.notes.emplace_back(
        "its compute mode admits one process, so it has no spares; `sudo nvidia-smi -c DEFAULT` "
        "changes that");
  }
  if (gpu.mps)
    gpu.notes.emplace_back(
        "under MPS a fault reaches all clients of this GPU, the spares included");
  return gpu;
}

InspectedDevice inspect_cpu() {
  InspectedDevice cpu{.info = cpu_platform().devices().front()};
  if (resources().is_memory_limited())
    cpu.notes.push_back(
        text("a cgroup limits its memory to {}", byte_count(cpu.info.total_memory)));
  if (const auto quota = resources().quota())
    cpu.notes.push_back(
        text("a cgroup limits its time to that of {} core{}", *quota, *quota == 1 ? "" : "s"));
  return cpu;
}

// Each step leaves out what an earlier one has shown to be lost, and passes on that reason.
class Inspection {
 public:
  explicit Inspection(std::chrono::milliseconds timeout) : inspector_(timeout) {}

  Machine run() && {
    if (inspect_worker()) inspect_libraries_and_gpus();
    machine_.devices.push_back(inspect_cpu());
    compiler_ = inspect_cpu_compiler(inspector_.timeout());
    machine_.components.push_back(compiler_);
    machine_.manifest =
        manifest_of([&](Backend backend, Library library) { return state_of(backend, library); });
    return std::move(machine_);
  }

 private:
  bool inspect_worker() {
    Component worker{.name = "worker", .path = worker_executable()};
    try {
      worker.version = inspector_.ask({Topic::version}).at(0);
    } catch (const Error& error) {
      worker.status = Component::Status::broken;
      worker.problem = text("Outlive's worker does not run: {}", error.what());
      worker.cure =
          environment("OUTLIVE_WORKER").empty() ? "install Outlive again" : "unset OUTLIVE_WORKER";
      lost_worker_ = worker.problem;
    }
    machine_.components.push_back(worker);
    return lost_worker_.empty();
  }

  void inspect_libraries_and_gpus() {
    const std::vector<NeededLibrary> needed = needed_libraries();
    for (std::size_t i = 0; i < needed.size(); ++i) {
      if (needed[i].kind == NeededLibrary::Kind::toolkit && !cuda_platform().is_compiled())
        continue;
      Component& found = machine_.components.emplace_back(Component{.name = needed[i].name});
      try {
        Answer answer = inspector_.ask({Topic::library, static_cast<std::uint8_t>(i)});
        take_from(answer, found.status, found.version, found.path, found.problem, found.cure);
      } catch (const Error& error) {
        found.status = Component::Status::broken;
        found.problem = text("the process that loaded {} {}", found.name, error.what());
        found.cure = needed[i].cure;
        if (needed[i].kind == NeededLibrary::Kind::driver) lost_driver_ = found.problem;
      }
    }
    if (!lost_driver_.empty()) return;
    try {
      for (Answer answer = inspector_.ask({Topic::gpus}); !answer.empty();)
        machine_.devices.push_back(take_gpu(answer));
    } catch (const Error& error) {
      lost_driver_ = text(
          "the process that started the NVIDIA driver {}; see what `nvidia-smi` and `sudo dmesg | "
          "grep NVRM` say",
          error.what());
    }
  }

  LibraryState state_of(Backend backend, Library library) try {
    if (!lost_worker_.empty()) return {LibraryStatus::failed_to_start, lost_worker_};
    if (backend == Backend::cuda && !lost_driver_.empty())
      return {LibraryStatus::platform_unsupported, lost_driver_};
    if (backend == Backend::cpu && library == Library::jit) {
      if (compiler_.problem.empty()) return {};
      return {LibraryStatus::failed_to_start, compiler_.problem};
    }
    Answer answer = inspector_.ask({Topic::state, static_cast<std::uint8_t>(library), backend});
    LibraryState state;
    take_from(answer, state.status, state.reason);
    return state;
  } catch (const Error& error) {
    return {LibraryStatus::failed_to_start,
            text("the process that loaded the libraries of {} {}", library, error.what())};
  }

  Inspector inspector_;
  Machine machine_;
  Component compiler_;
  std::string lost_worker_;
  std::string lost_driver_;
};

}  // namespace

int inspector_main() {
  const StandardArithmetic standard;
  answer_questions(answer_in_inspector);
  return 0;
}

}  // namespace detail

std::string_view to_string(Component::Status status) {
  return status == Component::Status::ready     ? "ready"
         : status == Component::Status::missing ? "missing"
                                                : "broken";
}

Machine inspect_machine(std::chrono::milliseconds timeout) {
  if (timeout.count() < 1)
    detail::refuse("inspect_machine: the timeout must be at least 1 ms, not {}", timeout.count());
  return detail::Inspection(timeout).run();
}

}  // namespace outlive
