#pragma once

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

struct JournalRecord {
  std::string kind{};
  std::vector<std::byte> body{};  ///< It ends in its own checksum.
};

/// Takes a device's records in order, on a thread of the journal's own, where it may not use that
/// device. If it falls far behind, submits wait for it; if it throws, the recording ends. The
/// device shares it until it closes.
class OUTLIVE_API JournalSink {
 public:
  virtual ~JournalSink() = default;

  virtual void write(const JournalRecord& record) = 0;

  /// Comes whenever the journal has caught up, and at intervals while it has not.
  virtual void flush() {}
};

/// Gives the records in the same order, and then nothing.
using JournalSource = std::function<std::optional<JournalRecord>()>;

/// A new SQLite file. One that exists is refused.
OUTLIVE_API std::shared_ptr<JournalSink> create_journal(const std::string& path);
OUTLIVE_API JournalSource open_journal(const std::string& path);

struct ReplayReport {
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
OUTLIVE_API ReplayReport replay(const JournalSource& source, std::string_view device = {});

}  // namespace outlive
