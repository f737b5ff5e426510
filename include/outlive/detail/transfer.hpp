#pragma once

// Erases the element type of uploads and downloads, so that the library needs no templates.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <ranges>
#include <vector>

#include <outlive/future.hpp>
#include <outlive/host_buffer.hpp>

namespace outlive::detail {

template <class Range>
concept HostRange =
    std::ranges::contiguous_range<const Range> && std::ranges::sized_range<const Range> &&
    Element<std::ranges::range_value_t<Range>>;

struct Source {
  DType dtype;
  const void* data;
  std::int64_t count;
  const PinnedMemory* pinned = nullptr;  // Set if the data needs no staging.

  template <HostRange Range>
  explicit Source(const Range& range)
      : dtype(dtype_of<std::ranges::range_value_t<Range>>),
        data(std::ranges::data(range)),
        count(static_cast<std::int64_t>(std::ranges::size(range))) {
    if constexpr (std::derived_from<Range, HostBuffer<std::ranges::range_value_t<Range>>>) {
      if (range.memory_.view.valid()) pinned = &range.memory_;
    }
  }
};

// Receives a download in one or more parts, in order and one at a time.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual DType dtype() const = 0;
  virtual bool copies() const = 0;  // If not, it keeps the one part that it is given.
  virtual void append(const PinnedMemory& part) = 0;
  virtual void finish() = 0;
  virtual void fail(const Error& error) = 0;
};

template <class Container>
class SinkFor final : public Sink {
 public:
  using T = typename Container::value_type;

  SinkFor(std::shared_ptr<Driver> driver, std::int64_t count)
      : promise_(std::move(driver)), count_(static_cast<std::size_t>(count)) {}

  Future<Container> future() const { return promise_.future(); }
  DType dtype() const override { return dtype_of<T>; }
  bool copies() const override { return !std::same_as<Container, HostBuffer<T>>; }

  void append(const PinnedMemory& part) override {
    if constexpr (std::same_as<Container, HostBuffer<T>>) {
      values_ = HostBuffer<T>(part);
    } else {
      // A kernel may have left any byte in a bool.
      using Raw = std::conditional_t<std::same_as<T, bool>, unsigned char, T>;
      const auto* first = static_cast<const Raw*>(part.data);
      values_.reserve(count_);
      values_.insert(values_.end(), first, first + part.view.size());
    }
  }

  void finish() override { promise_.succeed(std::move(values_)); }
  void fail(const Error& error) override { promise_.fail(error); }

 private:
  Promise<Container> promise_;
  std::size_t count_;
  Container values_;
};

// The device that owns `view`.
OUTLIVE_API std::shared_ptr<Driver> driver_of(const View& view);

template <class Container>
std::shared_ptr<SinkFor<Container>> make_sink(const View& from) {
  return std::make_shared<SinkFor<Container>>(driver_of(from), from.size());
}

}  // namespace outlive::detail
