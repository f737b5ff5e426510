#include <deque>

#include <outlive/batcher.hpp>

#include "actor/actor.hpp"
#include "compile/state.hpp"
#include "core/format.hpp"
#include "device/internal_memory.hpp"
#include "device/runtime.hpp"

namespace outlive {
namespace {

using detail::Clock;
using detail::refuse;
using detail::Type;

// One runs while the next is uploaded. More would only keep requests from gathering.
constexpr int batches_in_flight = 2;

BatcherOptions checked(BatcherOptions options) {
  std::ranges::sort(options.sizes);
  options.sizes.erase(std::ranges::unique(options.sizes).begin(), options.sizes.end());
  if (options.sizes.empty() || options.sizes.front() < 1 || options.queue_limit < 1)
    refuse("Batcher: it needs sizes, and those and the queue's limit must be positive");
  if (options.outputs.empty()) refuse("Batcher: it has no outputs");
  return options;
}

std::vector<View> allocated(const Device& device, const std::vector<BatcherOptions::Port>& ports,
                            std::int64_t size) {
  std::vector<View> views;
  for (const auto& [dtype, shape] : ports) {
    Shape whole{size};
    for (const std::int64_t extent : shape) whole.push_back(extent);
    views.push_back(detail::internal_array(device, dtype, whole));
  }
  return views;
}

std::vector<View> first_rows(std::vector<View> views, std::int64_t count) {
  for (View& view : views) view = view.slice(0, 0, count);
  return views;
}

bool may_be_one_requests_fault(const Error& error) {
  return error.kind() == ErrorKind::fault || error.kind() == ErrorKind::timeout ||
         error.kind() == ErrorKind::invalid_data || error.kind() == ErrorKind::numerical;
}

}  // namespace

class Batcher::Desk {
 public:
  Desk(Device device, const Model& model, BatcherOptions options)
      : device_(std::move(device)),
        options_(checked(std::move(options))),
        inputs_(allocated(device_, options_.inputs, options_.sizes.back())),
        outputs_(allocated(device_, options_.outputs, options_.sizes.back())) {
    replace(model);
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
    Request request{std::move(inputs), Clock::now()};
    Future<std::vector<Tensor>> answer = request.promise.future();
    const std::scoped_lock lock(mutex_);
    if (std::ssize(queue_) >= options_.queue_limit) {
      ++statistics_.refused;
      request.promise.fail(
          {ErrorKind::overloaded,
           detail::text("Batcher: {} requests are waiting already", queue_.size())});
      return answer;
    }
    ++statistics_.accepted;
    queue_.push_back(std::move(request));
    if (queue_.size() == 1 || std::ssize(queue_) == options_.sizes.back()) changed_.notify_one();
    return answer;
  }

  void replace(const Model& model) {
    if (!model) refuse("Batcher: the model is empty");
    auto graphs = std::make_shared<Graphs>();
    for (const std::int64_t size : options_.sizes) {
      Job trial;
      trial.add((*graphs)[size] =
                    model(size, first_rows(inputs_, size), first_rows(outputs_, size)));
      detail::Internals::runtime(device_).require_own("Batcher",
                                                      detail::Internals::work(trial)->program);
    }
    const std::scoped_lock lock(mutex_);
    graphs_.swap(graphs);
  }

  Statistics statistics() {
    const std::scoped_lock lock(mutex_);
    return statistics_;
  }

 private:
  using Graphs = std::map<std::int64_t, Graph>;

  // The promise has no device, so that a crowd of waiting threads sleeps, and does not spin.
  struct Request {
    std::vector<Tensor> inputs;
    Clock::time_point arrival;
    detail::Promise<std::vector<Tensor>> promise{};
  };

  struct Sent {
    std::vector<Future<std::vector<unsigned char>>> outputs;
    std::optional<Error> refusal;
    bool replayable = false;
  };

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
      changed_.wait_until(lock, detail::after(options_.delay, queue_.front().arrival),
                          [&] { return closing_ || std::ssize(queue_) >= options_.sizes.back(); });
      const auto batch = std::make_shared<std::vector<Request>>();
      for (; !queue_.empty() && std::ssize(*batch) < options_.sizes.back(); queue_.pop_front()) {
        if (!queue_.front().promise.state()->ready()) batch->push_back(std::move(queue_.front()));
      }
      const std::shared_ptr<Graphs> graphs = graphs_;
      ++in_flight_;
      lock.unlock();
      finisher_.post([this, batch, graphs, sent = batch->empty() ? Sent() : send(*batch, *graphs)] {
        finish(*batch, sent, *graphs);
        const std::scoped_lock again(mutex_);
        --in_flight_;
        changed_.notify_one();
      });
    }
  }

  // Padding repeats a real request, since zeros could be a bad index or a singular matrix.
  Sent send(std::span<const Request> batch, const Graphs& graphs) {
    const std::int64_t count = std::ssize(batch);
    const auto& [size, graph] = *graphs.lower_bound(count);
    Sent sent;
    try {
      Job job;
      job.label(detail::text("batch of {}", count));
      for (std::size_t port = 0; const View& view : first_rows(inputs_, size)) {
        std::vector<unsigned char> bytes;
        for (std::int64_t row = 0; row < size; ++row) {
          const auto own = detail::bytes_of(batch[std::min(row, count - 1)].inputs[port]);
          bytes.insert(bytes.end(), own.begin(), own.end());
        }
        job.upload(detail::bytes_of(view), bytes);
        ++port;
      }
      job.add(graph);
      for (const View& view : first_rows(outputs_, count))
        sent.outputs.push_back(job.download<unsigned char>(detail::bytes_of(view)));
      sent.replayable = count > 1 && job.replayable();
      device_.submit(std::move(job), options_.submit);
    } catch (...) {
      sent.refusal = Error::current();
    }
    const std::scoped_lock lock(mutex_);
    ++statistics_.batches;
    statistics_.padding += size - count;
    return sent;
  }

  void finish(std::span<const Request> batch, const Sent& sent, const Graphs& graphs) {
    // Continuations go to the completion thread, so that none holds up the next batch.
    const detail::ResolvingFor resolving(detail::Internals::runtime(device_));
    try {
      if (sent.refusal) sent.refusal->rethrow();
      for (std::size_t row = 0; row < batch.size(); ++row)
        batch[row].promise.succeed(answer_in(sent, row));
    } catch (...) {
      const Error error = Error::current();
      // One by one, the culprit costs one more worker; by halves it would cost one for each
      // halving.
      for (const Request& request : batch) {
        if (sent.replayable && may_be_one_requests_fault(error)) {
          finish({&request, 1}, send({&request, 1}, graphs), graphs);
        } else {
          request.promise.fail(error);
        }
      }
    }
  }

  std::vector<Tensor> answer_in(const Sent& sent, std::size_t row) const {
    std::vector<Tensor> answer;
    for (const auto& [dtype, shape] : options_.outputs) {
      const std::span all(sent.outputs[answer.size()].get());
      answer.push_back(detail::tensor_of({dtype, shape},
                                         all.subspan(row * detail::checked_bytes(dtype, shape))));
    }
    return answer;
  }

  const Device device_;
  const BatcherOptions options_;
  const std::vector<View> inputs_;
  const std::vector<View> outputs_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Request> queue_;
  std::shared_ptr<Graphs> graphs_;
  Statistics statistics_;
  bool closing_ = false;
  int in_flight_ = 0;

  // These end first, the gatherer before the finisher.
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

}  // namespace outlive
