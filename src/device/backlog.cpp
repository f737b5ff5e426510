#include "device/backlog.hpp"

#include <algorithm>
#include <iterator>

namespace outlive::detail {
namespace {

bool is_mapped(const Program& program, std::uint64_t version) {
  return std::ranges::all_of(
             program.operands(),
             [&](const Operand& operand) { return operand.allocation().version <= version; }) &&
         std::ranges::all_of(program.kernels(),
                             [&](const KernelUse& use) { return use.kernel->version <= version; });
}

// Other ranks would take whatever a failed job has left, so a collective's inputs are judged before
// it is sent. Its World's token, which has `on_failure`, holds no data.
bool would_send_unjudged(const Program& program) {
  if ((program.libraries() & only(Library::collective)) == 0) return false;
  OwnResults own(program.operands());
  return any_on_device(program, [&](const Operand& operand, const Block& block) {
    return block.writes_in_flight > 0 && !block.on_failure && reads(operand.access) &&
           own.takes_from_outside(operand, operand.hull);
  });
}

}  // namespace

const Work* Backlog::first() const {
  const auto found =
      std::ranges::find_if(jobs_, [](const WorkPointer& work) { return !work->failure; });
  return found != jobs_.end() ? found->get() : nullptr;
}

void Backlog::fail_each(const std::function<std::optional<Error>(const Work&)>& refuses,
                        Outcomes& outcomes) {
  for (const WorkPointer& work : jobs_) {
    if (work->failure) continue;
    if (const auto error = refuses(*work)) outcomes.fail(*work, Failure(*error));
  }
  rescan();
}

void Backlog::put_back(std::vector<WorkPointer> jobs) {
  jobs_.insert(jobs_.begin(), std::move_iterator(jobs.begin()), std::move_iterator(jobs.end()));
  rescan();
}

std::deque<WorkPointer> Backlog::take_all() {
  rescan();
  return std::exchange(jobs_, {});
}

void Backlog::rescan() {
  held_ = 0;
  ++scan_;
}

void Backlog::drain(Flight* flight, const Readiness& worker, Outcomes& outcomes) {
  while (held_ < jobs_.size() && (flight == nullptr || !flight->reserved())) {
    const auto place = jobs_.begin() + static_cast<std::ptrdiff_t>(held_);
    Work& work = **place;
    // Its deadline has passed, or it was cancelled.
    if (!work.failure && work.done->ready()) work.failure.emplace(work.done->error().value());

    const bool to_send = !work.failure && flight != nullptr;
    const bool alone = to_send && work.runs_alone();
    if (to_send && blocks_queue(work, *flight)) return;
    if (!can_go(work, to_send ? &worker : nullptr, outcomes)) {
      if (alone) return;
      hold(work);
      continue;
    }
    if (work.failure) {
      validity_.damage_outputs(work.program, work.failure->for_readers);
      outcomes.ended.push_back(std::move(*place));
    } else if (to_send) {
      flight->send(std::move(*place));
    }
    jobs_.erase(place);
  }
}

// Whether the job has to wait for the worker's jobs to end, with all others behind it.
bool Backlog::blocks_queue(const Work& work, const Flight& flight) const {
  return (work.runs_alone() && (held_ > 0 || flight.size() > 0)) || !flight.has_room(work);
}

// Passes over the job, and so over the later ones that share its buffers.
void Backlog::hold(const Work& work) {
  for_each_on_device(work.program, [&](const Operand& operand, Block& block) {
    (writes(operand.access) ? block.write_held_in : block.read_held_in) = scan_;
  });
  ++held_;
}

bool Backlog::can_go(Work& work, const Readiness* worker, Outcomes& outcomes) {
  const auto behind_held_job = [&](const Operand& operand, const Block& block) {
    return block.write_held_in == scan_ || (writes(operand.access) && block.read_held_in == scan_);
  };
  if (held_ > 0 && any_on_device(work.program, behind_held_job)) return false;
  if (worker != nullptr && has_inputs(work, *worker, outcomes)) return true;
  // A failed job marks its outputs here and now, so earlier work must be done with them.
  return work.failure &&
         !any_on_device(work.program, [](const Operand& operand, const Block& block) {
           return writes(operand.access) && block.operands_in_flight > 0;
         });
}

// Whether the job's inputs are ready. If they never can be, this fails the job.
bool Backlog::has_inputs(Work& work, const Readiness& worker, Outcomes& outcomes) {
  const auto fail = [&](Failure failure) {
    outcomes.fail(work, std::move(failure));
    return false;
  };
  if (work.gate) {
    if (!work.gate->ready()) return false;
    if (const auto& error = work.gate->error()) return fail(Failure(*error));
  }
  for (std::size_t i = 0; i < library_count; ++i) {
    const auto library = static_cast<Library>(i);
    if ((work.program.libraries() & only(library)) == 0) continue;
    const auto& state = worker.libraries[i];
    if (!state) return false;
    if (state->status != LibraryStatus::ready) return fail(Failure(unavailable(library, *state)));
  }
  if (!is_mapped(work.program, worker.version) || would_send_unjudged(work.program)) return false;
  if (auto bad = validity_.check(work.program)) {
    // A write in flight may be about to make it good.
    return bad->block->writes_in_flight > 0 ? false : fail(std::move(bad->failure));
  }
  return true;
}

}  // namespace outlive::detail
