#include <gmock/gmock.h>

#include <fstream>
#include <latch>
#include <random>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/samples.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::HasSubstr;

struct Notebook : JournalSink {
  void write(const JournalRecord& record) override { records.push_back(record); }

  ReplayReport replayed(std::string_view device = {}) const {
    std::size_t next = 0;
    return replay(
        [&] { return next < records.size() ? std::optional(records[next++]) : std::nullopt; },
        device);
  }

  std::vector<JournalRecord> records;
};

class Journals : public OnEachBackend {
 protected:
  Device recording(DeviceOptions options = {}) const {
    options.journal = notebook;
    return open(options);
  }

  static testing::AssertionResult is_faithful(const ReplayReport& report) {
    if (!report.difference) return testing::AssertionResult(report.jobs > 0);
    return testing::AssertionFailure()
           << report.difference->title << ": " << report.difference->detail;
  }

  std::shared_ptr<Notebook> notebook = std::make_shared<Notebook>();
};
OUTLIVE_ON_EACH_BACKEND(Journals);

TEST_P(Journals, EachLibraryReplaysFromAFile) {
  const TemporaryDirectory folder;
  const std::string path = folder.path() / "file: it's?";
  const Device device = open({.journal = create_journal(path)});
  for (const LibrarySample& sample : library_samples(device)) {
    Job job;
    sample.add_to(job);
    sample.spoil(device);
    device.submit(device.record(job));
    EXPECT_TRUE(sample.is_right(device));
  }
  device.flush_journal();
  const ReplayReport report = replay(open_journal(path));
  EXPECT_TRUE(is_faithful(report));
  EXPECT_THAT(report.failures, testing::IsEmpty());
  EXPECT_TRUE(throws([&] { create_journal(path); }, ErrorKind::unavailable, {"exists"}));
}

TEST_P(Journals, TrainingThroughAKillReplaysWithItsSnapshotsAndSeeds) {
  Tape tape;
  const nn::Scope scope(tape, 1);
  nn::Pass pass(nn::Pass::Mode::training);
  const Value w = tape.parameter("w", std::vector<float>{1, 2, 3});
  const Value picked = gather(w, nn::draw_indices(scope, pass, 3, {2}));
  const Value loss = sum(picked * picked);
  Entry step{.outputs = {loss}, .updates = nn::minimize(tape, loss, nn::Sgd{.rate = 0.01})};
  step.updates.push_back(pass.updates().front());
  const Network network = std::move(tape).finish();
  const Device device = recording();
  nn::Trainer trainer(compile(network, step, device), network.parameters(),
                      {.snapshot_interval = 8});
  trainer.run(20);
  kill_worker(device);
  trainer.run(20);
  device.close();
  const ReplayReport report = notebook->replayed();
  EXPECT_TRUE(is_faithful(report));
  EXPECT_GT(report.skipped, 0);
}

TEST_P(Journals, AFaultIsReproducedAfterTheWorkThatFinishedBesideIt) {
  const Device device = recording();
  const View x = device.upload(std::vector<float>{1, 2});
  Job late = job_of(trusted(delay(device, 300ms)), trusted(null_store(device)));
  late.label("the bad one");
  const Future<void> crash = device.submit(std::move(late));
  EXPECT_TRUE(device.download<float>(x).result());
  EXPECT_TRUE(fails(crash, ErrorKind::fault));
  EXPECT_TRUE(fails(device.submit(stall(device), {.run_limit = 20ms}), ErrorKind::timeout));
  device.close();
  const ReplayReport report = notebook->replayed();
  EXPECT_TRUE(is_faithful(report));
  ASSERT_EQ(report.failures.size(), 2);
  EXPECT_EQ(report.failures[0].title, "the bad one");
  EXPECT_THAT(report.failures[0].detail, HasSubstr("fails as fault"));
  EXPECT_THAT(report.failures[1].detail, HasSubstr("fails as timeout"));
}

TEST_P(Journals, AFaultThatEndedAfterARetryLeavesWhatTheRetryWrote) {
  const Device device = recording();
  EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
  const View x = device.upload(std::vector<float>{1, 2});
  device.synchronize(x).get();
  device.close();

  // As if the upload had been in flight before the fault, which then ends only after it.
  std::vector<std::vector<JournalRecord>::iterator> ends;
  for (auto each = notebook->records.begin(); each != notebook->records.end(); ++each) {
    if (each->kind == "result") ends.push_back(each);
  }
  const auto fault = ends.at(ends.size() - 3);
  std::rotate(fault, fault + 1, ends.at(ends.size() - 2) + 1);
  const ReplayReport report = notebook->replayed();
  EXPECT_TRUE(is_faithful(report));
  EXPECT_EQ(report.failures.size(), 1);
}

TEST_P(Journals, TheFirstResultThatDiffersIsReported) {
  const Device device = recording();
  const View times = device.alloc<std::int64_t>(3);
  device.download<std::int64_t>(times);
  for (const char* label : {"clock", "later"}) {
    Job job = job_of(
        jit::Launch{.kernel = kernel(device, "stamp"), .arguments = {0, times.slice(0, 1, 3)}});
    job.download<std::int64_t>(times);
    job.label(label);
    device.submit(std::move(job)).get();
  }
  device.close();
  const ReplayReport report = notebook->replayed();
  ASSERT_TRUE(report.difference);
  EXPECT_EQ(report.difference->title, "clock");
  EXPECT_THAT(report.difference->detail, HasSubstr("download 1 differs at element 1"));
}

