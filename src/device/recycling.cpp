#include "device/recycling.hpp"

#include <mutex>

namespace outlive::detail {
namespace {

// Fewer jobs that end together are those of a caller who waits for them, and frees them itself.
constexpr std::size_t least_to_recycle = 16;

// A thread takes so many at a time, so that the lock costs little.
constexpr std::size_t batch_size = 32;
constexpr std::size_t max_kept = 512;

struct Depot {
  std::mutex mutex;
  std::vector<WorkPointer> jobs;
};

Depot& depot() {
  static auto& shared = *new Depot;  // Threads may outlive static objects.
  return shared;
}

// A destructor that runs after this one may still make a job.
struct Stock {
  Stock() = default;
  Stock(const Stock&) = delete;
  Stock& operator=(const Stock&) = delete;
  ~Stock() { gone = true; }

  std::vector<WorkPointer> jobs;
  static inline thread_local bool gone = false;
};

void refill(std::vector<WorkPointer>& stock) {
  const std::unique_lock lock(depot().mutex, std::try_to_lock);
  for (auto& kept = depot().jobs; lock && !kept.empty() && stock.size() < batch_size;
       kept.pop_back())
    stock.push_back(std::move(kept.back()));
}

void prefetch(const void* start, std::size_t bytes) {
  for (std::size_t at = 0; start != nullptr && at < bytes; at += 64)
    __builtin_prefetch(static_cast<const char*>(start) + at, /*for_writing=*/1);
}

}  // namespace

void blank(Work& ended) {
  Program empty = std::move(ended.program).emptied();
  ended = Work();
  ended.program = std::move(empty);
}

WorkPointer fresh_work() {
  if (Stock::gone) return std::make_unique<Work>();
  thread_local Stock stock;
  auto& jobs = stock.jobs;
  if (jobs.empty()) refill(jobs);
  if (jobs.empty()) return std::make_unique<Work>();
  WorkPointer work = std::move(jobs.back());
  jobs.pop_back();
  if (jobs.size() > 1) {
    prefetch(jobs[jobs.size() - 2].get(), sizeof(Work));
    prefetch(jobs.back()->program.bytes().data(), 256);
    prefetch(jobs.back()->program.operands().data(), 256);
  }
  return work;
}

void recycle(std::span<WorkPointer> blanks) {
  if (blanks.size() < least_to_recycle) return;
  const std::unique_lock lock(depot().mutex, std::try_to_lock);
  for (WorkPointer& work : blanks) {
    if (!lock || depot().jobs.size() == max_kept) return;
    if (work) depot().jobs.push_back(std::move(work));
  }
}

}  // namespace outlive::detail
