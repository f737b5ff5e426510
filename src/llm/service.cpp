#include "llm/service.hpp"

#include "actor/actor.hpp"
#include "core/driver.hpp"
#include "core/internals.hpp"
#include "device/runtime.hpp"

namespace outlive::detail::llm {
namespace {

Compiler compiler_for(const Device& device, Numerics numerics) {
  return {device.info().backend, [device, numerics](const Network& network, const Entry& entry) {
            return compile(network, entry, device, {.numerics = numerics});
          }};
}

}  // namespace

Service::Service(Device device, const std::filesystem::path& folder, const EngineOptions& options,
                 Hooks hooks)
    : device_(std::move(device)),
      model_(folder),
      info_(sized_for(device_, model_, options)),
      compiler_(hooks.compiler.value_or(compiler_for(device_, info_.numerics))),
      amend_(std::move(hooks.amend)),
      runner_(std::in_place, device_, compiler_, model_, info_, options.progress),
      scheduler_(runner_->bounds(), PagePool(info_.cache_tokens / page_size, page_size),
                 options.share_prefixes),
      thread_([this] { serve(); }) {}

void Service::accept(SequencePointer sequence) {
  const std::scoped_lock lock(mutex_);
  if (failure_) failure_->rethrow();
  const std::int64_t most = info_.batch + info_.queue_limit;
  if (scheduler_.unfinished() >= most) scheduler_.sweep_queue();
  if (scheduler_.unfinished() >= most) {
    ++refused_;
    raise(ErrorKind::overloaded, "the queue is full: {} requests are unfinished already",
          scheduler_.unfinished());
  }
  scheduler_.add(std::move(sequence));
  changed_.notify_one();
}

outlive::llm::EngineStatistics Service::statistics() {
  const std::scoped_lock lock(mutex_);
  scheduler_.sweep_queue();
  outlive::llm::EngineStatistics all = scheduler_.statistics();
  all.refused = refused_;
  return all;
}

std::optional<Error> Service::failure() const {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

void Service::close() {
  {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_.emplace(ErrorKind::closed, "the engine was closed");
    changed_.notify_one();
  }
  std::call_once(joined_, [&] { thread_.join(); });
}

void Service::with_scheduler(const std::function<void(Scheduler&)>& change) {
  std::unique_lock lock(mutex_);
  change(scheduler_);
  const std::vector<std::shared_ptr<Channel>> news = scheduler_.take_news();
  lock.unlock();
  // Continuations go to the completion thread, so that none holds up the next step.
  const ResolvingFor resolving(Internals::runtime(device_));
  for (const auto& channel : news) channel->wake();
}

void Service::serve() {
  name_this_thread("outlive-llm");
  try {
    while (wait_for_work()) {
      send_steps();
      if (!sent_.empty()) finish_oldest();
    }
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = Error::current();
  }
  with_scheduler([&](Scheduler& scheduler) { scheduler.fail_all(*failure_); });
  sent_.clear();
  runner_.reset();
}

// Returns false once the engine has been closed.
bool Service::wait_for_work() {
  std::unique_lock lock(mutex_);
  scheduler_.drop_ended();
  changed_.wait(lock, [&] { return failure_ || scheduler_.unfinished() > 0 || !sent_.empty(); });
  return !failure_;
}

void Service::send_steps() {
  while (sent_.size() < 2) {
    std::optional<Step> step;
    with_scheduler([&](Scheduler& scheduler) { step = scheduler.next_step(!sent_.empty()); });
    if (!step) return;
    Runner::Results results = send(*step);
    const bool failed = results.draws.ready() && !results.draws.result();
    sent_.push_back({std::move(*step), std::move(results)});
    if (failed) return;
  }
}

// A step that cannot be sent fails like one that was.
Runner::Results Service::send(const Step& step) try {
  if (clear_all_but_) runner_->clear(*clear_all_but_);
  clear_all_but_.reset();
  Job job;
  Runner::Results results = runner_->write(job, step);
  if (amend_) amend_(job, step);
  // A request that keeps killing its worker draws on the restart budget no more than another.
  Internals::work(job)->drew_on_budget =
      step.chunks.size() == 1 && step.chunks.front().sequence->failures > 0;
  device_.submit(std::move(job));
  return results;
} catch (...) {
  const Promise<std::vector<unsigned char>> promise;
  promise.fail(Error::current());
  return {promise.future()};
}

void Service::finish_oldest() {
  const auto& [step, results] = sent_.front();
  const auto outcome = results.draws.result();
  if (!outcome) return recover();
  std::vector<Sample> samples = runner_->samples(step, outcome.value());
  const auto checksums = results.checksums ? results.checksums->get() : std::vector<Checksum>();
  with_scheduler([&](Scheduler& scheduler) {
    scheduler.complete(sent_.front().step, std::move(samples), checksums);
  });
  sent_.pop_front();
}

// The later step has read the cache of the one that failed, so it is void whatever its outcome.
void Service::recover() {
  std::vector<Scheduler::Failure> failures;
  for (const auto& [step, results] : sent_) {
    if (const auto outcome = results.draws.result(); !outcome)
      failures.push_back({&step, outcome.error()});
  }
  const ErrorKind kind = failures.front().error.kind();
  if (kind == ErrorKind::closed) failures.front().error.rethrow();
  with_scheduler([&](Scheduler& scheduler) { scheduler.recover(failures); });
  sent_.clear();
  wait_out_cool_down();
  if (kind == ErrorKind::stale_buffer && runner_->has_lost_weights()) {
    runner_.reset();
    runner_.emplace(device_, compiler_, model_, info_, nullptr);
  }
  keep_intact_pages();
}

void Service::keep_intact_pages() {
  std::vector<PageNumber> pages;
  with_scheduler([&](Scheduler& scheduler) { pages = scheduler.checked_pages(); });
  const std::vector<Checksum> found = runner_->cache().revive(pages);
  with_scheduler([&](Scheduler& scheduler) {
    scheduler.keep_intact(found);
    clear_all_but_ = scheduler.checked_pages();
  });
}

// Throws if the device has failed for good.
void Service::wait_out_cool_down() {
  constexpr std::chrono::milliseconds between_looks(10);
  for (Health health; (health = device_.health()).state == DeviceState::failed;) {
    if (!health.retry_time) {
      raise(ErrorKind::device_failed, "the device has failed for good: {}",
            health.last_error ? health.last_error->what() : "");
    }
    std::unique_lock lock(mutex_);
    scheduler_.drop_ended();
    if (changed_.wait_for(lock, between_looks, [&] { return failure_.has_value(); })) return;
  }
}

}  // namespace outlive::detail::llm
