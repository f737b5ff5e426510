#include "device/overlaps.hpp"

#include <gtest/gtest.h>

#include <random>

#include "command/memory.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail {
namespace {

// Plays a device whose jobs start and end at random moments, whose marks come late, and which
// answers probes when it likes.
class OverlapSimulation {
 public:
  explicit OverlapSimulation(unsigned seed) : random_(seed) {
    while (buffers_.size() < 6) buffers_.push_back(device_->floats({1}));
  }

  void step() {
    ++now_;
    const std::size_t lane = random_() % lanes_.count();
    switch (random_() % 8) {
      case 0: return jobs_.size() < slots ? send() : void();
      case 1: return channel_.progress().marked[lane].store(ended_[lane]);
      case 2: return answer();
      case 3: return overlaps_.update(jobs_.size());
      default: return advance(lane);
    }
  }

  // No job is released while an untrusted one runs that started before its end.
  void check() const {
    for (const Simulated& job : jobs_) {
      if (!released(job)) continue;
      ASSERT_NE(job.end, 0);
      for (const Simulated& other : jobs_)
        ASSERT_FALSE(other.untrusted && other.start != 0 && other.start < job.end &&
                     other.end == 0);
    }
  }

  bool all_released() const {
    return jobs_.size() == slots &&
           std::ranges::all_of(jobs_, [&](const Simulated& job) { return released(job); });
  }

 private:
  static constexpr std::size_t slots = 40;

  struct Simulated {
    Program program;
    Route route{};
    bool untrusted = false;
    int start = 0;
    int end = 0;
  };

  bool released(const Simulated& job) const {
    return job.route.use.ticket <= overlaps_.released(job.route.use.lane);
  }

  void send() {
    Simulated& job = jobs_.emplace_back();
    const std::size_t from = random_() % buffers_.size();
    record(job.program,
           Copy{buffers_[from], buffers_[(from + 1 + random_() % 2) % buffers_.size()]});
    job.route = ordering_.place(job.program, random_() % 3 == 0 ? Priority::high : Priority::normal,
                                jobs_.size(), static_cast<Slot>(jobs_.size() - 1));
    job.untrusted = random_() % 2 == 0;
    if (job.untrusted) overlaps_.add(job.route, ordering_.follows(job.route));
  }

  Simulated* first_unfinished(std::size_t lane) {
    const auto found = std::ranges::find_if(
        jobs_, [&](const Simulated& job) { return job.route.use.lane == lane && job.end == 0; });
    return found != jobs_.end() ? &*found : nullptr;
  }

  void advance(std::size_t lane) {
    Simulated* job = first_unfinished(lane);
    if (job == nullptr) return;
    if (job->start != 0) {
      job->end = now_;
      ended_[lane] = job->route.use.ticket;
    } else if (std::ranges::all_of(job->route.waits,
                                   [&](Slot slot) { return jobs_[slot].end != 0; })) {
      job->start = now_;
    }
  }

  void answer() {
    Progress& progress = channel_.progress();
    if (progress.answered.load(UINT32_MAX) == channel_.last_probe()) return;
    for (std::size_t lane = 0; lane < lanes_.count(); ++lane) {
      const Simulated* job = first_unfinished(lane);
      progress.unfinished[lane].store(job != nullptr ? job->route.use.ticket : 0);
    }
    progress.answered.store(channel_.last_probe());
  }

  std::mt19937 random_;
  std::shared_ptr<FakeDevice> device_ = std::make_shared<FakeDevice>();
  std::vector<View> buffers_;
  Lanes lanes_{StreamPolicy::pooled, 2};
  Channel channel_{Boot{.lanes = lanes_, .slots = slots}};
  Ordering ordering_{lanes_};
  Overlaps overlaps_{channel_};
  std::deque<Simulated> jobs_;
  LaneTickets ended_{};
  int now_ = 0;
};

TEST(Overlapping, NoJobIsReleasedBesideUntrustedCodeAndAllAreInTheEnd) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    OverlapSimulation simulation(seed);
    for (int steps = 0; !simulation.all_released(); ++steps) {
      ASSERT_LT(steps, 20'000) << "seed " << seed;
      simulation.step();
      ASSERT_NO_FATAL_FAILURE(simulation.check()) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace outlive::detail
