#include <outlive/batcher.hpp>

#include "actor/actor.hpp"
#include "core/format.hpp"
#include "device/runtime.hpp"
#include "os/waiting.hpp"
#include "plan/state.hpp"
#include "service/batch_model.hpp"
#include "service/request_queue.hpp"

namespace outlive {
namespace {

using detail::BatchModel;
using detail::BatchRequest;
using detail::Clock;
using detail::refuse;

// One runs while the next is uploaded. More would only keep requests from gathering.
constexpr int batches_in_flight = 2;

// It leaves room for a first batch, in which a library may make its plans or compile its kernels.
constexpr std::chrono::seconds default_run_limit{30};

// A request with no deadline waits for a cool-down only if that ends this soon after its submit.
constexpr std::chrono::seconds default_patience{30};

BatcherOptions checked(BatcherOptions options) {
  std::ranges::sort(options.sizes);
  options.sizes.erase(std::ranges::unique(options.sizes).begin(), options.sizes.end());
  if (options.sizes.empty() || options.sizes.front() < 1 || options.queue_limit < 1)
    refuse("Batcher: it needs sizes, and those and the queue's limit must be positive");
  if (options.outputs.empty()) refuse("Batcher: it has no outputs");
  options.submit.run_limit = options.submit.run_limit.value_or(default_run_limit);
  if (options.submit.run_limit->count() <= 0) refuse("Batcher: a run limit must be positive");
  options.buckets = detail::completed_buckets(options);
  return options;
}

// A batch is replayable, so it fails as `device_lost` only once it has cost several workers.
bool may_be_one_requests_fault(const Error& error) {
  constexpr std::array kinds{ErrorKind::fault,       ErrorKind::timeout,
                             ErrorKind::device_lost, ErrorKind::invalid_data,
                             ErrorKind::numerical,   ErrorKind::library_error,
                             ErrorKind::exception};
  return std::ranges::count(kinds, error.kind()) > 0;
}

}  // namespace

class Batcher::Desk {
 public:
  Desk(Device device, const Model& model, BatcherOptions options)
      : device_(std::move(device)),
        options_(checked(std::move(options))),
        buffers_(device_, options_),
        queue_(options_.sizes.back()) {
    replace(model);
    if (options_.submit.deadline)
      timer_.emplace(runtime().shared_from_this(), *options_.submit.deadline);
    gatherer_.post([this] { gather(); });
  }
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;

  ~Desk() {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    changed_.notify_one();
  }

  Future<std::vector<Tensor>> submit(std::vector<Tensor> inputs) {
    const auto request = std::make_shared<BatchRequest>(std::move(inputs), options_);
    Future<std::vector<Tensor>> answer = request->promise.future();
    const std::scoped_lock lock(mutex_);
    if (queue_.size() >= options_.queue_limit) queue_.drop_resolved();
    if (queue_.size() >= options_.queue_limit) {
      ++statistics_.refused;
      request->promise.fail(
          {ErrorKind::overloaded,
           detail::text("Batcher: {} requests are waiting already", queue_.size())});
      return answer;
    }
    ++statistics_.accepted;
    if (timer_) timer_->watch(request);
    if (queue_.push(request)) changed_.notify_one();
    return answer;
  }

  void replace(const Model& model) {
    auto recorded = std::make_shared<BatchModel>(device_, model, buffers_, options_);
    const std::scoped_lock lock(mutex_);
    model_.swap(recorded);
  }

  Statistics statistics() {
    const std::scoped_lock lock(mutex_);
    return statistics_;
  }

  const BatcherOptions& options() const { return options_; }

 private:
  using Requests = detail::RequestQueue::Requests;

  // One job, for some requests of one bucket.
  struct Attempt {
    std::shared_ptr<BatchModel> model;
    Requests requests{};

    // These requests have cost a worker already, so the device's restart budget is spared.
    bool drew_on_budget = false;

    // It repeats an attempt that a cool-down ended.
    bool resumed = false;

    std::vector<Future<std::vector<unsigned char>>> outputs{};
    std::optional<Error> refusal{};
  };

  detail::Runtime& runtime() const { return detail::Internals::runtime(device_); }

  // Waits until a batch is due, and returns nothing once all have been served after a close. A
  // request whose delay has passed goes before all that came later, so no bucket is starved.
  std::optional<Requests> next_batch(std::unique_lock<std::mutex>& lock) {
    for (;;) {
      changed_.wait(
          lock, [&] { return in_flight_ < batches_in_flight && (closing_ || !queue_.empty()); });
      if (queue_.empty()) return std::nullopt;
      const Clock::time_point due = detail::after(options_.delay, queue_.oldest_arrival());
      if (closing_ || Clock::now() >= due) return queue_.take(/*only_full=*/false);
      if (queue_.has_full_line()) return queue_.take(/*only_full=*/true);
      changed_.wait_until(lock, due);
    }
  }

  void gather() {
    for (;;) {
      std::unique_lock lock(mutex_);
      std::optional<Requests> requests = next_batch(lock);
      if (!requests) return;
      Attempt batch{model_, std::move(*requests)};
      ++in_flight_;
      lock.unlock();
      finisher_.post([this, sent = send(std::move(batch))] {
        finish(sent);
        const std::scoped_lock again(mutex_);
        --in_flight_;
        changed_.notify_one();
      });
    }
  }

