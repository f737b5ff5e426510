// Jobs run in the order in which they ended. That is an order of each buffer's work too, and it
// puts a fault after all that had finished beside it.

#include "service/replay.hpp"

#include <outlive/device.hpp>
#include <outlive/host_tensor.hpp>

#include "core/format.hpp"
#include "service/restore.hpp"

namespace outlive {
namespace detail::journal {
namespace {

// Other failures came from timing, or from a neighbour.
bool is_own_doing(const Ended& result) {
  constexpr std::array kinds{ErrorKind::fault,       ErrorKind::timeout,
                             ErrorKind::numerical,   ErrorKind::invalid_data,
                             ErrorKind::unsupported, ErrorKind::library_error};
  return result.sent && std::ranges::count(kinds, result.error) > 0;
}

std::string contrast(DType dtype, const Downloaded& then, const Downloaded& now) {
  const auto [old_byte, new_byte] = std::ranges::mismatch(then.start, now.start);
  if (old_byte == then.start.end() || then.start.size() != now.start.size())
    return text("differs past its first {} bytes", old_byte - then.start.begin());
  const std::int64_t index = (old_byte - then.start.begin()) / element_size(dtype);
  const auto element = [&](const Downloaded& of) {
    const auto bytes =
        std::as_bytes(std::span(of.start)).subspan(index * size_of(dtype), size_of(dtype));
    return to_string(Tensor(dtype, {}, {bytes.begin(), bytes.end()}));
  };
  return text("differs at element {}, which was {} and is now {}", index, element(then),
              element(now));
}

// A job that ran had valid inputs. A fault that is replayed after their writer would make them
// stale, though that writer had run again on the next worker. Nothing is in flight, so this needs
// no lock.
void trust_inputs(const Program& program) {
  for_each_on_device(program, [](const Operand& /*operand*/, Block& block) {
    block.damage.clear();
    block.generation.reset();
  });
}

class Replayer {
 public:
  Replayer(const Opening& opening, Stage stage) : stage_(std::move(stage)) {
    report_.recorded_on = text("{} ({})", opening.device, opening.model);
    report_.device = text("{} ({})", runtime_.info().name, runtime_.info().model);
  }

  bool differs() const { return report_.difference.has_value(); }

  void read(const JournalRecord& record) {
    if (record.kind == Submitted::kind) {
      const auto job = decode<Submitted>(record);
      waiting_[job.number] = {job, restorer_.work_for(job)};
    } else if (record.kind == Ended::kind) {
      const auto result = decode<Ended>(record);
      auto job = waiting_.extract(result.number);
      if (!job) raise(ErrorKind::invalid_data, "it is the result of no job");
      result.failed && !is_own_doing(result) ? void(++report_.skipped) : run(job.mapped(), &result);
    } else if (!(restores<Kernel>(record) || restores<Memory>(record) ||
                 restores<Commands>(record) || restores<Data>(record) ||
                 restores<Forget>(record))) {
      raise(ErrorKind::invalid_data, "its kind is unknown");
    }
  }

  ReplayReport finish() && {
    for (auto& [number, job] : waiting_) {
      if (differs()) break;
      ++report_.unfinished;
      run(job, nullptr);
    }
    return std::move(report_);
  }

 private:
  struct Waiting {
    Submitted job;
    WorkPointer work;
  };

  template <class Record>
  bool restores(const JournalRecord& record) {
    if (record.kind == Record::kind) restorer_.add(decode<Record>(record));
    return record.kind == Record::kind;
  }

