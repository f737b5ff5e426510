#pragma once

// An input is records without their checksums, each after a divider and a letter for its kind. Jobs
// get as far as the ring, where no worker reads them.

#include "device/settings.hpp"
#include "fuzz/harness.hpp"
#include "service/replay.hpp"

namespace outlive::detail::journal {

inline constexpr std::string_view divider = "\n--";
inline constexpr std::array kinds{Opening::kind, Kernel::kind,    Memory::kind, Commands::kind,
                                  Data::kind,    Submitted::kind, Ended::kind,  Forget::kind};

inline std::optional<JournalRecord> take_record(std::string_view& rest) {
  const std::size_t start = rest.find(divider);
  if (start == std::string_view::npos || start + divider.size() == rest.size()) return {};
  const std::string_view kind = kinds[rest[start + divider.size()] & 7];
  rest.remove_prefix(start + divider.size() + 1);
  const std::string_view body = rest.substr(0, rest.find(divider));
  return with_checksum(kind, {body.begin(), body.end()});
}

// It is never started, so it has memory but no worker.
inline const std::shared_ptr<Runtime>& runtime() {
  const auto make = [] {
    const DeviceInfo cpu = find_device("cpu");
    return std::make_shared<Runtime>(
        cpu, complete({.pinned_limit = 64 << 20, .managed_limit = 1 << 30}, cpu));
  };
  static const auto& made = *new std::shared_ptr<Runtime>(make());
  return made;
}

inline Future<jit::Kernel> pretend_to_compile(const jit::Source& source) {
  jit::Kernel kernel;
  Internals::compiled(kernel) =
      std::make_shared<CompiledKernel>(CompiledKernel{{runtime(), 1}, source.name, {}, {}});
  const Promise<jit::Kernel> promise(runtime());
  promise.succeed(kernel);
  return promise.future();
}

// All that the caller's side does with a job. The worker is lost over each third one.
class Pretence {
 public:
  Pretence() {
    readiness_.libraries.fill(LibraryState());
    scheduler_.attach(channel_, {}, readiness_);
  }

  Result<void> run(WorkPointer& work, const SubmitOptions& options) {
    work->options = options;
    work->done = std::make_shared<State<void>>(runtime());
    work->title();
    scheduler_.admit(work);
    if (++jobs_ % 3 == 0) {
      scheduler_.detach({{ErrorKind::fault, "a pretended fault"}});
      scheduler_.attach(channel_, {}, readiness_);
    }
    for (Ticket ticket = done_; scheduler_.unfinished() > 0;) {
      fuzz::require(++ticket <= 2 * jobs_, "each job ends");
      channel_->progress().marked[0].store(done_ = ticket);
      scheduler_.collect();
    }
    Outcomes outcomes;
    scheduler_.take_outcomes(outcomes);
    if (const auto& failure = outcomes.ended.at(0)->failure) return Result<void>(failure->error);
    return Result<void>(Nothing());
  }

 private:
  Doorbell doorbell_;
  std::shared_ptr<const Channel> channel_ = std::make_shared<Channel>(Boot());
  Scheduler scheduler_{channel_->boot().lanes, 1, doorbell_};
  Readiness readiness_{.version = UINT64_MAX};
  Ticket jobs_ = 0;
  Ticket done_ = 0;
};

inline void fuzz_journal(std::string_view input) try {
  Pretence pretence;
  replay_on([&] { return take_record(input); },
            [&](const Opening& /*opening*/) {
              return Stage{*runtime(), pretend_to_compile,
                           std::bind_front(&Pretence::run, &pretence)};
            });
} catch (const Error& error) {
  fuzz::require(error.kind() == ErrorKind::invalid_data || error.kind() == ErrorKind::unsupported ||
                    error.kind() == ErrorKind::out_of_memory,
                "damage is invalid_data", error.what());
}

}  // namespace outlive::detail::journal
