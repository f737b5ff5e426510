// Which jobs the dispatcher launches together, with a stand-in for a backend that captures.

#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "backend/cpu/stream.hpp"
#include "backend/platform.hpp"
#include "command/memory.hpp"
#include "device/flight.hpp"
#include "support/backends.hpp"
#include "support/fake_device.hpp"
#include "worker/dispatcher.hpp"

namespace outlive::detail {
namespace {

using Values = std::vector<int>;

// What the device has done. Each Fill stands for its value.
struct Ledger {
  void run(const Values& values, const Call& call) {
    cpu::ThreadStream::run(call, [this, values] {
      const std::scoped_lock lock(mutex);
      ran.insert(ran.end(), values.begin(), values.end());
    });
  }

  std::mutex mutex;
  Values ran;
  std::optional<Values> capturing;
  bool refuses_launches = false;
};

// A negative value is refused.
class Filling final : public Serves<Filling, Fill> {
 public:
  explicit Filling(Ledger& ledger) : ledger_(ledger) {}

  void run(const Fill& fill, const Call& call) {
    const int value = fill.value.to<int>();
    if (value < 0) throw Error(ErrorKind::library_error, "refused");
    ledger_.capturing ? ledger_.capturing->push_back(value) : ledger_.run({value}, call);
  }

 private:
  Ledger& ledger_;
};

class Playback final : public Replay {
 public:
  explicit Playback(Ledger& ledger) : ledger_(ledger), values_(*ledger.capturing) {}

  void launch(const Call& call) override {
    if (ledger_.refuses_launches) throw Error(ErrorKind::out_of_memory, "no room");
    ledger_.run(values_, call);
  }

 private:
  Ledger& ledger_;
  Values values_;
};

class Taping final : public Capturer, public Capture {
 public:
  Taping(Ledger& ledger, Stream& stream) : ledger_(ledger), stream_(stream) {}
  ~Taping() override { ledger_.capturing.reset(); }

  std::unique_ptr<Capture> begin(std::size_t /*max_workspace*/) override {
    ledger_.capturing.emplace();
    return std::make_unique<Taping>(ledger_, stream_);
  }
  Point join(std::span<const Point> /*points*/) override { return start; }
  Point add(Point after, Library /*library*/, const Capture::Issue& issue) override {
    issue({stream_, {}});
    return after;
  }
  Point add_if(Point, const View&, std::span<const Body>) override { throw NotCapturable(); }
  Point add_while(Point, const View&, std::int64_t, const Body&) override { throw NotCapturable(); }
  std::unique_ptr<Replay> finish() override { return std::make_unique<Playback>(ledger_); }

 private:
  Ledger& ledger_;
  Stream& stream_;
};

// The CPU's streams and events, and nothing else of it.
class CapturingEngine final : public Engine {
 public:
  CapturingEngine(const Channel& channel, Ledger& ledger)
      : cpu_(cpu_platform().make_engine(channel)), ledger_(ledger) {}

  bool captures() const override { return true; }
  std::shared_ptr<Capturer> make_capturer(Stream& stream) override {
    return std::make_shared<Taping>(ledger_, stream);
  }
  std::unique_ptr<LibraryActor> start(Library) override {
    return std::make_unique<Filling>(ledger_);
  }
  std::unique_ptr<Stream> make_stream(Priority priority) override {
    return cpu_->make_stream(priority);
  }
  bool finished(Slot slot) override { return cpu_->finished(slot); }
  void wait_for(Slot slot) override { cpu_->wait_for(slot); }
  Bases bases() const override { return cpu_->bases(); }

  void enter_thread() override {}
  std::int64_t free_memory() override { return 0; }
  void check_alive() override {}
  bool tidy() override { return false; }
  void map(const Slab&, const File&) override {}
  void unmap(const Slab&) override {}
  void protect(const Slab&, Protection) override {}
  void load_kernel(std::uint64_t, const std::string&) override {}
  void forget_kernel(std::uint64_t) override {}

 private:
  std::unique_ptr<Engine> cpu_;
  Ledger& ledger_;
};

class Convoys : public testing::TestWithParam<CompletionPolicy> {
 protected:
  Convoys() { libraries_.start(Library::memory); }
  ~Convoys() override { dispatcher_.stop(); }