  Attempt send(Attempt attempt) {
    std::erase_if(attempt.requests, [](const auto& request) { return request->resolved(); });
    if (attempt.requests.empty()) return attempt;
    try {
      std::vector<std::span<const Tensor>> inputs;
      inputs.reserve(attempt.requests.size());
      for (const auto& request : attempt.requests) {
        inputs.emplace_back(request->inputs);
        request->sent = true;
      }
      auto [job, outputs, padding] =
          attempt.model->batch_of(inputs, attempt.requests.front()->lengths.padded);
      detail::Internals::work(job)->drew_on_budget = attempt.drew_on_budget;
      SubmitOptions options = options_.submit;
      options.deadline.reset();  // Each request has its own.
      cancel_once_unwanted(device_.submit(std::move(job), options), attempt.requests);
      attempt.outputs = std::move(outputs);
      const std::scoped_lock lock(mutex_);
      ++statistics_.batches;
      statistics_.padding += padding;
    } catch (...) {
      attempt.refusal = Error::current();
    }
    return attempt;
  }

  // The last request to resolve cancels the job, which withdraws it if the worker has yet to get
  // it.
  static void cancel_once_unwanted(Future<void> job, const Requests& requests) {
    const std::shared_ptr<void> wanted(nullptr, [job = std::move(job)](void* /*none*/) {
      if (!job.ready()) job.cancel();
    });
    for (const auto& request : requests) request->promise.state()->on_ready([wanted] {});
  }

  void finish(const Attempt& attempt) {
    // Continuations go to the completion thread, so that none holds up the next batch.
    const detail::ResolvingFor resolving(runtime());
    try {
      if (attempt.refusal) attempt.refusal->rethrow();
      for (std::size_t row = 0; row < attempt.requests.size(); ++row)
        attempt.requests[row]->promise.succeed(answer_in(attempt, row));
    } catch (...) {
      recover(attempt, Error::current());
    }
  }

  std::vector<Tensor> answer_in(const Attempt& attempt, std::size_t row) const {
    const detail::RequestLengths& lengths = attempt.requests[row]->lengths;
    std::vector<Tensor> answer;
    for (const auto& port : options_.outputs) {
      const Shape padded = detail::shape_at(port.shape, lengths.padded);
      const Shape own = detail::shape_at(port.shape, lengths.own);
      const unsigned char* const rows = attempt.outputs[answer.size()].get().data();
      std::vector<std::byte> bytes(detail::checked_bytes(port.dtype, own));
      detail::copy_overlap(port.dtype, rows + row * detail::checked_bytes(port.dtype, padded),
                           padded, reinterpret_cast<unsigned char*>(bytes.data()), own);
      answer.emplace_back(port.dtype, own, std::move(bytes));
    }
    return answer;
  }

  void recover(const Attempt& failed, const Error& error) {
    if (error.kind() == ErrorKind::cancelled) {
      await_cancelled_job();
    } else if (error.kind() == ErrorKind::device_failed && await_cool_down(failed, error)) {
      finish(send({.model = failed.model,
                   .requests = failed.requests,
                   .drew_on_budget = failed.drew_on_budget || error.may_have_run(),
                   .resumed = true}));
    } else if (failed.requests.size() > 1 && may_be_one_requests_fault(error)) {
      // One by one, the culprit fails once more. By halves it would fail once for each halving.
      const bool drew = failed.drew_on_budget || error.kind() == ErrorKind::device_lost;
      for (const auto& request : failed.requests)
        finish(send({.model = failed.model, .requests = {request}, .drew_on_budget = drew}));
    }
    for (const auto& request : failed.requests) request->promise.fail(error);
  }

  // A job that the worker holds runs on after its cancel. It keeps its place among those in flight
  // until it ends, so that later requests wait in the queue, from where they can be taken out.
  void await_cancelled_job() const { device_.synchronize(buffers_.outputs.front()).wait(); }

  // Waits while the device cools down, and returns whether to try again. It fails at once each
  // request that would have to wait for too long.
  bool await_cool_down(const Attempt& failed, const Error& error) const {
    const auto patience = options_.submit.deadline.value_or(default_patience);
    bool cooled_down = false;
    Health health;
    detail::nap_until(
        [&] {
          health = device_.health();
          if (health.state != DeviceState::failed || !health.retry_time) return true;
          cooled_down = true;
          for (const auto& request : failed.requests) {
            if (*health.retry_time > detail::after(patience, request->arrival))
              request->promise.fail(error);
          }
          return std::ranges::all_of(failed.requests, &BatchRequest::resolved);
        },
        detail::never);
    // The cool-down may have ended before this looked, which is worth one more try but no loop.
    return health.state != DeviceState::failed && (cooled_down || !failed.resumed);
  }

  const Device device_;
  const BatcherOptions options_;
  const detail::BatchBuffers buffers_;
  std::mutex mutex_;
  std::condition_variable changed_;
  detail::RequestQueue queue_;
  std::shared_ptr<BatchModel> model_;
  Statistics statistics_;
  bool closing_ = false;
  int in_flight_ = 0;

  // These end first: the gatherer, then the finisher, then the timer.
  std::optional<detail::DeadlineTimer> timer_;
  detail::Actor finisher_{"outlive-answer", detail::Actor::unbounded};
  detail::Actor gatherer_{"outlive-batch", 1};
};

Batcher::Batcher(const Device& device, const Model& model, BatcherOptions options)
    : desk_(std::make_unique<Desk>(device, model, std::move(options))) {}

Batcher::Batcher(Batcher&&) noexcept = default;
Batcher& Batcher::operator=(Batcher&&) noexcept = default;
Batcher::~Batcher() = default;

Batcher::Desk& Batcher::desk() const {
  if (!desk_) refuse("this Batcher has been moved from");
  return *desk_;
}

Future<std::vector<Tensor>> Batcher::submit(std::vector<Tensor> inputs) const {
  return desk().submit(std::move(inputs));
}
void Batcher::replace(const Model& model) const { desk().replace(model); }
Batcher::Statistics Batcher::statistics() const { return desk().statistics(); }
const BatcherOptions& Batcher::options() const { return desk().options(); }

}  // namespace outlive
