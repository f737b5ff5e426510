#pragma once

/// \file
/// A Task lets a C++20 coroutine await futures.

#include <coroutine>
#include <utility>

#include <outlive/future.hpp>

namespace outlive {
namespace detail {

template <class T>
struct TaskReturn {
  Promise<T> promise;
  void return_value(T value) { promise.succeed(std::move(value)); }
};

template <>
struct TaskReturn<void> {
  Promise<void> promise;
  void return_void() const { promise.succeed(); }
};

}  // namespace detail

/// A Task is the return type of a coroutine, and a Future of its result. The coroutine starts at
/// the call and runs to its end even if the Task is dropped, so give it by value whatever may not
/// live that long. After a `co_await` that has to wait, it runs on a device's completion thread.
template <class T = void>
class Task : public Future<T> {
 public:
  /// The compiler uses this to run the coroutine. You need not call its members.
  struct promise_type : detail::TaskReturn<T> {
    Task get_return_object() { return Task(this->promise.future()); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void unhandled_exception() { this->promise.fail(Error::current()); }

    // Not an aggregate, or the coroutine's arguments would initialise it.
    promise_type() {}  // NOLINT(modernize-use-equals-default)
  };

 private:
  explicit Task(Future<T> future) : Future<T>(std::move(future)) {}
};

}  // namespace outlive
