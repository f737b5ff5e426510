#pragma once

#include <array>
#include <numeric>

#include "conformance/soak_saboteur.hpp"

namespace outlive::test::soak {

// What all clients add up to.
struct Ledger {
  std::atomic<std::int64_t> steps = 0;
  std::atomic<std::int64_t> futures = 0;
  std::atomic<std::int64_t> resolutions = 0;
  std::atomic<std::int64_t> right_answers = 0;
  std::atomic<std::int64_t> failures = 0;
};

// One thread's work. It knows the answer to all that it asks, and takes an error in its place only
// if enough workers were lost meanwhile.
class Client {
 public:
  Client(const Device& device, View weights, Saboteur& saboteur, Ledger& ledger, std::uint64_t seed)
      : device_(device),
        weights_(std::move(weights)),
        saboteur_(saboteur),
        ledger_(ledger),
        dice_(seed) {}

  void take_any_step() { take(dice_.among(steps())); }

  void take_each_step() {
    for (const Step step : steps()) take(step);
  }

 private:
  using Step = void (Client::*)();
  using Values = std::vector<unsigned>;

  // How many lost workers it takes to fail a job.
  static constexpr std::uint64_t ordinary = 1;
  static constexpr std::uint64_t replayable = 3;

  static constexpr int width = 64;

  static std::array<Step, 7> steps() {
    return {&Client::ask,      &Client::withdraw,     &Client::chain, &Client::seal,
            &Client::snapshot, &Client::launch_graph, &Client::churn};
  }

  void take(Step step) {
    began_in_ = device_.health().generation;
    (this->*step)();
    ++ledger_.steps;
  }

  void ask() {
    std::vector<Request> requests;
    std::vector<Future<void>> done;
    for (auto left = dice_.between(1, 4); left > 0; --left) {
      Request& request = requests.emplace_back(device_, weights_, any_number());
      follow(request.answer);
      done.push_back(follow(device_.submit(std::move(request.job), any_options())));
    }
    for (std::size_t i = 0; i < done.size(); ++i) {
      EXPECT_EQ(gives(requests[i].answer, requests[i].expected, replayable),
                succeeds(done[i], replayable));
    }
  }

  // A cancel or a deadline races with the job's end, and with the loss of its worker.
  void withdraw() {
    Request request(device_, weights_, any_number());
    const bool cancels = dice_.one_in(2);
    SubmitOptions options;
    if (!cancels) options.deadline = any_pause();
    const Future<void> done = follow(device_.submit(std::move(request.job), options));
    const bool cancelled = cancels && !done.wait_for(any_pause()) && done.cancel();
    const std::optional<Error> error = outcome(done);
    EXPECT_EQ(cancelled, error && error->kind() == ErrorKind::cancelled);
    if (cancelled || (!cancels && error && error->kind() == ErrorKind::deadline_exceeded)) {
      if (outcome(follow(request.answer))) return;
    }
    gives(request.answer, request.expected, replayable);
  }

  // Jobs that build on each other, whose futures are dropped.
  void chain() {
    const Values start = any_values(width);
    HostBuffer<unsigned> frame = device_.pinned<unsigned>(width);
    std::ranges::copy(start, frame.begin());
    const Buffer<unsigned> state = device_.alloc<unsigned>(width);
    const Buffer<unsigned> addend = device_.upload(start);
    device_.upload(state, frame);
    frame[0] = ~start[0];
    const auto turns = dice_.between(1, 12);
    for (auto left = turns; left > 0; --left) device_.submit(turn(addend, state), any_options());
    gives(follow(device_.download(state)), after(turns, start, start), ordinary);
  }

  // The earlier buffer is likely to share the slab that is made writable.
  void seal() {
    Values values = any_values(dice_.among({1, width, 5'000, 100'000}));
    const bool on_device = dice_.one_in(2);
    Buffer<unsigned> fresh =
        on_device ? device_.seal(device_.upload(values)) : device_.upload(values, sealed);
    const auto answer = follow(device_.download(fresh));
    saboteur_.passing(Moment::sealing, answer, any_pause());
    if (sealed_.valid()) gives(follow(device_.download(sealed_)), sealed_values_, replayable);
    if (!gives(answer, values, on_device ? ordinary : replayable)) return;
    sealed_ = std::move(fresh);
    sealed_values_ = std::move(values);
  }

  // Goes on from the last update that succeeded, however many workers ago that was.
  void snapshot() {
    if (!snapshot_ || dice_.one_in(8)) return take_snapshot();
    const Values addend = any_values(width);
    const auto restored = follow(snapshot_->restore());
    device_.submit(turn(device_.upload(addend), trained_));
    const auto answer = follow(device_.download(trained_));
    const auto updated = follow(snapshot_->update());
    saboteur_.passing(Moment::snapshot, updated, any_pause());
    const Values next = after(1, addend, saved_);
    succeeds(restored, replayable);
    gives(answer, next, ordinary);
    if (succeeds(updated, ordinary)) saved_ = next;
  }

