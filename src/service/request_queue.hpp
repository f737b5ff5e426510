#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "service/batch_request.hpp"

namespace outlive::detail {

// The requests that wait for a batch, in a line for each bucket. Its owner guards it with a lock.
class RequestQueue {
 public:
  using Requests = std::vector<std::shared_ptr<BatchRequest>>;

  explicit RequestQueue(std::int64_t largest_batch) : largest_batch_(largest_batch) {}

  std::int64_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  // Returns whether the next batch may now be due sooner: it was empty, or a line has become full.
  bool push(std::shared_ptr<BatchRequest> request);

  // Takes out those that were cancelled or are past their deadline.
  void drop_resolved();

  bool has_full_line() const;

  // These need a request in the queue.
  Clock::time_point oldest_arrival() const;

  // Takes a batch from the line whose first request is oldest. With `only_full` it passes over the
  // lines that would not fill a batch, and there must be one that would.
  Requests take(bool only_full);

 private:
  using Line = std::deque<std::shared_ptr<BatchRequest>>;

  const Bucket& oldest_line(bool only_full) const;

  const std::int64_t largest_batch_;
  std::map<Bucket, Line> lines_;  // None is empty.
  std::int64_t size_ = 0;
};

}  // namespace outlive::detail
