// Random jobs over overlapping views, with random failures and faults, against a sequential model.

#include <csignal>
#include <numeric>
#include <random>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

constexpr int buffer_size = 24;
constexpr int buffer_count = 4;  // The last is sealed.
constexpr int sealed_begin = (buffer_count - 1) * buffer_size;

// A view, with the cells of the model that it stands for.
struct Window {
  View view;
  std::vector<int> cells;
};

struct Step {
  enum class Kind : std::uint8_t { fill, upload, copy, accumulate, download };

  Kind kind;
  std::vector<int> from{};
  std::vector<int> to{};
  std::vector<unsigned> values{};
  Future<std::vector<unsigned>> answer{};
};

struct Planned {
  std::vector<Step> steps;
  std::optional<ErrorKind> doom;  // How it is made to fail.
  bool replayable = false;
  Future<void> done;
};

// Runs jobs one at a time. Exactly when a worker is lost is not known, so a cell may be in doubt; a
// job that reads such a cell may fail, but may never give a wrong value.
class Model {
 public:
  Model() {
    for (int cell = sealed_begin; cell < std::ssize(cells_); ++cell)
      cells_[cell].value = static_cast<unsigned>(cell);
  }

  // A worker is lost at some point during the next jobs.
  void begin_doubt() {
    doubting_ = true;
    for (Cell& cell : ordinary()) {
      cell.written = false;
      if (cell.state == State::valid) cell.state = State::in_doubt;
    }
  }

  // What has not been written since is certainly stale.
  void end_doubt() {
    doubting_ = false;
    for (Cell& cell : ordinary()) {
      if (!cell.written) cell.state = State::invalid;
    }
  }

  void run(const Planned& job) {
    const Result<void> result = job.done.result();
    const std::string said = result ? "success" : result.error().what();
    const auto before = cells_;
    State worst = State::valid;
    bool self_contained = true;
    std::vector<bool> own(cells_.size());
    const auto read = [&](int cell) {
      if (!own[cell]) worst = std::max(worst, cells_[cell].state);
      self_contained = self_contained && (own[cell] || cell >= sealed_begin);
      return cells_[cell].value;
    };
    for (const Step& step : job.steps) {
      std::vector<unsigned> values = step.values;
      for (const int cell : step.from) values.push_back(read(cell));
      if (step.kind == Step::Kind::download) {
        ASSERT_EQ(step.answer.result().ok(), result.ok());
        ASSERT_TRUE(!result || step.answer.get() == values) << "a download has the wrong values";
      }
      for (std::size_t i = 0; i < step.to.size(); ++i) {
        const int cell = step.to[i];
        cells_[cell] = {values[i] + (step.kind == Step::Kind::accumulate ? 3 * read(cell) : 0),
                        doubting_ ? State::in_doubt : State::valid, true};
        own[cell] = true;
      }
    }
    ASSERT_EQ(job.replayable, self_contained);
    if (result) {
      ASSERT_FALSE(job.doom);
      ASSERT_NE(worst, State::invalid);
      ++successes_;
      return;
    }
    // Only what reads from outside may fail through no fault of its own.
    if (worst == State::valid) {
      ASSERT_EQ(job.doom, result.error().kind()) << said;
    }
    cells_ = before;
    for (std::size_t cell = 0; cell < own.size(); ++cell) {
      if (own[cell]) cells_[cell].state = State::invalid;
    }
  }

  int successes() const { return successes_; }

 private:
  enum class State : std::uint8_t { valid, in_doubt, invalid };
  struct Cell {
    unsigned value = 0;
    State state = State::valid;
    bool written = false;
  };

  std::span<Cell> ordinary() { return std::span(cells_).first(sealed_begin); }

  std::vector<Cell> cells_ = std::vector<Cell>(std::size_t{buffer_count} * buffer_size);
  bool doubting_ = false;
  int successes_ = 0;
};

