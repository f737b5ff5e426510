#pragma once

/// \file
/// These functions wait for several futures at once.

#include <atomic>
#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <outlive/future.hpp>

namespace outlive {

/// Resolves once all of `futures` have: with their values in order, or with the error of the first
/// in the list that failed.
template <class T>
auto when_all(std::vector<Future<T>> futures) {
  using Values = std::conditional_t<std::is_void_v<T>, void, std::vector<detail::Stored<T>>>;
  struct Gathering {
    std::vector<Future<T>> parts;
    detail::Promise<Values> promise;
    std::atomic<std::size_t> missing;

    Gathering(std::size_t count, std::shared_ptr<detail::Driver> driver)
        : parts(count), promise(std::move(driver)), missing(count + 1) {}

    void arrive() {
      if (missing.fetch_sub(1) != 1) return;
      promise.run([&] {
        if constexpr (std::is_void_v<T>) {
          for (const auto& part : parts) part.get();
        } else {
          Values values;
          values.reserve(parts.size());
          for (auto& part : parts) values.push_back(std::move(part).get());
          return values;
        }
      });
    }
  };

  auto all = std::make_shared<Gathering>(
      futures.size(), futures.empty() ? nullptr : detail::Promise<T>::driver_of(futures.front()));
  for (std::size_t i = 0; i < futures.size(); ++i) {
    detail::Promise<T>::observe(std::move(futures[i]), [all, i](Future<T> part) {
      all->parts[i] = std::move(part);
      all->arrive();
    });
  }
  all->arrive();
  return all->promise.future();
}

namespace detail {

template <class T>
Future<void> without_value(const Future<T>& future) {
  auto promise = std::make_shared<Promise<void>>(Promise<T>::driver_of(future));
  Promise<T>::observe(future,
                      [promise](const Future<T>& done) { promise->run([&] { done.get(); }); });
  return promise->future();
}

}  // namespace detail

/// Resolves once futures of different types all have. Their values stay in the futures that were
/// passed.
template <class... Futures>
  requires(detail::AnyFuture<std::remove_cvref_t<Futures>> && ...)
detail::FutureFrom<void, (detail::is_guarded<Futures> || ...)> when_all(Futures&&... futures) {
  return when_all(std::vector<Future<void>>{detail::without_value(futures)...});
}

}  // namespace outlive
