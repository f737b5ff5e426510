#include "worker/issuer.hpp"

#include <algorithm>

#include "backend/stream_busy.hpp"
#include "command/memory.hpp"

namespace outlive::detail {
namespace {

// A remote call stays on the dispatcher's thread, where it holds up nothing, since it runs alone.
bool may_leave(const Issue& job) { return !job.header.remote; }

}  // namespace

Issuer::Issuer(Engine& engine, const Channel& channel, Libraries& libraries, Slabs& slabs,
               std::span<const std::unique_ptr<Stream>> streams, Completion& completion)
    : engine_(engine),
      channel_(channel),
      libraries_(libraries),
      slabs_(slabs),
      streams_(streams),
      completion_(completion),
      held_slots_(channel.boot().slots),
      helpers_(streams.size()) {
  while (graphs_.size() < streams.size()) graphs_.emplace_back(engine, channel, libraries, slabs);
}

bool Issuer::issue(Issue& job) {
  if (holds_jobs()) {
    // The slot's last job has finished, and its event is about to mean another.
    for (Held& held : held_) {
      if (!held.away && std::erase(held.waits, job.header.slot) > 0) held.job.waits = held.waits;
    }
    if (is_behind(job, lanes_of(job))) {
      hold(job);
      return false;
    }
  }
  begin(job);
  if (advance(job, may_leave(job))) return true;
  send_away(hold(job));
  return false;
}

Issuer::Reception Issuer::offer(const Convoy& convoy, bool may_move) {
  if (slabs_.any_refused()) return Reception::passed;
  const JobHeader& last = convoy.jobs().back();
  const Call call{*streams_[last.lane], {&channel_.status(last.slot), last.ticket}, may_move};
  try {
    if (graphs_[last.lane].run_convoy(convoy.commands(), call)) return Reception::launched;
  } catch (const WouldBlock&) {
    return Reception::due;
  } catch (...) {
    engine_.check_alive();  // If it is, nothing was launched, and the jobs can go one by one.
  }
  return Reception::passed;
}

// Fails the job with the exception that is being handled, unless that is the end of the worker.
void Issuer::fail(Issue& job) {
  try {
    throw;
  } catch (const HardwareError&) {
    throw;
  } catch (...) {
    engine_.check_alive();  // It may have been an earlier job's fault.
    JobReport{&channel_.status(job.header.slot), job.header.ticket}.fail(Error::current());
    job.failed = true;
  }
}

void Issuer::begin(Issue& job) {
  const JobHeader& header = job.header;
  try {
    if (slabs_.any_refused()) slabs_.require(job.commands);
  } catch (const Error&) {
    fail(job);
  }
  for (const Slot slot : job.waits) completion_.wait(job.lane, slot);
  if (header.limited) streams_[job.lane]->mark(channel_.status(header.slot).started, header.ticket);
  if (header.slab_to_fill != 0) slabs_.protect(header.slab_to_fill, Protection::read_write);
  if (header.timed) stamp(job, &JobStatus::start_stamp);
}

void Issuer::stamp(const Issue& job, std::uint64_t JobStatus::* field) {
  const Stamp command{&(channel_.status(job.header.slot).*field)};
  libraries_.issue(Opcode::time, Reader(std::as_bytes(std::span(&command, 1))),
                   {*streams_[job.lane], {}});
}

// Issues `step`, and perhaps more that follow it. Returns how many bytes that was.
std::size_t Issuer::issue_first(Issue& job, const Step& step, const Call& call) {
  GraphRunner& graphs = graphs_[job.lane];
  // Under `per_actor` the next command may belong on another lane.
  if (job.plain_bytes == 0 && job.header.slab_to_fill == 0 &&
      channel_.boot().lanes.policy != StreamPolicy::per_actor) {
    const auto [bytes, launched] = graphs.run_if_repeated(job.commands, call);
    if (launched) return bytes;
    job.plain_bytes = bytes;
  }
  is_compound(step.opcode) ? graphs.run(step, call)
                           : libraries_.issue(step.opcode, step.fields(), call);
  job.plain_bytes -= std::min(job.plain_bytes, step.bytes.size());
  return step.bytes.size();
}

// Returns false at a command that would block.
bool Issuer::advance(Issue& job, bool may_move) {
  if (job.to_capture != nullptr) {
    if (may_move) return false;
    offer(*job.to_capture, may_move);
  }
  const JobReport report{&channel_.status(job.header.slot), job.header.ticket};
  while (!job.commands.empty()) {
    const Step step = Step::first_of(job.commands);
    // A failed job still changes lanes, since the caller expects it to end on its last.
    const std::size_t next = channel_.boot().lanes.route(job.lane, row(step.opcode).library);
    if (next != job.lane) {
      streams_[job.lane]->record(job.header.slot);
      streams_[next]->wait(job.header.slot);
      job.lane = next;
    }
    std::size_t issued = step.bytes.size();
    try {
      const Call call{*streams_[job.lane], report, may_move, job.header.limited};
      if (!job.failed) issued = issue_first(job, step, call);
    } catch (const WouldBlock&) {
      return false;
    } catch (const StreamBusy&) {
      streams_[job.lane]->synchronize();
      continue;
    } catch (...) {
      fail(job);
    }
    job.commands = job.commands.subspan(issued);
  }
  if (job.header.timed) stamp(job, &JobStatus::end_stamp);
  if (job.header.slab_to_fill != 0) {
    streams_[job.lane]->synchronize();
    slabs_.protect(job.header.slab_to_fill, Protection::read);
  }
  return true;
}

Issuer::LaneSet Issuer::lanes_of(const Issue& job) const {
  LaneSet lanes = LaneSet{1} << job.lane;
  for_each_command(job.commands, [&](Opcode opcode, const Reader& /*fields*/) {
    lanes |= LaneSet{1} << channel_.boot().lanes.route(job.lane, row(opcode).library);
  });
  return lanes;
}

bool Issuer::is_behind(const Issue& job, LaneSet lanes) const {
  return (lanes & held_lanes_) != 0 ||
         std::ranges::any_of(job.waits, [&](Slot slot) { return held_slots_[slot]; });
}

// The caller reuses the ring up to any job that has finished, and later jobs now can.
Issuer::Held& Issuer::hold(const Issue& job) {
  completion_.flush();
  Held& held = held_.emplace_back(job);
  held.lanes = lanes_of(job);
  held_lanes_ |= held.lanes;
  held_slots_[job.header.slot] = true;
  return held;
}

void Issuer::send_away(Held& held) {
  held.away = true;
  auto& helper = helpers_[held.job.lane];
  if (!helper) helper = std::make_unique<Actor>("outlive-lane", 1);
  helper->post([this, &held] {
    try {
      engine_.enter_thread();
      advance(held.job, /*may_move=*/false);
    } catch (...) {
      held.fatal = std::current_exception();
    }
    held.back = true;
    returned_ = true;
    channel_.wake();
  });
}

void Issuer::add_held(LaneTickets& unfinished) const {
  for (const Held& held : held_) {
    for (std::size_t lane = 0; lane < streams_.size(); ++lane) {
      if ((held.lanes >> lane & 1) != 0 && unfinished[lane] == 0)
        unfinished[lane] = held.job.header.ticket;
    }
  }
}

void Issuer::resume() {
  returned_ = false;
  held_lanes_ = 0;
  for (auto each = held_.begin(); each != held_.end();) {
    if (!is_issued(*each)) {
      held_lanes_ |= each++->lanes;
      continue;
    }
    held_slots_[each->job.header.slot] = false;
    completion_.issued(each->job.lane, each->job.header, Sequel::none);
    each = held_.erase(each);
  }
}

// Issues what it can of the job, given those before it that are still held.
bool Issuer::is_issued(Held& held) {
  if (held.away) {
    if (!held.back) return false;
    if (held.fatal) std::rethrow_exception(held.fatal);
    return true;
  }
  if (is_behind(held.job, held.lanes)) return false;
  begin(held.job);
  if (advance(held.job, may_leave(held.job))) return true;
  send_away(held);
  return false;
}

}  // namespace outlive::detail
