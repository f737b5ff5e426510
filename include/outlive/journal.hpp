#pragma once

/// \file
/// A journal records all that a device is asked to do, so that it can be run again.
///
/// A submit copies the job's commands, and a thread of the journal's own does the rest. Submits
/// wait once that is 16,384 records behind. If the sink fails, the recording ends, the log and
/// `Device::flush_journal` say so, and jobs go on. What the host writes into managed memory is not
/// recorded.
///
/// For another store than SQLite, derive from `JournalSink`, and give `replay` a function that
/// returns its records in order.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/error.hpp>

namespace outlive {

/// This is one record of a journal.
struct JournalRecord {
  std::string kind{};
  std::vector<std::byte> body{};  ///< It ends in its own checksum.
};

/// Takes a device's records in order, on a thread of the journal's own, where it may not use that
/// device. If it falls far behind, submits wait for it; if it throws, the recording ends. The
/// device shares it until it closes.
class OUTLIVE_API JournalSink {
 public:
  /// Lets a sink be destroyed through this base class.
  virtual ~JournalSink() = default;

  /// Stores the next record.
  virtual void write(const JournalRecord& record) = 0;

  /// This is called whenever the journal has caught up, and at intervals while it has not.
  virtual void flush() {}
};

/// Gives the records in the same order, and then nothing.
using JournalSource = std::function<std::optional<JournalRecord>()>;

/// Creates a SQLite file for `DeviceOptions::journal`. One that exists is refused.
OUTLIVE_API std::shared_ptr<JournalSink> create_journal(const std::string& path);

/// Opens such a file for `replay`. After SIGKILL or a crash of the machine, it opens up to its last
/// whole transaction. Keep a `-journal` file that lies beside it.
OUTLIVE_API JournalSource open_journal(const std::string& path);

/// Says how a replay went.
struct ReplayReport {
  /// Describes how one job ended.
  struct Finding {
    std::int64_t job = 0;  ///< In the order of submission, from 1.
    std::string title{};   ///< Its label, or else its commands.
    std::string detail{};
  };

  std::string recorded_on{};
  std::string device{};
  std::int64_t jobs = 0;        ///< That ran again.
  std::int64_t skipped = 0;     ///< That had failed through no fault of their own.
  std::int64_t unfinished = 0;  ///< Of those that ran, the ones whose end was not recorded.

  /// Failures that happened again, and those of unfinished jobs.
  std::vector<Finding> failures{};

  /// The first job that ended otherwise, or downloaded other bits. The replay stops there.
  std::optional<Finding> difference{};
};

/// Runs a journal's jobs one at a time on a new device, by default of the recorded name. It
/// compiles and runs the kernels in the journal, so replay only one that you trust.
///
/// Jobs run in the order in which they ended, and then those that never ended. One that succeeded
/// must download the same bits. One that faulted, passed its run limit, or failed by its data or a
/// library must fail in the same way. One that failed by a deadline, a cancel, a neighbour or a
/// killed worker is skipped.
///
/// A job that holds a collective, a function of the recording process or memory from
/// `Device::receive` ends the replay as `unsupported`, and its uploads are not recorded. A plan's
/// kernels are those of one backend. A fault that took two jobs at once may not come back.
OUTLIVE_API ReplayReport replay(const JournalSource& source, std::string_view device = {});

}  // namespace outlive
