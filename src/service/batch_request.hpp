#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include <outlive/future.hpp>
#include <outlive/host_tensor.hpp>

#include "actor/actor.hpp"
#include "core/driver.hpp"
#include "service/batch_shapes.hpp"

namespace outlive::detail {

// One request to a Batcher. A cancel or a deadline can resolve it at any time.
struct BatchRequest {
  // Refuses inputs that do not fit the ports.
  BatchRequest(std::vector<Tensor> given, const BatcherOptions& options)
      : inputs(std::move(given)), lengths(lengths_of(inputs, options)) {}

  bool resolved() const { return promise.state()->ready(); }

  const std::vector<Tensor> inputs;
  const RequestLengths lengths;
  const Clock::time_point arrival = Clock::now();
  std::atomic<bool> sent{false};  // It has been part of a job.

  // It has no device, so that a crowd of waiting threads sleeps, and does not spin.
  const Promise<std::vector<Tensor>> promise;
};

// Fails each request that is unresolved `limit` after its arrival. It has a thread of its own,
// because a Batcher's other threads may be waiting for the device. Any thread may call.
class DeadlineTimer {
 public:
  // Continuations of the requests that it fails run on the completion thread of `driver`.
  DeadlineTimer(std::shared_ptr<Driver> driver, std::chrono::nanoseconds limit);
  DeadlineTimer(const DeadlineTimer&) = delete;
  DeadlineTimer& operator=(const DeadlineTimer&) = delete;
  ~DeadlineTimer();

  // Call it in the order of arrival.
  void watch(const std::shared_ptr<BatchRequest>& request);

 private:
  struct Entry {
    Clock::time_point deadline;
    std::weak_ptr<BatchRequest> request;
  };

  void run();
  void expire(const BatchRequest& request) const;

  const std::shared_ptr<Driver> driver_;
  const std::chrono::nanoseconds limit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Entry> entries_;
  bool stopping_ = false;
  Actor thread_{"outlive-expire", 1};
};

}  // namespace outlive::detail
