#include <gmock/gmock.h>

#include <atomic>
#include <random>
#include <thread>

#include <outlive/nn/gpt.hpp>

#include "nn/snapshot_schedule.hpp"
#include "support/backends.hpp"
#include "support/digest.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using nn::Trainer;

// A small classifier with each kind of state: moments, a step and two keys. Nearly all tests share
// its step, since a plan takes seconds to compile.
struct Classifier {
  static constexpr std::int64_t never = -1;

  Classifier() {
    Tape tape;
    const nn::Scope scope(tape, 5);
    const Value points = constant(tape, nn::normal(0, 1)(DType::f32, {50, 4}, 1));
    const Value labels = argmax(points, 1);
    const nn::Linear layer(scope / "layer", 4, 4);

    nn::Pass pass(nn::Pass::Mode::training);
    // The state "bad_step" names a step whose indices are out of range.
    const Value is_bad =
        equal(scope.state("bad_step", never), (scope / "optimizer").state("step", std::int64_t{0}));
    const Value rows =
        nn::draw_indices(scope / "batch", pass, 50, {8}) + cast(is_bad, DType::i64) * 50;
    const Value batch = nn::Dropout(scope / "dropout", 0.1)(gather(points, rows), pass);
    const Value loss = nn::cross_entropy(layer(batch), gather(labels, rows));
    step = {.outputs = {loss}, .updates = nn::minimize(tape, loss, nn::Adam{.rate = 0.01})};
    step.updates.insert(step.updates.end(), pass.updates().begin(), pass.updates().end());

    x = tape.input("x", DType::f32, {4});
    logits = layer(x);
    network = std::move(tape).finish();
    initial = network->parameters();
  }

  Plan plan(const Device& device, Numerics numerics = Numerics::exact) const {
    return compile(*network, step, device, {.numerics = numerics});
  }

  std::optional<Network> network;
  Parameters initial;
  Entry step;
  Value x;
  Value logits;
};

// Its one step is long enough to be caught running.
struct SlowStep {
  explicit SlowStep(std::int64_t size) {
    Tape tape;
    const Value w = tape.parameter("w", Tensor::filled(DType::f32, {size, 1}, 1));
    const Value square = tanh(w + transpose(w));
    step = {.outputs = {sum(tanh(matmul(square, square)))}, .updates = {{w, w}}};
    network = std::move(tape).finish();
  }

  std::optional<Network> network;
  Entry step;
};

// The steps that a device has finished, with replays, since each downloads its loss.
std::int64_t steps_run_on(const Device& device) {
  return static_cast<std::int64_t>(device.load().bytes_downloaded / sizeof(double));
}

struct Outcome {
  std::vector<double> losses;
  Parameters parameters;
};

class Training : public OnEachBackend {
 protected:
  Outcome interpreted(std::int64_t steps) const {
    Outcome outcome{{}, model.initial};
    while (std::ssize(outcome.losses) < steps) {
      outcome.losses.push_back(
          model.network->interpret(model.step, outcome.parameters)[0].item<double>());
    }
    return outcome;
  }

  // Notes each loss, and then calls `after` with the number of steps so far.
  Trainer::Observer noting(std::function<void(std::int64_t)> after = {}) {
    return [this, after = std::move(after)](const Trainer::Step& step) {
      EXPECT_EQ(step.index, std::ssize(losses));
      losses.push_back(step.loss);
      if (after) after(step.index + 1);
    };
  }

  void expect_outcome(Trainer& trainer, const Outcome& expected) const {
    EXPECT_EQ(losses, expected.losses);
    EXPECT_EQ(trainer.steps(), std::ssize(expected.losses));
    EXPECT_TRUE(trainer.parameters() == expected.parameters);
  }

  static void fault(const Device& device) {
    EXPECT_FALSE(device.submit(null_store(device)).result());
  }

  Classifier model;
  std::vector<double> losses;
};

TEST_P(Training, GivesTheInterpretersBitsHoweverItsStepsAreGrouped) {
  const Plan plan = model.plan(shared());
  const Outcome expected = interpreted(300);
  EXPECT_LT(expected.losses.back(), expected.losses.front());
  for (const std::int64_t interval : {std::int64_t{1}, std::int64_t{37}, INT64_MAX}) {
    losses.clear();
    Trainer trainer(plan, model.initial, {.snapshot_interval = interval});
    for (const std::int64_t count : {0, 1, 170, 129}) trainer.run(count, noting());
    expect_outcome(trainer, expected);
    EXPECT_EQ(trainer.restarts(), 0);
  }
}