  void run(Waiting& waiting, const Ended* recorded) {
    const auto finding = [&](std::string detail) {
      return ReplayReport::Finding{waiting.job.number, waiting.job.title, std::move(detail)};
    };
    const std::vector<View> downloads = downloads_of(waiting.work->program);
    if (recorded != nullptr) trust_inputs(waiting.work->program);
    // A job that kept its limit may take longer here.
    SubmitOptions options;
    if (waiting.job.run_limit > 0 && (recorded == nullptr || recorded->failed))
      options.run_limit = std::chrono::nanoseconds(waiting.job.run_limit);
    const Result<void> outcome = stage_.run(waiting.work, options);
    ++report_.jobs;

    const std::string now =
        outcome ? "succeeds"
                : text("fails as {}: {}", outcome.error().kind(), outcome.error().what());
    if (recorded != nullptr &&
        (outcome ? recorded->failed
                 : !recorded->failed || recorded->error != outcome.error().kind())) {
      report_.difference = finding(
          text("it {}; now it {}",
               recorded->failed ? text("failed as {}: {}", recorded->error, recorded->message)
                                : "succeeded",
               now));
    } else if (!outcome) {
      report_.failures.push_back(finding("it " + now));
    } else if (recorded != nullptr) {
      if (auto detail = first_difference(downloads, *recorded))
        report_.difference = finding(*detail);
    }
  }

  std::optional<std::string> first_difference(std::span<const View> downloads,
                                              const Ended& recorded) const {
    if (downloads.size() != recorded.downloads.size())
      raise(ErrorKind::invalid_data, "it has other downloads than its job");
    for (std::size_t i = 0; i < downloads.size(); ++i) {
      const Allocation& memory = *Internals::allocation(downloads[i]);
      const Downloaded now =
          summary_of({runtime_.host_address(memory), static_cast<std::size_t>(memory.size)});
      if (now.checksum != recorded.downloads[i].checksum)
        return text("download {} {}", i + 1,
                    contrast(downloads[i].dtype(), recorded.downloads[i], now));
    }
    return std::nullopt;
  }

  Stage stage_;
  Runtime& runtime_ = stage_.runtime;
  Restorer restorer_{stage_};
  std::map<std::int64_t, Waiting> waiting_;
  ReplayReport report_;
};

Device open_for(const Opening& opening, std::string_view chosen) try {
  return Device::open(chosen.empty() ? opening.device : chosen,
                      {.spares = 1, .managed_limit = opening.managed_limit});
} catch (const Error& error) {
  if (error.kind() != ErrorKind::invalid_argument || !chosen.empty()) throw;
  raise(ErrorKind::invalid_data, "{}", error.what());
}

}  // namespace

ReplayReport replay_on(const JournalSource& source,
                       const std::function<Stage(const Opening&)>& make_stage) {
  std::optional<Replayer> replayer;
  for (std::int64_t position = 1; !replayer || !replayer->differs(); ++position) {
    const std::optional<JournalRecord> record = source();
    if (!record) break;
    try {
      if (replayer) {
        replayer->read(*record);
        continue;
      }
      const Opening opening = decode_opening(*record);
      replayer.emplace(opening, make_stage(opening));
    } catch (const Error& error) {
      if (!replayer && error.kind() != ErrorKind::invalid_data) throw;
      // The arguments came from the journal, so they are no mistake of the caller's.
      raise(error.kind() == ErrorKind::invalid_argument ? ErrorKind::invalid_data : error.kind(),
            "replay: record {} of the journal: {}", position, error.what());
    }
  }
  if (!replayer) raise(ErrorKind::invalid_data, "replay: the journal has no records");
  return std::move(*replayer).finish();
}

}  // namespace detail::journal

ReplayReport replay(const JournalSource& source, std::string_view device) {
  return detail::journal::replay_on(source, [&](const detail::journal::Opening& opening) {
    const Device opened = detail::journal::open_for(opening, device);
    detail::Runtime& runtime = detail::Internals::runtime(opened);
    return detail::journal::Stage{
        .runtime = runtime,
        .compile = [opened](const jit::Source& kernel) { return opened.compile(kernel); },
        .run =
            [&runtime](detail::WorkPointer& work, const SubmitOptions& options) {
              return runtime.submit(work, options).result();
            }};
  });
}

}  // namespace outlive
