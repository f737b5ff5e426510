#include "worker/dispatcher.hpp"

#include <gmock/gmock.h>

#include <future>
#include <random>
#include <thread>

#include "backend/cpu/stream.hpp"
#include "backend/platform.hpp"
#include "command/fft.hpp"
#include "command/memory.hpp"
#include "device/flight.hpp"
#include "support/backends.hpp"
#include "support/fake_device.hpp"

namespace outlive::detail {
namespace {

// Its commands touch nothing. It calls `on_issue`, and then notes the command when the stream runs
// it.
class Scripted final : public LibraryActor {
 public:
  using Script = std::function<void(Opcode, const Call&)>;
  using Note = std::function<void(Ticket)>;

  Scripted(const Script& on_issue, Note on_run) : on_issue_(on_issue), on_run_(std::move(on_run)) {}

  void issue(Opcode opcode, Reader /*fields*/, const Call& call) override {
    on_issue_(opcode, call);
    cpu::ThreadStream::run(call, [this, ticket = call.report.ticket] { on_run_(ticket); });
  }

 private:
  const Script& on_issue_;
  Note on_run_;
};

// The test plays the device. An FFT stands for a command of another library.
class Dispatching : public testing::TestWithParam<StreamPolicy> {
 protected:
  Dispatching() {
    libraries_.start(Library::memory);
    libraries_.start(Library::fft);
  }
  ~Dispatching() override { dispatcher_.stop(); }

  View buffer() { return device_->floats({2}); }
  static fft::Forward transform(const View& from, const View& to) {
    return {from, dense_view(Internals::allocation(to), DType::complex64, {1}).view({1}), 1};
  }

  Ticket send(const Command auto&... commands) {
    auto work = std::make_unique<Work>();
    (record(work->program, commands), ...);
    EXPECT_TRUE(test::eventually([&] { return in_flight() < slots; }));
    flight_.send(std::move(work));
    return latest_;
  }

  std::size_t in_flight() {
    while (const auto landed = flight_.next_finished()) {
      if (landed->refusal) failed.push_back(landed->work->route.use.ticket);
    }
    return flight_.size();
  }

  std::vector<Ticket> ran() {
    const std::scoped_lock lock(mutex_);
    return ran_;
  }

  static constexpr std::size_t slots = 8;
  Scripted::Script on_issue;
  std::vector<Ticket> failed;

 private:
  static Boot boot() {
    return {.lanes = {GetParam(), GetParam() == StreamPolicy::pooled ? 3 : library_count},
            .slots = slots,
            .device_arena = slab_granule,
            .host_arena = slab_granule};
  }

  std::mutex mutex_;
  std::vector<Ticket> ran_;
  std::shared_ptr<FakeDevice> device_ = std::make_shared<FakeDevice>();
  std::shared_ptr<const Channel> channel_ = std::make_shared<Channel>(boot());
  Ordering ordering_{channel_->boot().lanes};
  Ticket latest_ = 0;
  Flight flight_{channel_, {}, ordering_, latest_};
  std::unique_ptr<Engine> engine_ = cpu_platform().make_engine(*channel_);
  Slabs slabs_{*engine_};
  Libraries libraries_{[this](Library) {
                         return std::make_unique<Scripted>(on_issue, [this](Ticket ticket) {
                           const std::scoped_lock lock(mutex_);
                           ran_.push_back(ticket);
                         });
                       },
                       [](Library, const LibraryState&) {}};
  Dispatcher dispatcher_{*engine_, *channel_, libraries_, slabs_};
  std::jthread thread_{[this] { dispatcher_.run(); }};
};
INSTANTIATE_TEST_SUITE_P(, Dispatching,
                         testing::Values(StreamPolicy::pooled, StreamPolicy::per_actor));

TEST_P(Dispatching, ACommandThatBlocksHoldsUpOnlyTheJobsBehindIt) {
  std::promise<void> release;
  on_issue = [released = release.get_future().share()](Opcode opcode, const Call& call) {
    if (opcode != Opcode::fft) return;
    call.before_blocking();
    released.wait();
  };
  const View spectrum = buffer();
  const Ticket slow = send(transform(buffer().view({1}), spectrum));
  const Ticket free = send(Fill{buffer()});
  const Ticket behind = send(Copy{spectrum, buffer()});
  EXPECT_TRUE(test::eventually([&] { return in_flight() == 2; }));
  EXPECT_THAT(ran(), testing::ElementsAre(free));
  release.set_value();
  EXPECT_TRUE(test::eventually([&] { return in_flight() == 0; }));
  EXPECT_THAT(ran(), testing::ElementsAre(free, slow, behind));
}

TEST_P(Dispatching, WhicheverCommandsBlockOrFailEachRunsOnceAndInOrder) {
  on_issue = [](Opcode opcode, const Call& call) {
    const Ticket hash = Mark::encode(call.report.ticket) >> 32;
    if (opcode != Opcode::fft || hash % 3 == 0) return;
    call.before_blocking();
    std::this_thread::sleep_for(std::chrono::microseconds(hash % 300));
    if (call.report.ticket % 50 == 0) throw Error(ErrorKind::library_error, "refused");
  };
  std::vector<View> buffers(6);
  std::ranges::generate(buffers, [&] { return buffer(); });
  struct Sent {
    std::size_t from, to, commands;
  };
  std::vector<Sent> sent(1);
  std::mt19937 random(1);
  for (int i = 0; i < 1500; ++i) {
    const std::size_t from = random() % buffers.size();
    const std::size_t to = (from + 1 + random() % 2) % buffers.size();
    const Copy copy{buffers[from], buffers[to]};
    const bool transforms = random() % 4 == 0;
    transforms ? send(copy, transform(buffers[from].view({1}), buffers[to]), copy) : send(copy);
    sent.push_back({from, to, transforms ? 3U : 1U});
  }
  ASSERT_TRUE(test::eventually([&] { return in_flight() == 0; }));
  ASSERT_FALSE(failed.empty());
  for (const Ticket ticket : failed) sent[ticket].commands = 1;

  std::vector<Ticket> last_write(buffers.size());
  std::vector<Ticket> last_read(buffers.size());
  for (const Ticket ticket : ran()) {
    auto& [from, to, commands] = sent[ticket];
    ASSERT_LE(std::max({last_write[from], last_write[to], last_read[to]}), ticket);
    last_read[from] = std::max(last_read[from], ticket);
    last_write[to] = ticket;
    --commands;
  }
  EXPECT_THAT(sent, testing::Each(testing::Field(&Sent::commands, 0)));
}

}  // namespace
}  // namespace outlive::detail