TEST_P(Training, ShortStepsShareJobsAndStayAheadOfTheObserver) {
  const Device device = open();
  Trainer trainer(model.plan(device), model.initial);
  const std::uint64_t before = device.load().bytes_downloaded;
  trainer.run(256, [&](const Trainer::Step& step) {
    if (step.index > 0) return;
    device.synchronize().get();
    EXPECT_GE(device.load().bytes_downloaded - before, 64 * sizeof(double));
  });
}

TEST_P(Training, EndsOnTheSameBitsAfterAKillAndAFault) {
  const Device device = open();
  for (const Numerics numerics : {Numerics::exact, Numerics::repeatable}) {
    const Plan plan = model.plan(device, numerics);
    losses.clear();
    Trainer calm(plan, model.initial);
    calm.run(1500, noting());
    const Outcome expected{std::exchange(losses, {}), calm.parameters()};

    // One comes before the first update of the snapshot, and one after it.
    Trainer trainer(plan, model.initial, {.snapshot_interval = 600});
    trainer.run(1500, noting([&](std::int64_t taken) {
                  if (taken == 10) kill_worker(device);
                  if (taken == 1300) fault(device);
                }));
    expect_outcome(trainer, expected);
    EXPECT_EQ(trainer.restarts(), 2);
  }
}

TEST_P(Training, AGptInBf16EndsOnOneDigestInExactTensorCore) {
  constexpr std::int64_t vocabulary = 48;
  constexpr std::int64_t context = 72;
  Tape tape;
  const nn::Scope scope(tape, 9);
  nn::Pass pass(nn::Pass::Mode::training);
  // Each text counts in steps of its own, so a token tells nothing without those before it.
  const Value stride = nn::draw_indices(scope / "batch", pass, 5, {4, 1}) + 1;
  const Value texts = arange(tape, context + 1) * stride % vocabulary;
  const nn::Gpt gpt(scope / "gpt", {.vocabulary = vocabulary,
                                    .context = context,
                                    .layers = 1,
                                    .width = 64,
                                    .heads = 2,
                                    .compute = DType::bf16});
  const Value loss =
      nn::cross_entropy(gpt(slice(texts, 1, 0, context), pass), slice(texts, 1, 1, context + 1));
  Entry step{.outputs = {loss}, .updates = nn::minimize(tape, loss, nn::AdamW{.rate = 0.01})};
  step.updates.insert(step.updates.end(), pass.updates().begin(), pass.updates().end());
  const Network network = std::move(tape).finish();

  const Device device = open();
  const Plan plan = compile(network, step, device, {.numerics = Numerics::exact_tensor_core});
  Parameters interpreted = network.parameters();
  network.interpret(step, interpreted, {}, Numerics::exact_tensor_core);
  for (const bool disturbed : {false, true}) {
    losses.clear();
    Trainer trainer(plan, network.parameters(), {.snapshot_interval = 16});
    trainer.run(1, noting());
    EXPECT_TRUE(trainer.parameters() == interpreted);
    trainer.run(24, noting());
    if (disturbed) fault(device);
    trainer.run(15, noting());
    EXPECT_EQ(trainer.restarts(), disturbed ? 1 : 0);
    EXPECT_LT(losses.back(), losses.front() / 2);
    Digest digest;
    for (const auto& [name, tensor] : trainer.parameters()) digest.add(tensor);
    EXPECT_EQ(digest.value, 0x422eccf89676a8a5U);
  }
}

TEST_P(Training, AFaultThatSpoilsASnapshotLeavesTheOneBefore) {
  const Device device = open();
  const Plan plan = model.plan(device);
  // A snapshot waits for this job, and so for its fault.
  const Graph late_fault = device.record(job_of(delay(device, 200ms), null_store(device)));
  device.submit(late_fault);
  Trainer trainer(plan, model.initial, {.snapshot_interval = 20});
  trainer.run(70, noting([&](std::int64_t taken) {
                if (taken == 40) device.submit(late_fault);
              }));
  expect_outcome(trainer, interpreted(70));
  EXPECT_GE(trainer.restarts(), 1);
}