  void take_snapshot() {
    saved_ = any_values(width);
    trained_ = device_.upload(saved_);
    snapshot_ = device_.snapshot({trained_, device_.alloc<unsigned>(dice_.among({1, 100'000}))});
    const auto taken = follow(snapshot_->updated());
    saboteur_.passing(Moment::snapshot, taken, any_pause());
    if (succeeds(taken, ordinary)) return;
    EXPECT_TRUE(outcome(follow(snapshot_->restore()))) << "it restored what it never saved";
    snapshot_.reset();
  }

  // A worker captures a graph at its first launch, so after each loss again.
  void launch_graph() {
    constexpr int turns = 3;
    if (!graph_.valid() || dice_.one_in(2)) {
      graph_addend_ = any_values(width);
      const Buffer<unsigned> addend = device_.alloc<unsigned>(width);
      Job job;
      job.upload(addend, graph_addend_);
      for (int i = 0; i < turns; ++i) job.add(turn(addend, graph_state_));
      graph_ = device_.record(job);
    }
    const Values start = any_values(width);
    Job job;
    job.upload(graph_state_, start);
    job.add(graph_);
    const auto answer = follow(job.download(graph_state_));
    const auto launched = follow(device_.submit(std::move(job)));
    saboteur_.passing(Moment::recording, launched, any_pause());
    gives(answer, after(turns, graph_addend_, start), replayable);
  }

  // Slabs and kernels come and go, while workers are still reading the inventory.
  void churn() {
    const View own_slab = device_.alloc(DType::f32, {1}, shareable);
    const float value = any_number();
    Job job = job_of(Fill{own_slab, value}, jit::Launch{.kernel = kernel(device_, "delay"),
                                                        .arguments = {dice_.below(300), own_slab}});
    const auto answer = follow(job.download<float>(own_slab));
    device_.submit(std::move(job));
    gives(answer, {value}, replayable);
    if (dice_.one_in(8)) device_.trim();
  }

  // A turn that is left out, or that runs twice, changes the result.
  jit::Launch turn(const View& addend, const View& state) const {
    return {.kernel = accumulate_, .arguments = {addend, 1, state, 1, width}};
  }

  static Values after(std::int64_t turns, const Values& addend, Values state) {
    for (; turns > 0; --turns) {
      for (std::size_t i = 0; i < state.size(); ++i) state[i] = 3 * state[i] + addend[i];
    }
    return state;
  }

  float any_number() { return static_cast<float>(dice_.below(1000)); }

  Values any_values(int count) {
    Values values(count);
    std::iota(values.begin(), values.end(), static_cast<unsigned>(dice_.below(1 << 30)));
    return values;
  }

  SubmitOptions any_options() {
    return {.priority = dice_.one_in(3) ? Priority::high : Priority::normal,
            .exclusive = dice_.one_in(20)};
  }

  std::chrono::microseconds any_pause() {
    return std::chrono::microseconds(dice_.below(dice_.among({1, 300, 3'000})));
  }

  // Has the ledger count each time that it resolves.
  template <class T>
  Future<T> follow(Future<T> future) {
    ++ledger_.futures;
    future.then([&ledger = ledger_, calls = 0](const Result<T>&) mutable {
      EXPECT_EQ(++calls, 1) << "a future resolved again";
      ++ledger.resolutions;
    });
    return future;
  }

  template <class T>
  static std::optional<Error> outcome(const Future<T>& future) {
    if (!future.wait_for(60s)) throw std::runtime_error("a future was lost");
    const Result<T> result = future.result();
    return result ? std::nullopt : std::optional(result.error());
  }

  template <class T>
  bool succeeds(const Future<T>& future, std::uint64_t losses_to_fail) {
    const std::optional<Error> error = outcome(future);
    if (!error) return true;
    ++ledger_.failures;
    EXPECT_TRUE(error->kind() == ErrorKind::device_lost || error->kind() == ErrorKind::stale_buffer)
        << error->what();
    EXPECT_GE(device_.health().generation - began_in_, losses_to_fail) << error->what();
    return false;
  }

  template <class T>
  bool gives(const Future<std::vector<T>>& answer, const std::vector<T>& expected,
             std::uint64_t losses_to_fail) {
    if (!succeeds(answer, losses_to_fail)) return false;
    EXPECT_EQ(answer.get(), expected);
    ++ledger_.right_answers;
    return true;
  }

  const Device& device_;
  View weights_;
  Saboteur& saboteur_;
  Ledger& ledger_;
  Dice dice_;
  std::uint64_t began_in_ = 0;
  jit::Kernel accumulate_ = kernel(device_, "accumulate");

  Buffer<unsigned> sealed_;
  Values sealed_values_;

  Buffer<unsigned> trained_;
  std::optional<Snapshot> snapshot_;
  Values saved_;

  Buffer<unsigned> graph_state_ = device_.alloc<unsigned>(width);
  Graph graph_;
  Values graph_addend_;
};

}  // namespace outlive::test::soak
