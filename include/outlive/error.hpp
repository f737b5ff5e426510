#pragma once

/// \file
/// Every failure in Outlive is an Error of some kind.

#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

#include <outlive/detail/api.hpp>

namespace outlive {

/// Tells the kinds of failure apart.
enum class ErrorKind : std::uint8_t {
  invalid_argument,   ///< The caller's mistake.
  unsupported,        ///< A valid request that this backend does not serve.
  unavailable,        ///< A driver, device or library is missing, or did not start.
  out_of_memory,      ///< Device or pinned memory ran out.
  compile_error,      ///< The message holds the compiler's log.
  library_error,      ///< A library or the driver refused a command. The device is unharmed.
  numerical,          ///< A matrix is singular or not positive definite, or an iteration failed.
  invalid_data,       ///< What an operand holds is not allowed, such as an index out of range.
  fault,              ///< This job's kernel faulted.
  timeout,            ///< This job passed its run limit.
  deadline_exceeded,  ///< The job had not finished by its deadline.
  cancelled,          ///< The future was cancelled, or its job was never submitted.
  device_lost,        ///< The worker was lost, and this job could not be run again.
  stale_buffer,       ///< An input has not been overwritten since a worker was lost.
  device_failed,      ///< The device refuses work, during a cool-down or for good.
  closed,             ///< The device was closed.
  would_deadlock,     ///< A wait on a completion thread.
  overloaded,         ///< A queue was full, so the request was refused.
  aborted,            ///< The epoch of this collective ended.
  exception,          ///< A continuation or a task threw something other than an Error.
};

/// Returns the name of the enumerator.
OUTLIVE_API std::string_view to_string(ErrorKind kind);

/// An Error describes a failure. A caller's mistake is thrown at the call, and whatever happens
/// later arrives through a future. It is immutable, and cheap to copy.
class OUTLIVE_API Error : public std::runtime_error {
 public:
  /// Makes an error of this kind.
  Error(ErrorKind kind, const std::string& message, bool may_have_run = false);

  /// Returns the exception that is being handled, as an Error.
  static Error current();

  /// Returns what kind of failure it is.
  ErrorKind kind() const noexcept { return kind_; }

  /// Returns false if the job certainly never started, so that repeating it repeats no effect.
  bool may_have_run() const noexcept { return may_have_run_; }

  /// Throws this error or, for `ErrorKind::exception`, the exception that it stands for.
  [[noreturn]] void rethrow() const;

 private:
  ErrorKind kind_;
  bool may_have_run_;
  std::exception_ptr original_;
};

}  // namespace outlive
