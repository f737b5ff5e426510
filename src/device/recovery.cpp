#include "device/recovery.hpp"

#include <algorithm>
#include <unordered_map>

#include "command/signature.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

constexpr int max_attempts = 3;

bool holds_kernel(const Work& work) { return !work.program.kernels().empty(); }

bool is_untrusted(const Work& work) { return !work.program.trusted(); }

bool runs_code(const Work& work) {
  return (work.program.libraries() & ~only(Library::memory)) != 0;
}

// The job that is known to have caused a fault, without running anything again.
const Work* find_culprit(const std::vector<WorkPointer>& jobs, Ticket issued) {
  std::vector<const Work*> suspects;
  for (const WorkPointer& work : jobs) {
    if (work->route.use.ticket <= issued && !work->had_finished) suspects.push_back(work.get());
  }
  // Memory commands are checked in full, so they are suspects only where nothing else ran.
  if (suspects.size() > 1) {
    std::erase_if(suspects, [](const Work* work) { return !runs_code(*work); });
  }
  if (suspects.size() == 1) return suspects.front();
  // The one job with untrusted code, or else with any kernel, fails either way if it cannot be
  // tried again.
  const bool any_untrusted =
      std::ranges::any_of(suspects, [](const Work* work) { return is_untrusted(*work); });
  std::erase_if(suspects, [&](const Work* work) {
    return any_untrusted ? !is_untrusted(*work) : !holds_kernel(*work);
  });
  return suspects.size() == 1 && !replayability(suspects.front()->program) ? suspects.front()
                                                                           : nullptr;
}

// MPS tells all its clients of a fault, and does not say whose it was. So a job is blamed only once
// it has met two, the second while it ran alone and no other Device was busy.
const Work* find_culprit_under_mps(const std::vector<WorkPointer>& jobs, const Loss& loss,
                                   Ticket issued) {
  const Work* culprit = nullptr;
  for (const WorkPointer& work : jobs) {
    if (work->route.use.ticket > issued || work->had_finished || !runs_code(*work)) continue;
    if (++work->shared_faults > 1 && loss.source != Loss::Source::anybody) culprit = work.get();
  }
  return culprit;
}

Error blame(const Work& work, const Loss& loss) {
  std::string kernels;
  for (const KernelUse& use : work.program.kernels()) {
    const std::string name = text(" {}", static_cast<const CompiledKernel&>(*use.kernel).name);
    if (kernels.size() < 200 && (kernels + ' ').find(name + ' ') == std::string::npos)
      kernels += name;
  }
  std::string message = loss.cause.what();
  if (!kernels.empty()) {
    message +=
        text(" (this job {}{})", work.program.has_remote_call() ? "calls" : "launches", kernels);
  }
  if (!loss.stack.empty()) message += "\n\n" + loss.stack;
  return {loss.cause.kind(), message, /*may_have_run=*/true};
}

// Why the job cannot run again, or nothing.
std::string obstacle(const Work& work) {
  if (work.attempts >= max_attempts) return text("it has been attempted {} times", work.attempts);
  const Replayability replayable = replayability(work.program);
  return replayable ? "" : "it is not replayable: " + replayable.why_not;
}

// Each that is `wanted`, unless it would pass a job that shares written memory with it.
void put_first(std::vector<WorkPointer>& jobs, const auto& wanted) {
  std::unordered_map<const Block*, bool> passed;  // To whether it is written.
  std::vector<WorkPointer> first;
  std::vector<WorkPointer> rest;
  for (WorkPointer& work : jobs) {
    const bool free =
        !any_on_device(work->program, [&](const Operand& operand, const Block& block) {
          const auto found = passed.find(&block);
          return found != passed.end() && (found->second || writes(operand.access));
        });
    if (free && wanted(*work)) {
      first.push_back(std::move(work));
      continue;
    }
    for_each_on_device(work->program, [&](const Operand& operand, const Block& block) {
      passed[&block] |= writes(operand.access);
    });
    rest.push_back(std::move(work));
  }
  jobs = std::move(first);
  std::ranges::move(rest, std::back_inserter(jobs));
}

}  // namespace

void triage(std::vector<WorkPointer>& jobs, const Loss& loss, Ticket issued,
            const std::shared_ptr<const Error>& stale, Outcomes& outcomes) {
  const Work* culprit = loss.cause.kind() != ErrorKind::fault ? nullptr
                        : loss.source == Loss::Source::own
                            ? find_culprit(jobs, issued)
                            : find_culprit_under_mps(jobs, loss, issued);
  const auto is_blamed = [&](const Work& work) {
    return &work == culprit || work.route.use.ticket == loss.overdue;
  };
  for (const WorkPointer& work : jobs) {
    if (loss.stopped && work->route.use.ticket > issued) --work->attempts;
    if (is_blamed(*work)) {
      outcomes.fail(*work, {blame(*work, loss), stale});
    } else if (const std::string why = obstacle(*work); !why.empty()) {
      const bool may_have_run = work->attempts > 0;
      const Error lost(ErrorKind::device_lost,
                       text("the worker was lost ({}); this job {}, and {}", loss.cause.what(),
                            work->had_finished ? "ran beside a kernel that did not end well"
                            : may_have_run     ? "may have run"
                                               : "had not started",
                            why),
                       may_have_run);
      outcomes.fail(*work, {lost, stale});
    }
  }
  // A likely culprit goes first, so that the others' results are not lost to a second fault.
  for (const auto likely : {holds_kernel, is_untrusted}) {
    put_first(jobs, [&](const Work& work) {
      return likely(work) && !work.had_finished && !work.failure;
    });
  }
  // A known one ends before the next worker runs anything, or a replay would fault too late and
  // find stale what that worker wrote.
  put_first(jobs, is_blamed);
}

}  // namespace outlive::detail
