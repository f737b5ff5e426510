#pragma once

/// \file
/// A Future gives the outcome of work that has been submitted.

#include <chrono>
#include <concepts>
#include <coroutine>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <outlive/detail/continuation.hpp>
#include <outlive/result.hpp>

namespace outlive {

/// Runs a continuation somewhere of the caller's choosing, such as a thread pool or an event loop.
/// It is called on the completion thread, and should only hand the function on.
using Executor = std::function<void(std::function<void()>)>;

/// A Future is the outcome of asynchronous work. It resolves exactly once. Copies share that
/// outcome, and any thread may use its own copy. Dropping a future neither waits for the work nor
/// stops it.
///
/// Waiting for an unresolved future inside a continuation throws `would_deadlock`.
template <class T>
class Future {
 public:
  using value_type = T;

  /// Makes an empty handle. Every use but assignment and `valid` throws.
  Future() = default;

  /// Shares the outcome of another.
  Future(const Future& other) noexcept : Future(other.state_) {}

  /// Takes over the contents of another.
  Future(Future&& other) noexcept = default;

  /// Lets go of its own outcome, and shares that of another.
  Future& operator=(Future other) noexcept {
    state_.swap(other.state_);
    return *this;
  }

  /// Neither waits for the work nor stops it.
  ~Future() {
    if (state_) state_->handles.fetch_sub(1, std::memory_order_release);
  }

  /// Tells whether it refers to anything.
  bool valid() const noexcept { return state_ != nullptr; }

  /// Tells whether it has resolved, without waiting.
  bool ready() const { return state().ready(); }

  /// Waits until it has resolved.
  void wait() const { state().wait_until(detail::Clock::time_point::max()); }

  /// Waits for up to `limit`, and tells whether it resolved. The work goes on either way.
  bool wait_for(std::chrono::duration<double> limit) const { return state().wait_for(limit); }

  /// Waits, then returns the value or throws the error.
  decltype(auto) get() const& {
    if (const auto& error = outcome()) error->rethrow();
    if constexpr (!std::is_void_v<T>) return *std::as_const(state_->value);
  }

  /// Waits, and then moves the value out if no copy shares it, or throws the error.
  T get() && {
    if (const auto& error = outcome()) error->rethrow();
    if constexpr (!std::is_void_v<T>) return take();
  }

  /// Waits, then returns the value or the error.
  Result<T> result() const& { return Future(*this).result(); }

  /// Waits, and then returns the error, or the value, which it moves if no copy shares it.
  Result<T> result() && {
    if (const auto& error = outcome()) return Result<T>(*error);
    return Result<T>(take());
  }

  /// Resolves this future with `cancelled`, unless it has resolved; returns whether it did. On the
  /// future of a submit, this also withdraws the job if it has not been sent to the worker.
  bool cancel() const { return state().cancel(); }

  /// Calls `function` on the device's completion thread, or through `executor`. A function that
  /// takes the value is skipped after an error, which passes on; one that takes a `Result<T>` sees
  /// both. Returns a future of what it returns or throws, unwrapped if that is a future.
  template <class Function>
  auto then(Function function, Executor executor = {}) const&;

  /// Does the same, and gives up this handle.
  template <class Function>
  auto then(Function function, Executor executor = {}) &&;

  /// Suspends a coroutine until it resolves. The coroutine resumes on the device's completion
  /// thread.
  auto operator co_await() const& { return Awaiter{*this}; }

  /// Does the same, and gives up this handle.
  auto operator co_await() && { return Awaiter{std::move(*this)}; }

 private:
  template <class>
  friend class detail::Promise;
  template <class>
  friend class Future;
  friend struct detail::Internals;

  struct Awaiter;

  explicit Future(std::shared_ptr<detail::State<T>> state) noexcept : state_(std::move(state)) {
    if (state_) state_->handles.fetch_add(1, std::memory_order_relaxed);
  }

  detail::State<T>& state() const {
    if (!state_) throw Error(ErrorKind::invalid_argument, "this Future is empty or moved from");
    return *state_;
  }

  const std::optional<Error>& outcome() const {
    wait();
    return state_->error();
  }

  detail::Stored<T> take() {
    const Future self = std::move(*this);
    if constexpr (std::copy_constructible<detail::Stored<T>>) {
      if (self.state_->handles.load(std::memory_order_acquire) > 1) return *self.state_->value;
    }
    return std::move(*self.state_->value);
  }

  std::shared_ptr<detail::State<T>> state_;
};

/// \cond

template <class T>
struct Future<T>::Awaiter {
  Future future;

  bool await_ready() const { return future.ready(); }
  void await_suspend(std::coroutine_handle<> coroutine) const {
    // The coroutine may resume, and destroy this awaiter, before continue_with returns.
    const auto state = future.state_;
    state->continue_with([coroutine] { coroutine.resume(); });
  }
  T await_resume() { return std::move(future).get(); }
};

template <class T>
template <class Function>
auto Future<T>::then(Function function, Executor executor) const& {
  return Future(*this).then(std::move(function), std::move(executor));
}

template <class T>
template <class Function>
auto Future<T>::then(Function function, Executor executor) && {
  using Step = detail::Continuation<T, Function>;
  detail::Promise<typename Step::Value> promise(state().driver());
  auto next = promise.future();
  const auto source = state_;
  auto step =
      std::make_shared<Step>(Step{std::move(*this), std::move(function), std::move(promise)});
  source->continue_with([step = std::move(step), executor = std::move(executor)] {
    if (!executor) return Step::run(step);
    try {
      executor([step] { Step::run(step); });
    } catch (...) {
      step->promise.fail(Error::current());
    }
  });
  return next;
}

/// \endcond

}  // namespace outlive