TEST_P(Journals, ExactWorkReplaysOnTheCpu) {
  const Device device = recording();
  const View x = device.alloc<float>(5000);
  device.submit(random::Normal{.to = x, .key = {.seed = 3}});
  device.submit(jit::Launch{.kernel = kernel(device, "store"), .arguments = {x, 2.5F}});
  device.download<float>(x.slice(0, 4999, -1, -1)).get();
  device.close();
  EXPECT_TRUE(is_faithful(notebook->replayed("cpu")));
}

// With a sink that is behind, each of these would have changed or gone before it was written.
TEST_P(Journals, ItKeepsWhatWasUploadedAndDownloadedAndLetsMemoryGo) {
  struct Slow : Notebook {
    void write(const JournalRecord& record) override {
      std::this_thread::sleep_for(1ms);
      Notebook::write(record);
    }
  };
  notebook = std::make_shared<Slow>();
  const Device device = recording({.spares = 0, .memory_limit = 64 << 20});
  HostBuffer<int> frame = device.pinned<int>(1);
  for (int round = 0; round < 8; ++round) {
    const View x = device.alloc<int>(10 << 20).subrange(0, 1);
    frame[0] = round;
    device.upload(x, frame);
    device.download<int>(x, pinned).get()[0] = -1;
  }
  const View other = shared().upload(std::vector<int>(5 << 20, 7));
  const View arrived = device.alloc<int>(5 << 20);
  device.transfer(other, arrived);
  device.download<int>(arrived).get();
  device.close();
  EXPECT_TRUE(is_faithful(notebook->replayed()));
  EXPECT_GT(std::ranges::count(notebook->records, "forget", &JournalRecord::kind), 2);
}

TEST_P(Journals, JobsThatRepeatShareTheirCommands) {
  const Device device = recording({.spares = 0});
  const View x = device.alloc<int>(1);
  for (int i = 0; i < 100; ++i) device.upload(x, std::vector{i});
  device.close();
  EXPECT_EQ(std::ranges::count(notebook->records, "commands", &JournalRecord::kind), 2);
}

TEST_P(Journals, ASinkThatFailsEndsTheRecordingAndNoJob) {
  struct Full : JournalSink {
    void write(const JournalRecord& /*record*/) override {
      throw Error(ErrorKind::unavailable, "the disk is full");
    }
  };
  const Device device = open({.spares = 0, .journal = std::make_shared<Full>()});
  EXPECT_THAT(device.download(device.upload(std::vector{1, 2})).get(), testing::ElementsAre(1, 2));
  EXPECT_TRUE(throws([&] { device.flush_journal(); }, ErrorKind::unavailable, {"disk is full"}));
  EXPECT_REFUSED(shared().flush_journal(), "no journal");
}

TEST_P(Journals, ASinkThatStallsHoldsSubmitsBack) {
  struct Stalled : JournalSink {
    void write(const JournalRecord& /*record*/) override { free.wait(); }
    std::latch free{1};
  };
  const auto sink = std::make_shared<Stalled>();
  const Device device = open({.spares = 0, .queue_limit = 1 << 20, .journal = sink});
  const Fill fill{device.alloc<int>(1), 1};
  int taken = 0;
  while (taken < 100'000 && device.try_submit(fill)) ++taken;
  sink->free.count_down();
  EXPECT_LT(taken, 20'000);
  EXPECT_TRUE(device.submit(fill).result());
}

TEST_P(Journals, WhatCannotRunAgainIsNamed) {
  const Device device = recording({.spares = 0});
  if (!on_gpu()) {
    World::of({device});
    device.close();
    EXPECT_TRUE(throws([&] { notebook->replayed(); }, ErrorKind::unsupported, {"collective"}));
    EXPECT_EQ(std::ranges::count(notebook->records, "data", &JournalRecord::kind), 0);
  }
  const TemporaryDirectory folder;
  std::ofstream(folder.path() / "text") << std::string(2000, 'x');
  std::ofstream(folder.path() / "empty") << "";
  EXPECT_TRUE(throws([&] { open_journal(folder.path() / "text"); }, ErrorKind::invalid_data,
                     {"not a database"}));
  EXPECT_TRUE(throws([&] { open_journal(folder.path() / "empty"); }, ErrorKind::invalid_data,
                     {"not a journal"}));
  EXPECT_TRUE(throws([&] { open_journal(folder.path() / "none"); }, ErrorKind::unavailable,
                     {"no journal"}));
}

TEST(Journal, AnyBeginningOfOneReplaysAndAnyDamageIsFound) {
  const auto notebook = std::make_shared<Notebook>();
  const Device device = Device::open("cpu", {.spares = 0, .journal = notebook});
  device.download(device.upload(std::vector{1, 2, 3}, sealed)).get();
  device.close();
  const std::vector whole = notebook->records;
  std::mt19937 random(1);
  std::int64_t unfinished = 0;
  for (std::size_t count = 1; count <= whole.size(); ++count) {
    notebook->records.assign(whole.begin(), whole.begin() + static_cast<std::ptrdiff_t>(count));
    const ReplayReport report = notebook->replayed();
    EXPECT_FALSE(report.difference);
    EXPECT_EQ(report.jobs, std::ranges::count(notebook->records, "job", &JournalRecord::kind));
    unfinished += report.unfinished;
    std::vector<std::byte>& body = notebook->records.back().body;
    body[random() % body.size()] ^= std::byte{4};
    EXPECT_TRUE(throws([&] { notebook->replayed(); }, ErrorKind::invalid_data,
                       {"record " + std::to_string(count), "checksum"}));
  }
  EXPECT_GT(unfinished, 0);
}

}  // namespace
}  // namespace outlive::test
