// Eight threads share a device. They send requests, cancel them, chain jobs, seal buffers, take
// snapshots, launch graphs, and make and drop slabs and kernels. Meanwhile workers are killed, in
// turn at any moment and during start-up, sealing, a snapshot, a graph's first launch and a
// failover. In between come kernels that write over the threads' buffers and then store through a
// null pointer.
//
// - Each thread knows every answer. It accepts an error only if enough workers were lost meanwhile,
//   which is one, or three for a replayable job.
// - A continuation counts each future, so none may be lost or resolve twice.
// - Between rounds the pools must be empty, the caller may hold no more children, descriptors,
//   shared mappings or threads than at first, and its heap may hardly have grown.
// - A second soak keeps a journal, in which each job must end once, and which must replay with no
//   difference.
//
// OUTLIVE_SOAK=full makes it longer. OUTLIVE_SOAK_SEED, which is 0 by default, fixes each thread's
// choices, but not how the threads interleave.

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>

#include "conformance/soak_client.hpp"

namespace outlive::test::soak {
namespace {

constexpr int client_count = 8;

// Queues and tables keep the capacity of their busiest moment.
constexpr std::int64_t most_heap_growth = 256 << 10;

using Holdings = std::map<std::string, std::int64_t>;

std::int64_t shared_mappings() {
  std::ifstream mappings("/proc/self/maps");
  std::int64_t count = 0;
  for (std::string line; std::getline(mappings, line);)
    count += line.find("/memfd:") != std::string::npos ? 1 : 0;
  return count;
}

Holdings holdings() {
  return {{"children", std::ssize(children_of(::getpid()))},
          {"descriptors", open_descriptors(::getpid())},
          {"shared mappings", shared_mappings()},
          {"threads", status_number(::getpid(), "Threads")}};
}

// Less is possible, since a thread that has been joined may still be listed for a while.
bool is_within(const Holdings& now, const Holdings& limits) {
  return std::ranges::all_of(
      now, [&](const auto& held) { return held.second <= limits.at(held.first); });
}

class Soak {
 public:
  explicit Soak(const std::function<Device(DeviceOptions)>& open,
                std::shared_ptr<JournalSink> journal = nullptr)
      : device_(open({.queue_limit = 24,
                      .in_flight_limit = 12,
                      .supervision = {.max_restarts = 1'000'000, .restart_window = 1s},
                      .journal = std::move(journal)})) {
    run_until(0);  // Whatever starts on first use has then started.
    at_first_ = holdings();
  }

  // Rests `rounds` times on the way, to compare what this process holds.
  void run(int strikes, int rounds, std::optional<std::int64_t> heap_allowance) {
    const std::int64_t heap_at_first = heap_in_use();
    for (int round = 1; round <= rounds && !testing::Test::HasFailure(); ++round) {
      run_until(strikes * round / rounds);
      Holdings now;
      EXPECT_TRUE(eventually([&] { return is_within(now = holdings(), at_first_); }))
          << testing::PrintToString(now) << " after " << testing::PrintToString(at_first_);
      const std::int64_t heap_growth = heap_in_use() - heap_at_first;
      EXPECT_LE(heap_growth, heap_allowance.value_or(heap_growth));
      std::cout << saboteur_.kills() << " kills, " << saboteur_.faults() << " null stores, "
                << ledger_.futures << " futures, " << ledger_.right_answers << " right answers, "
                << ledger_.failures << " errors, " << heap_growth << " more bytes of heap\n"
                << std::flush;
    }
  }

 private:
  // On the CPU, null stores come on top.
  int struck() const {
    return saboteur_.kills() + (device_.info().backend == Backend::cpu ? 0 : saboteur_.faults());
  }

  void run_until(int strikes) {
    work_until(strikes);
    await("all jobs to end", [&] { return device_.load().queue_depth == 0; });
    await("each future to resolve once", [&] { return ledger_.resolutions == ledger_.futures; });
    await("all memory to be free", [&] {
      device_.trim();
      const Load load = device_.load();
      return load.memory.reserved == 0 && load.pinned.reserved == 0;
    });
    await("a worker and its spares, and no other", [&] {
      return device_.health().warm_spares == DeviceOptions().spares &&
             std::ssize(saboteur_.workers()) == DeviceOptions().spares + 1;
    });
  }

  // After the last strike each client takes each step once more, and then has no excuse to fail.
  void work_until(int strikes) {
    const View weights = sealed_weights(device_);
    device_.synchronize().get();
    std::vector<std::jthread> clients;
    clients.reserve(client_count);
    for (int i = 0; i < client_count; ++i) {
      clients.emplace_back([&, seed = dice_.below(1 << 30)](const std::stop_token& calm) {
        try {
          Client client(device_, weights, saboteur_, ledger_, seed);
          while (!calm.stop_requested()) client.take_any_step();
          client.take_each_step();
        } catch (const std::exception& error) {
          ADD_FAILURE() << error.what();
        }
      });
    }
    while (struck() < strikes && !testing::Test::HasFailure()) {
      const std::int64_t due = ledger_.steps + dice_.below(dice_.among({1, 8, 64}));
      await("the clients to get on", [&] { return ledger_.steps >= due; });
      saboteur_.strike();
    }
    for (std::jthread& client : clients) client.request_stop();
  }

  std::vector<int> strangers_ = children_of(::getpid());
  Dice dice_{std::stoull('0' + environment_variable("OUTLIVE_SOAK_SEED"))};
  Ledger ledger_;
  Device device_;
  Saboteur saboteur_{device_, strangers_, static_cast<std::uint64_t>(dice_.below(1 << 30))};
  Holdings at_first_;
};

class Soaking : public OnEachBackend {
 protected:
  static bool full() { return environment_variable("OUTLIVE_SOAK") == "full"; }

  // The short forms strike at each kind of moment at least once.
  static int strikes() { return on_gpu() ? (full() ? 50 : 10) : (full() ? 1000 : 30); }
};
OUTLIVE_ON_EACH_BACKEND(Soaking);

TEST_P(Soaking, KillsAtAnyMomentCostNoAnswerNoFutureAndNoResource) {
  Soak(open).run(strikes(), full() ? 10 : 2, most_heap_growth);
}

// A journal's tables grow for a long time before it forgets, so the heap is not compared.
TEST_P(Soaking, AJournalOfKillsHasEachJobEndOnceAndReplays) {
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "journal";
  Soak(open, create_journal(path)).run(std::max(10, strikes() / 5), 1, std::nullopt);
  const ReplayReport report = replay(open_journal(path));
  EXPECT_GT(report.jobs, 0);
  EXPECT_EQ(report.unfinished, 0);
  EXPECT_FALSE(report.difference) << report.difference->title << ": " << report.difference->detail;
}

}  // namespace
}  // namespace outlive::test::soak
