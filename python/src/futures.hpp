#pragma once

#include <functional>

#include <outlive/future.hpp>

#include "binding.hpp"

namespace outlive::python {

// The library's threads never run Python, which may be exiting or waiting for them. They leave
// letters, and a Python thread that watches a descriptor opens each.
void post(std::uint64_t address, std::function<nb::object()> letter);

// Says whether it resolved within `limit`, and answers Ctrl-C meanwhile.
template <class T>
bool wait(const Future<T>& future, std::optional<double> limit = {}) {
  if (future.ready()) return true;
  const auto longest = duration_of(limit).value_or(std::chrono::nanoseconds::max());
  return interruptibly([&] { return future.wait_for(longest); });
}

// A Future of any type.
class Pending {
 public:
  virtual ~Pending() = default;

  virtual bool wait(std::optional<double> limit) const = 0;
  virtual bool cancel() const = 0;
  virtual void notify(std::uint64_t address) const = 0;

  // Once it is ready. It throws the error.
  virtual nb::object result() = 0;
};

template <class T, class Convert>
class PendingOf final : public Pending {
 public:
  PendingOf(Future<T> future, Convert convert)
      : future_(std::move(future)), convert_(std::move(convert)) {}

  bool wait(std::optional<double> limit) const override {
    return !future_.valid() || python::wait(Future<T>(future_), limit);
  }
  bool cancel() const override { return future_.valid() && future_.cancel(); }

  void notify(std::uint64_t address) const override {
    const auto ring = [address](const auto&...) { post(address, [] { return nb::none(); }); };
    future_.valid() ? detail::Promise<T>::observe(future_, ring) : ring();
  }

  // The value is moved out and kept, since a download may be large.
  nb::object result() override {
    if constexpr (std::is_void_v<T>) {
      future_.get();
    } else if (future_.valid()) {
      future_.get();
      value_ = nb::cast(convert_(std::exchange(future_, {}).get()));
    }
    return value_;
  }

 private:
  Future<T> future_;  // Empty once its value has been taken.
  Convert convert_;
  nb::object value_ = nb::none();
};

template <class T, class Convert = std::identity>
std::unique_ptr<Pending> pending(Future<T> future, Convert convert = {}) {
  return std::make_unique<PendingOf<T, Convert>>(std::move(future), std::move(convert));
}

}  // namespace outlive::python