TEST_P(Training, SurvivesKillsAtAnyMoment) {
  const Device device = open({.supervision = {.max_restarts = 1000}});
  const Plan plan = model.plan(device);
  // So short an interval puts much of the time into updates, and a kill with no pause before it
  // meets the restore.
  Trainer trainer(plan, model.initial, {.snapshot_interval = 3, .max_attempts = 1000});
  std::atomic<bool> calm = false;
  const std::jthread killer([&] {
    std::mt19937 random(1);
    for (int kills = on_gpu() ? 3 : 40; kills > 0; --kills) {
      if (kills % 2 == 0) std::this_thread::sleep_for(random() % 3000 * 1us);
      kill_worker(device);
    }
    calm = true;
  });
  while (!calm) trainer.run(10, noting());

  const std::vector<double> disturbed = std::exchange(losses, {});
  Trainer undisturbed(plan, model.initial);
  undisturbed.run(trainer.steps(), noting());
  expect_outcome(trainer, {disturbed, undisturbed.parameters()});
  EXPECT_GT(trainer.restarts(), 0);
}

TEST_P(Training, FaultsBetweenWhichStepsEndAreNotCountedAgainstIt) {
  const Device device = open();
  Trainer trainer(model.plan(device), model.initial, {.snapshot_interval = 10, .max_attempts = 2});
  trainer.run(40, noting([&](std::int64_t taken) {
                if (taken % 10 == 0 && taken < 40) fault(device);
              }));
  expect_outcome(trainer, interpreted(40));
  EXPECT_EQ(trainer.restarts(), 3);
}

TEST_P(Training, MakesProgressThoughANeighbourFaultsBeforeAReplayCouldEnd) {
  const Device device = open();
  const Plan plan = model.plan(device);
  const jit::Launch bad = null_store(device);
  // None of these faults is its own, so one attempt is enough.
  Trainer trainer(plan, model.initial, {.max_attempts = 1});
  trainer.run(1000, noting());

  // Each undoes at most about 250 steps, so that far fewer than 100 fit into the work that is left.
  const int most_faults = on_gpu() ? 3 : 100;
  std::atomic<int> faults = 1;
  EXPECT_FALSE(device.submit(bad).result());
  std::jthread neighbour([&](const std::stop_token& stop) {
    for (std::int64_t due = steps_run_on(device) + 250; !stop.stop_requested();) {
      std::this_thread::sleep_for(100us);
      if (faults == most_faults || steps_run_on(device) < due) continue;
      EXPECT_FALSE(device.submit(bad).result());
      ++faults;
      due = steps_run_on(device) + 250;
    }
  });
  EXPECT_EQ(trainer.parameters().at("optimizer.step"), Tensor(std::int64_t{1000}));
  trainer.run(500, noting());
  const Outcome disturbed{std::exchange(losses, {}), trainer.parameters()};
  neighbour = {};
  EXPECT_LT(faults, 100);

  Trainer calm(plan, model.initial);
  calm.run(1500, noting());
  expect_outcome(calm, disturbed);
}

TEST_P(Training, SnapshotsByTimeWhereStepsAreSlow) {
  const Device device = open();
  Trainer trainer(model.plan(device), model.initial, {.snapshot_period = 20ms});
  // No more than 20 of these steps fit into a period.
  for (int calls = 0; calls < 10; ++calls)
    trainer.run(13, noting([](std::int64_t) { std::this_thread::sleep_for(1ms); }));
  kill_worker(device);
  const std::int64_t before = steps_run_on(device);
  trainer.run(1, noting());
  EXPECT_LE(steps_run_on(device) - before, 20 + 1);
  expect_outcome(trainer, interpreted(131));
}

TEST_P(Training, WaitsWhileItsDeviceCoolsDown) {
  std::atomic<int> cool_downs = 0;
  const auto count = [&](const Error& error) {
    if (error.kind() == ErrorKind::device_failed) ++cool_downs;
    return Directive::resume;
  };
  const Device device =
      open({.supervision = {.max_restarts = 0, .decider = count, .cool_down = 200ms}});
  Trainer trainer(model.plan(device), model.initial, {.snapshot_interval = 10, .max_attempts = 1});
  // At the end of an interval nothing is in flight, so no kill can be held against a step.
  const auto kill = [&] {
    const int before = cool_downs;
    kill_worker(device);
    EXPECT_TRUE(eventually([&] { return cool_downs > before; }));
  };
  trainer.run(30, noting([&](std::int64_t taken) {
                if (taken == 10) kill();
              }));
  kill();
  expect_outcome(trainer, interpreted(30));
  EXPECT_EQ(trainer.restarts(), 2);
}

