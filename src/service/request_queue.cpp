#include "service/request_queue.hpp"

#include <algorithm>

namespace outlive::detail {

bool RequestQueue::push(std::shared_ptr<BatchRequest> request) {
  Line& line = lines_[request->lengths.padded];
  line.push_back(std::move(request));
  return ++size_ == 1 || std::ssize(line) == largest_batch_;
}

void RequestQueue::drop_resolved() {
  for (auto& [bucket, line] : lines_) {
    size_ -= static_cast<std::int64_t>(
        std::erase_if(line, [](const auto& request) { return request->resolved(); }));
  }
  std::erase_if(lines_, [](const auto& entry) { return entry.second.empty(); });
}

bool RequestQueue::has_full_line() const {
  return std::ranges::any_of(
      lines_, [&](const auto& entry) { return std::ssize(entry.second) >= largest_batch_; });
}

Clock::time_point RequestQueue::oldest_arrival() const {
  return lines_.at(oldest_line(/*only_full=*/false)).front()->arrival;
}

RequestQueue::Requests RequestQueue::take(bool only_full) {
  const auto found = lines_.find(oldest_line(only_full));
  Line& line = found->second;
  Requests batch;
  for (; !line.empty() && std::ssize(batch) < largest_batch_; line.pop_front(), --size_) {
    if (!line.front()->resolved()) batch.push_back(std::move(line.front()));
  }
  if (line.empty()) lines_.erase(found);
  return batch;
}

const Bucket& RequestQueue::oldest_line(bool only_full) const {
  const auto arrival = [&](const auto& entry) {
    const Line& line = entry.second;
    return only_full && std::ssize(line) < largest_batch_ ? never : line.front()->arrival;
  };
  return std::ranges::min_element(lines_, {}, arrival)->first;
}

}  // namespace outlive::detail
