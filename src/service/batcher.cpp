#include <deque>

#include <outlive/batcher.hpp>

#include "actor/actor.hpp"
#include "core/format.hpp"
#include "device/runtime.hpp"
#include "os/waiting.hpp"
#include "plan/state.hpp"
#include "service/batch_model.hpp"
#include "service/batch_request.hpp"

namespace outlive {
namespace {

using detail::BatchModel;
using detail::BatchRequest;
using detail::Clock;
using detail::refuse;
using detail::Type;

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
        buffers_(device_, options_) {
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
    check(inputs);
    const auto request = std::make_shared<BatchRequest>(std::move(inputs));
    Future<std::vector<Tensor>> answer = request->promise.future();
    const std::scoped_lock lock(mutex_);
    if (std::ssize(queue_) >= options_.queue_limit) drop_resolved(queue_);
    if (std::ssize(queue_) >= options_.queue_limit) {
      ++statistics_.refused;
      request->promise.fail(
          {ErrorKind::overloaded,
           detail::text("Batcher: {} requests are waiting already", queue_.size())});
      return answer;
    }
    ++statistics_.accepted;
    queue_.push_back(request);
    if (timer_) timer_->watch(request);
    if (queue_.size() == 1 || std::ssize(queue_) == options_.sizes.back()) changed_.notify_one();
    return answer;
  }

  void replace(const Model& model) {
    auto recorded = std::make_shared<BatchModel>(device_, model, buffers_, options_.sizes);
    const std::scoped_lock lock(mutex_);
    model_.swap(recorded);
  }

  Statistics statistics() {
    const std::scoped_lock lock(mutex_);
    return statistics_;
  }

  const BatcherOptions& options() const { return options_; }

 private:
  using Requests = std::vector<std::shared_ptr<BatchRequest>>;

  // One job, for some requests.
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

  // Takes out those that were cancelled or are past their deadline.
  static void drop_resolved(auto& requests) {
    std::erase_if(requests, [](const auto& request) { return request->resolved(); });
  }

  void check(const std::vector<Tensor>& inputs) const {
    if (inputs.size() != options_.inputs.size())
      refuse("Batcher: a request has {} inputs, not {}", options_.inputs.size(), inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Type wanted{options_.inputs[i].dtype, options_.inputs[i].shape};
      if (const Type given{inputs[i].dtype(), inputs[i].shape()}; given != wanted)
        refuse("Batcher: input {} must be {}, but is {}", i, wanted.title(), given.title());
    }
  }

  void gather() {
    for (;;) {
      std::unique_lock lock(mutex_);
      changed_.wait(
          lock, [&] { return in_flight_ < batches_in_flight && (closing_ || !queue_.empty()); });
      if (queue_.empty()) return;
      changed_.wait_until(lock, detail::after(options_.delay, queue_.front()->arrival),
                          [&] { return closing_ || std::ssize(queue_) >= options_.sizes.back(); });
      Attempt batch{model_};
      for (; !queue_.empty() && std::ssize(batch.requests) < options_.sizes.back();
           queue_.pop_front()) {
        if (!queue_.front()->resolved()) batch.requests.push_back(std::move(queue_.front()));
      }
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
    drop_resolved(attempt.requests);
    if (attempt.requests.empty()) return attempt;
    try {
      std::vector<std::span<const Tensor>> inputs;
      inputs.reserve(attempt.requests.size());
      for (const auto& request : attempt.requests) {
        inputs.emplace_back(request->inputs);
        request->sent = true;
      }
      auto [job, outputs, padding] = attempt.model->batch_of(inputs);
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
    std::vector<Tensor> answer;
    for (const auto& [dtype, shape] : options_.outputs) {
      const std::span all(attempt.outputs[answer.size()].get());
      answer.push_back(detail::tensor_of({dtype, shape},
                                         all.subspan(row * detail::checked_bytes(dtype, shape))));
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
  std::deque<std::shared_ptr<BatchRequest>> queue_;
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