TEST_P(Training, ReadingItsParametersRecoversToo) {
  const Device device = open();
  const Plan predict =
      compile(*model.network, {model.logits}, device, {.numerics = Numerics::exact});
  const std::vector<Feed> feeds{{model.x, std::vector<float>{1, 2, 3, 4}}};
  const Outcome expected = interpreted(30);

  Trainer trainer(model.plan(device), model.initial);
  trainer.run(30, noting());
  fault(device);
  EXPECT_TRUE(trainer.evaluate(predict, feeds) ==
              model.network->interpret({model.logits}, expected.parameters, feeds));
  fault(device);
  expect_outcome(trainer, expected);
  EXPECT_EQ(trainer.restarts(), 2);

  EXPECT_REFUSED(trainer.evaluate(predict), "x");
  EXPECT_REFUSED(Trainer(predict, model.initial), "one output of one element");
}

TEST_P(Training, ItReplaysTheBatchesThatItTookFromTheHost) {
  Tape tape;
  const Value x = tape.input("x", DType::f32, {2});
  const Value total = tape.state("total", Tensor(0.0F));
  const Entry step{{x}, {total}, {{total, 2 * total + sum(x)}}};
  const Network network = std::move(tape).finish();
  const Device device = open();
  Trainer trainer(compile(network, step, device), network.parameters(), {.max_kept_bytes = 24});
  EXPECT_REFUSED(trainer.run(1), "needs batches");

  int given = 0;
  const auto batches = [&]() -> std::optional<std::vector<Tensor>> {
    if (given == 10) return std::nullopt;
    return std::vector{Tensor(std::vector{static_cast<float>(given++), 1.0F})};
  };
  trainer.run(5, {}, batches);
  fault(device);
  trainer.run(20, {}, batches);
  EXPECT_EQ(trainer.steps(), 10);
  EXPECT_EQ(trainer.restarts(), 1);
  EXPECT_EQ(trainer.parameters().at("total").item<float>(), 2036);  // Of (i + 1) 2^(9 - i).
}

enum class Mishap : std::uint8_t { observer, bad_step, lost_worker };

// The Trainer asks for the fourth batch while the first step is in flight. That batch is a misfit
// or an error, and then the mishap befalls an earlier step.
void expect_refusal_after(Mishap mishap, bool misfit, Trainer trainer,
                          const std::function<void()>& lose_worker) {
  int given = 0;
  const auto batches = [&]() -> std::optional<std::vector<Tensor>> {
    const int index = given++;
    if (index == 0 && mishap == Mishap::lost_worker) lose_worker();
    if (index == 3 && !misfit) throw Error(ErrorKind::unavailable, "unreadable");
    const std::int64_t row = index == 1 && mishap == Mishap::bad_step ? 7 : 0;
    return std::vector{Tensor(std::vector(index == 3 ? 2 : 1, row))};
  };
  const auto observer = [&](const Trainer::Step& each) {
    if (each.index == 0 && mishap == Mishap::observer) throw Error(ErrorKind::invalid_data, "no");
  };
  const auto run = [&] { trainer.run(6, observer, batches); };
  const std::int64_t good = mishap == Mishap::bad_step ? 2 : 3;
  if (mishap != Mishap::lost_worker) {
    EXPECT_TRUE(throws(run, ErrorKind::invalid_data));
    EXPECT_EQ(trainer.batches_ahead(), good - 1 + static_cast<int>(misfit));
  }
  EXPECT_TRUE(throws(run, misfit ? ErrorKind::invalid_argument : ErrorKind::unavailable,
                     {misfit ? "the batch of step " + std::to_string(good) : "unreadable"}));
  EXPECT_EQ(given, 4);
  EXPECT_EQ(trainer.steps(), good);
  EXPECT_EQ(trainer.batches_ahead(), 0);
  run();
  EXPECT_EQ(trainer.parameters().at("total").item<float>(), good + 6);
}