  // Sends a job for each value while the dispatcher is held up, so that it finds them all waiting.
  // Returns how many graphs it launched for them.
  std::uint64_t run(const Values& values, std::optional<std::size_t> watched = {}) {
    const std::uint64_t before = channel_->progress().graphs_launched;
    ledger.ran.clear();
    failed.clear();
    send(Copy{device_->floats({1}), x_});
    EXPECT_TRUE(test::eventually([&] { return gate_.reached.exchange(false); }));
    for (std::size_t i = 0; i < values.size(); ++i) send(Fill{x_, values[i]}, i == watched);
    gate_.open = true;

    for (std::size_t i = 0; i <= values.size(); ++i) {
      std::optional<Flight::Landed> landed;
      if (!test::eventually([&] { return (landed = flight_.next_finished()).has_value(); })) break;
      if (landed->refusal) failed.push_back(static_cast<int>(i) - 1);
    }
    EXPECT_EQ(flight_.size(), 0);
    Values expected = values;
    std::erase_if(expected, [](int value) { return value < 0; });
    const std::scoped_lock lock(ledger.mutex);
    EXPECT_EQ(ledger.ran, expected);
    return channel_->progress().graphs_launched - before;
  }

  static Values counting(std::size_t count, int period) {
    Values values(count);
    for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<int>(i) % period;
    return values;
  }

  // Until all that repeats is captured. A capture holds the jobs behind it, which then go singly.
  void settle(const Values& values) {
    for (int round = 0; round < 20; ++round) run(values);
  }

  Ledger ledger;
  Values failed;  // By their places.

 private:
  struct Gate {
    std::atomic<bool> reached{false};
    std::atomic<bool> open{false};
  };

  // A Copy keeps the dispatcher until the gate opens.
  class Gated final : public LibraryActor {
   public:
    Gated(Gate& gate, std::unique_ptr<LibraryActor> rest) : gate_(gate), rest_(std::move(rest)) {}

    void issue(Opcode opcode, Reader fields, const Call& call) override {
      if (opcode != Opcode::copy) return rest_->issue(opcode, fields, call);
      gate_.reached = true;
      test::eventually([&] { return gate_.open.exchange(false); });
    }

   private:
    Gate& gate_;
    std::unique_ptr<LibraryActor> rest_;
  };

  void send(const Command auto& command, bool watched = false) {
    auto work = std::make_unique<Work>();
    record(work->program, command);
    if (watched) work->deadline = Clock::now();
    flight_.send(std::move(work));
  }

  Gate gate_;
  std::shared_ptr<FakeDevice> device_ = std::make_shared<FakeDevice>();
  View x_ = device_->floats({1});
  std::shared_ptr<const Channel> channel_ =
      std::make_shared<Channel>(Boot{.lanes = {StreamPolicy::single, 1},
                                     .completion = GetParam(),
                                     .slots = 256,
                                     .device_arena = slab_granule,
                                     .host_arena = slab_granule,
                                     .auto_graphs = AutoGraphs()});
  Ordering ordering_{channel_->boot().lanes};
  Ticket latest_ = 0;
  Flight flight_{channel_, {}, ordering_, latest_};
  CapturingEngine engine_{*channel_, ledger};
  Slabs slabs_{engine_};
  Libraries libraries_{
      [this](Library library) { return std::make_unique<Gated>(gate_, engine_.start(library)); },
      [](Library, const LibraryState&) {}};
  Dispatcher dispatcher_{engine_, *channel_, libraries_, slabs_};
  std::jthread thread_{[this] { dispatcher_.run(); }};
};
INSTANTIATE_TEST_SUITE_P(, Convoys,
                         testing::Values(CompletionPolicy::marks, CompletionPolicy::events,
                                         CompletionPolicy::host_function,
                                         CompletionPolicy::blocking));

constexpr std::size_t length = Convoy::length;

TEST_P(Convoys, JobsThatRepeatBecomeGraphsAndRunOnceEachInOrder) {
  const Values loop = counting(5 * length + 7, 3);
  EXPECT_EQ(run(counting(2 * length, 3)), 0);
  settle(loop);
  EXPECT_EQ(run(loop), 5);
  EXPECT_EQ(run(counting(length - 1, 3)), 0);
  EXPECT_EQ(run(counting(5 * length, 1000)), 0);
}

TEST_P(Convoys, AJobThatSomeoneWatchesGoesByItself) {
  const Values loop = counting(2 * length, 1);
  settle(loop);
  EXPECT_EQ(run(loop), 2);
  EXPECT_EQ(run(loop, /*watched=*/3), 1);
  EXPECT_EQ(run(counting(length, 1), /*watched=*/length - 1), 0);
}

TEST_P(Convoys, ACommandThatIsRefusedFailsOnlyItsOwnJob) {
  Values loop = counting(length, 1);
  loop[5] = -1;
  settle(loop);
  EXPECT_EQ(run(loop), 0);
  EXPECT_THAT(failed, testing::ElementsAre(5));
}

TEST_P(Convoys, IfAGraphIsRefusedItsJobsGoSingly) {
  const Values loop = counting(length, 2);
  settle(loop);
  ledger.refuses_launches = true;
  EXPECT_EQ(run(loop), 0);
  EXPECT_THAT(failed, testing::IsEmpty());
}

}  // namespace
}  // namespace outlive::detail
