#pragma once

// Behind future.hpp: promises, `then`, and the guard against a bug in g++ 12.

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include <outlive/detail/future_state.hpp>

namespace outlive {
template <class T>
class Future;
}

namespace outlive::detail {

template <class T>
concept AnyFuture = std::derived_from<T, Future<typename T::value_type>>;

// The producer's end. One that is dropped resolves its future, so no future is left hanging.
template <class T>
class Promise {
 public:
  explicit Promise(std::shared_ptr<Driver> driver = nullptr)
      : state_(std::make_shared<State<T>>(std::move(driver))) {}
  Promise(Promise&&) noexcept = default;
  Promise& operator=(Promise&&) = delete;
  ~Promise() {
    if (state_ && !state_->ready()) {
      state_->fail(Error(ErrorKind::cancelled, "the work behind this future was dropped unrun"));
    }
  }

  Future<T> future() const { return Future<T>(state_); }
  const std::shared_ptr<State<T>>& state() const noexcept { return state_; }
  bool succeed(Stored<T> value = {}) const { return state_->succeed(std::move(value)); }
  bool fail(const Error& error) const { return state_->fail(error); }

  // Resolves with what `function` returns or throws.
  template <class Function>
  void run(Function&& function) const {
    try {
      if constexpr (std::is_void_v<T>) {
        std::forward<Function>(function)();
        succeed();
      } else {
        succeed(std::forward<Function>(function)());
      }
    } catch (...) {
      fail(Error::current());
    }
  }

  // Calls `callback` with the resolved `source`, on the thread that resolves it.
  template <class Callback>
  static void observe(Future<T> source, Callback callback) {
    source.state().attend();
    const auto state = source.state_;
    state->on_ready([source = std::move(source), callback = std::move(callback)]() mutable {
      callback(std::move(source));
    });
  }

  static std::shared_ptr<Driver> driver_of(const Future<T>& source) {
    return source.state().driver();
  }

 private:
  std::shared_ptr<State<T>> state_;
};

template <class T, class Function>
auto call_with_outcome(Function& function, Future<T> source) {
  if constexpr (std::is_void_v<T> && std::is_invocable_v<Function&>) {
    std::move(source).get();
    return function();
  } else if constexpr (!std::is_void_v<T> && std::is_invocable_v<Function&, Stored<T>>) {
    return function(std::move(source).get());
  } else {
    return function(std::move(source).result());
  }
}

template <class T>
struct Unwrapped {
  using type = T;
};
template <AnyFuture T>
struct Unwrapped<T> {
  using type = typename T::value_type;
};

template <class T, class Function>
struct Continuation {
  using Returned = decltype(call_with_outcome(std::declval<Function&>(), Future<T>()));
  using Value = typename Unwrapped<Returned>::type;

  Future<T> source;
  Function function;
  Promise<Value> promise;

  static void run(const std::shared_ptr<Continuation>& self) {
    const auto call = [&] { return call_with_outcome(self->function, std::move(self->source)); };
    if constexpr (AnyFuture<Returned>) {
      // Apart from `self`, so that what the function captured dies on this thread.
      const auto outer = std::make_shared<Promise<Value>>(std::move(self->promise));
      try {
        Promise<Value>::observe(call(), [outer](Future<Value> inner) {
          outer->run([&] { return std::move(inner).get(); });
        });
      } catch (...) {
        outer->fail(Error::current());
      }
    } else {
      self->promise.run(call);
    }
  }
};

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13

// g++ 12 destroys the members of an aggregate temporary twice inside a co_await expression. What
// is made from such a temporary therefore cannot be awaited in the same expression. Write
//
//   auto done = gpu.submit(Gemm{...});
//   co_await done;
template <class T>
struct NameMeBeforeCoAwait : Future<T> {
  NameMeBeforeCoAwait(Future<T> future) : Future<T>(std::move(future)) {}

  auto operator co_await() const& { return Future<T>::operator co_await(); }
  void operator co_await() && = delete;

  template <class Function>
  auto then(Function function, std::function<void(std::function<void()>)> executor = {}) const {
    auto next = Future<T>::then(std::move(function), std::move(executor));
    return NameMeBeforeCoAwait<typename decltype(next)::value_type>(std::move(next));
  }
};

template <class T, bool from_temporary>
using FutureFrom = std::conditional_t<from_temporary, NameMeBeforeCoAwait<T>, Future<T>>;

template <class Argument>
inline constexpr bool is_guarded = false;
template <class T>
inline constexpr bool is_guarded<NameMeBeforeCoAwait<T>> = true;

#else

template <class T, bool from_temporary>
using FutureFrom = Future<T>;

template <class Argument>
inline constexpr bool is_guarded = false;

#endif

}  // namespace outlive::detail