TEST_P(Training, ARefusedBatchWaitsInItsPlaceBehindOtherErrors) {
  Tape tape;
  const Value row = tape.input("row", DType::i64, {1});
  const Value total = tape.state("total", Tensor(0.0F));
  const Value table = constant(tape, Tensor(std::vector{1.0F, 2.0F}));
  const Entry step{{row}, {total}, {{total, total + sum(gather(table, row))}}};
  const Network network = std::move(tape).finish();
  const Device device = open();
  const Plan plan = compile(network, step, device);
  for (const Mishap mishap : {Mishap::observer, Mishap::bad_step, Mishap::lost_worker}) {
    for (const bool misfit : {false, true})
      expect_refusal_after(mishap, misfit, {plan, network.parameters()}, [&] { fault(device); });
  }
}

TEST_P(Training, BadDataStopsItAtThatStepWithTheStepsBeforeKept) {
  model.initial["bad_step"] = std::int64_t{77};
  Trainer trainer(model.plan(shared()), model.initial);
  for (int tries = 0; tries < 2; ++tries) {
    EXPECT_TRUE(throws([&] { trainer.run(500, noting()); }, ErrorKind::invalid_data, {"step 77:"}));
    expect_outcome(trainer, interpreted(77));
  }
  EXPECT_EQ(trainer.restarts(), 0);
}

TEST_P(Training, AnObserverThatThrowsMakesItsStepTheLast) {
  Trainer trainer(model.plan(shared()), model.initial, {.snapshot_interval = 128});
  // Of a kind that the Trainer would recover from, were it the device's.
  const Trainer::Observer observer = noting([](std::int64_t taken) {
    if (taken == 130) throw Error(ErrorKind::stale_buffer, "enough");
  });
  EXPECT_TRUE(throws([&] { trainer.run(1000, observer); }, ErrorKind::stale_buffer, {"enough"}));
  expect_outcome(trainer, interpreted(130));
  trainer.run(20, observer);
  expect_outcome(trainer, interpreted(150));
  EXPECT_EQ(trainer.restarts(), 0);
}

TEST_P(Training, GivesUpOnAStepThatLosesAWorkerEveryTime) {
  const SlowStep slow(on_gpu() ? 16384 : 2048);
  const Network& network = *slow.network;
  const Device device = open();
  Trainer trainer(compile(network, slow.step, device), network.parameters(),
                  {.max_attempts = 2, .run_limit = 1us});

  EXPECT_TRUE(throws([&] { trainer.run(1, noting()); }, ErrorKind::timeout,
                     {"gave up at step 0", "2 attempts", "run limit"}));
  EXPECT_EQ(device.health().generation, 2);
  expect_outcome(trainer, {{}, network.parameters()});
}

TEST_P(Training, GivesUpOnAStepUnderWhichWorkersKeepDyingThoughItsDeviceCoolsDown) {
  const SlowStep slow(on_gpu() ? 16384 : 2048);
  for (const int max_restarts : {1000, 0}) {
    const Device device = open({.supervision = {.max_restarts = max_restarts, .cool_down = 10ms}});
    Trainer trainer(compile(*slow.network, slow.step, device), slow.network->parameters(),
                    {.max_attempts = 2});
    // As the kernel would, if the step took too much memory.
    const std::jthread killer([&](const std::stop_token& stop) {
      for (int busy = 0; !stop.stop_requested(); std::this_thread::sleep_for(1ms)) {
        busy = device.load().in_flight > 0 ? busy + 1 : 0;
        if (busy < 10) continue;
        kill_worker(device);
        busy = 0;
      }
    });
    EXPECT_THAT([&] { trainer.run(20); },
                testing::ThrowsMessage<Error>(testing::HasSubstr("2 attempts")));
  }
}

TEST_P(Training, EndsWhenItsDeviceDoes) {
  const Device device =
      open({.supervision = {.decider = [](const Error&) { return Directive::escalate; }}});
  Trainer trainer(model.plan(device), model.initial);
  const Trainer::Observer observer = noting([&](std::int64_t taken) {
    if (taken == 1) fault(device);
  });
  EXPECT_TRUE(throws([&] { trainer.run(5000, observer); }, ErrorKind::device_failed));
}