class Generator {
 public:
  Generator(const Device& device, unsigned seed) : device_(device), random_(seed) {
    while (buffers_.size() + 1 < buffer_count)
      buffers_.push_back(device.alloc<unsigned>(buffer_size));
    std::vector<unsigned> constants(buffer_size);
    std::iota(constants.begin(), constants.end(), sealed_begin);
    buffers_.push_back(device.upload(constants, sealed));
  }

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }

  Planned submit(bool faults) {
    Planned planned;
    Job job;
    if (below(4) == 0) job.add(jit::Launch{.kernel = delay_, .arguments = {below(400), nullptr}});
    for (int left = 1 + below(3); left > 0; --left) planned.steps.push_back(add_step(job, faults));
    SubmitOptions options{.priority = below(3) == 0 ? Priority::high : Priority::normal,
                          .exclusive = below(40) == 0};
    if (faults) {
      job.add(crash_);
      planned.doom = ErrorKind::fault;
    } else if (below(25) == 0) {
      job.add(jit::Launch{.kernel = delay_, .arguments = {0, nullptr}, .shared_bytes = 1 << 30});
      planned.doom = ErrorKind::library_error;
    } else if (below(25) == 0) {
      options.deadline = 0ns;
      planned.doom = ErrorKind::deadline_exceeded;
    }
    planned.replayable = static_cast<bool>(job.replayable());
    planned.done = device_.submit(std::move(job), options);
    return planned;
  }

 private:
  Window window(int buffer, int count) {
    const int stride = std::array{1, 1, 1, 2, 3, -1, -2}[below(7)];
    const int reach = (count - 1) * std::abs(stride);
    const int first = below(buffer_size - reach) + (stride < 0 ? reach : 0);
    Window result{buffers_[buffer].view({count}, {stride}, first), {}};
    for (int i = 0; i < count; ++i)
      result.cells.push_back(buffer * buffer_size + first + i * stride);
    return result;
  }

  // A job that is meant to fault reads nothing that could keep it from running.
  Step add_step(Job& job, bool only_writes) {
    const int count = 1 + below(8);
    const Window to = window(below(buffer_count - 1), count);
    Window from = window(below(buffer_count), count);
    while (std::ranges::find_first_of(from.cells, to.cells) != from.cells.end())
      from = window(below(buffer_count), count);

    using enum Step::Kind;
    Step step{.kind = static_cast<Step::Kind>(below(only_writes ? 2 : 5)), .to = to.cells};
    switch (step.kind) {
      case fill:
        step.values.assign(to.cells.size(), static_cast<unsigned>(random_()));
        job.add(Fill{to.view, step.values[0]});
        return step;
      case upload:
        while (step.values.size() < to.cells.size())
          step.values.push_back(static_cast<unsigned>(random_()));
        job.upload(to.view, step.values);
        return step;
      case copy: job.add(Copy{from.view, to.view}); break;
      case accumulate:
        job.add(jit::Launch{.kernel = accumulate_,
                            .arguments = {from.view, from.view.strides()[0], to.view,
                                          to.view.strides()[0], count}});
        break;
      case download:
        step.to.clear();
        step.answer = job.download<unsigned>(from.view);
        break;
    }
    step.from = from.cells;
    return step;
  }

  const Device& device_;
  std::mt19937 random_;
  std::vector<Buffer<unsigned>> buffers_;
  jit::Kernel delay_ = kernel(device_, "delay");
  jit::Kernel accumulate_ = kernel(device_, "accumulate");

  // It writes over all the ordinary buffers while other jobs run, and only then faults.
  jit::Launch crash_ = scribble(device_, device_.alloc<float>(1), 3ms);
};

class Sequential : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Sequential);

constexpr int burst_size = 60;

enum class Loss : std::uint8_t { none, kill, fault };

// Submits jobs with no waiting between them, then holds their outcomes against the model.
void run_burst(const Device& device, Generator& generator, Model& model, Loss loss) {
  const int moment = generator.below(burst_size);
  const Health health = device.health();
  ASSERT_GT(health.worker_pid, 0);
  std::vector<Planned> jobs;
  for (int i = 0; i < burst_size; ++i) {
    if (i == moment && loss == Loss::kill) ::kill(health.worker_pid, SIGKILL);
    jobs.push_back(generator.submit(i == moment && loss == Loss::fault));
  }
  if (loss != Loss::none) {
    ASSERT_TRUE(eventually([&] { return device.health().generation > health.generation; }));
    model.begin_doubt();
  }
  device.synchronize().get();
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    ASSERT_TRUE(jobs[i].done.ready());
    ASSERT_NO_FATAL_FAILURE(model.run(jobs[i])) << "job " << i;
  }
  if (loss != Loss::none) model.end_doubt();
}

TEST_P(Sequential, RandomJobsWithRandomFaultsMatchTheModel) {
  constexpr int bursts = 24;
  // A GPU may be shared, so it has two losses for each seed, and the CPU one in every third burst.
  const unsigned seeds = on_gpu() ? 4 : 24;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    const Device device = open({.in_flight_limit = seed % 5 == 1 ? 8 : 512,
                                .stream_policy = static_cast<StreamPolicy>(seed % 3),
                                .completion_policy = static_cast<CompletionPolicy>(seed % 4),
                                .supervision = {.max_restarts = 1000, .first_backoff = 0ms}});
    Generator generator(device, seed);
    Model model;
    device.synchronize().get();
    for (int burst = 0; burst < bursts; ++burst) {
      const bool loses = on_gpu() ? burst == 7 || burst == 16 : generator.below(3) == 0;
      const Loss loss = burst % 2 == 0 ? Loss::kill : Loss::fault;
      ASSERT_NO_FATAL_FAILURE(run_burst(device, generator, model, loses ? loss : Loss::none))
          << "seed " << seed << ", burst " << burst;
    }
    EXPECT_GT(model.successes(), bursts * burst_size / 4);
  }
}

}  // namespace
}  // namespace outlive::test