TEST_P(Training, RefusesMistakes) {
  const Plan plan = model.plan(shared());
  EXPECT_REFUSED(Trainer(Plan(), model.initial));
  EXPECT_REFUSED(Trainer(plan, {}));
  EXPECT_REFUSED(Trainer(plan, model.initial, {.snapshot_interval = 0}), "positive");
  EXPECT_REFUSED(Trainer(plan, model.initial, {.snapshot_period = 0s}), "positive");
  EXPECT_REFUSED(Trainer(plan, model.initial, {.max_attempts = 0}), "positive");
  EXPECT_REFUSED(Trainer(plan, model.initial, {.run_limit = 0s}), "positive");

  Trainer trainer(plan, model.initial);
  EXPECT_REFUSED(trainer.run(-1), "-1");
  EXPECT_REFUSED(trainer.evaluate(plan), "updates");
  trainer.run(1, noting([&](std::int64_t) {
                EXPECT_REFUSED(trainer.parameters(), "observer");
                EXPECT_REFUSED(trainer.run(1), "observer");
              }));
  expect_outcome(trainer, interpreted(1));
}

OUTLIVE_ON_EACH_BACKEND(Training);

TEST(SnapshotSchedule, KeepsAFairShareOfTheStepsHoweverOftenFaultsCome) {
  for (const std::int64_t between_faults : {2, 3, 17, 250, 1023, 5000}) {
    nn::SnapshotSchedule schedule({}, 8);
    std::int64_t saved = 0;
    for (int faults = 0; faults < 100; ++faults) {
      std::int64_t unsaved = 0;
      for (std::int64_t left = between_faults; left > 0;) {
        const std::int64_t steps = std::min(schedule.room(), left);
        if (steps > 0) {
          schedule.ran(steps, steps * 10us);
        } else {
          schedule.saved();
          saved += std::exchange(unsaved, 0);
        }
        unsaved += steps;
        left -= steps;
      }
      ASSERT_LE(unsaved, 1024);
      schedule.lost(unsaved);
      schedule.restored();
    }
    // The first fault may undo all. Later, an interval is lost after one of half its length.
    EXPECT_GE(saved, 99 * between_faults / 3) << between_faults;
  }
}

TEST(SnapshotSchedule, ReturnsToItsIntervalAndSavesEachStepThatOutlastsItsPeriod) {
  nn::SnapshotSchedule schedule({.snapshot_interval = 100}, 8);
  schedule.ran(8, 8us);
  schedule.lost(8);
  schedule.restored();
  for (const std::int64_t room : {4, 8, 16, 32, 64, 100, 100}) {
    ASSERT_EQ(schedule.room(), room);
    schedule.ran(room, room * 1us);
    schedule.saved();
  }
  schedule.ran(1, 1min);
  EXPECT_EQ(schedule.room(), 0);
  schedule.saved();
  EXPECT_EQ(schedule.room(), 1);
}

std::vector<std::int64_t> drawn(std::int64_t count) {
  Tape tape;
  nn::Pass pass(nn::Pass::Mode::training);
  const Value first = nn::draw_indices(nn::Scope(tape), pass, count, {3000});
  const Value both = concatenate({first, nn::draw_indices(nn::Scope(tape), pass, count, {3000})});
  const Network network = std::move(tape).finish();
  return network.interpret({both}, network.parameters())[0].to<std::int64_t>();
}

TEST(DrawIndices, AreEvenInTheirHighAndLowBits) {
  for (const std::int64_t count : {std::int64_t{3}, std::int64_t{3} << 40}) {
    std::array<int, 3> high{};
    std::array<int, 3> low{};
    for (const std::int64_t index : drawn(count)) {
      ++high.at(index / (count / 3));
      ++low.at(index % 3);
    }
    // The deviation is 37.
    const auto near_a_third = testing::Each(testing::AllOf(testing::Gt(1850), testing::Lt(2150)));
    EXPECT_THAT(high, near_a_third);
    EXPECT_THAT(low, near_a_third);
  }
}

TEST(DrawIndices, NeverRepeatADraw) {
  // An f32 draw has only 2^24 values, and a key that stood still would give each twice.
  std::vector<std::int64_t> indices = drawn(std::int64_t{1} << 53);
  EXPECT_TRUE(std::ranges::any_of(indices, [](std::int64_t index) { return index % 2 == 1; }));
  std::ranges::sort(indices);
  EXPECT_EQ(std::ranges::adjacent_find(indices), indices.end());
  EXPECT_REFUSED(drawn(0), "from 1");
}

}  // namespace
}  // namespace outlive::test
