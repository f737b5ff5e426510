#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "conformance/ranks.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using nn::Trainer;

// Each rank has its share of one batch of 12.
struct Regression {
  Regression(int rank, int size) {
    Tape tape;
    const nn::Scope scope(tape, 5);
    nn::Pass pass(nn::Pass::Mode::training);
    const Value rows = slice(nn::draw_indices(scope / "batch", pass, 50, {12}), 0, 12 / size * rank,
                             12 / size * (rank + 1));
    const Value x = gather(constant(tape, nn::normal(0, 1)(DType::f32, {50, 4}, 1)), rows);
    const Value loss =
        nn::squared_error(nn::Linear(scope / "layer", 4, 1)(x), sum(sin(x), 1, /*keep=*/true));
    halves = nn::minimize_in_halves(tape, loss, nn::Sgd{.rate = 0.01, .momentum = 0.5});
    halves.gradients.updates = pass.updates();
    whole = {.outputs = {loss},
             .updates = nn::minimize(tape, loss, nn::Sgd{.rate = 0.01, .momentum = 0.5})};
    whole.updates.push_back(pass.updates().front());
    network = std::move(tape).finish();
  }

  std::optional<Network> network;
  nn::SplitStep halves;
  Entry whole;
};

class CollectiveTraining : public OnEachRank {
 protected:
  static Trainer trainer_for(const World& world, const nn::TrainerOptions& options = {}) {
    const Regression model(world.rank(), world.size());
    const auto plan = [&](const Entry& entry) {
      return compile(*model.network, entry, world.device());
    };
    return {Trainer::Rank{world, plan(model.halves.gradients), plan(model.halves.update)},
            model.network->parameters(), options};
  }

  static Trainer::Observer noting(std::vector<double>& losses,
                                  std::function<void(std::int64_t)> after = {}) {
    return [&losses, after = std::move(after)](const Trainer::Step& step) {
      EXPECT_EQ(step.index, std::ssize(losses));
      losses.push_back(step.loss);
      if (after) after(step.index + 1);
    };
  }

  static void expect_undisturbed(const World& world, Trainer& trainer,
                                 const std::vector<double>& losses) {
    const Parameters parameters = trainer.parameters();
    std::vector<double> expected;
    Trainer calm = trainer_for(world);
    calm.run(trainer.steps(), noting(expected));
    EXPECT_EQ(losses, expected);
    EXPECT_TRUE(parameters == calm.parameters());
    const auto bits = std::bit_cast<std::int64_t>(parameters.at("layer.bias").item<double>());
    EXPECT_THAT(world.gather(bits).get(), testing::Each(bits));
  }
};
OUTLIVE_ON_EACH_BACKEND(CollectiveTraining);

TEST_P(CollectiveTraining, RanksLearnWhatOneWouldFromTheWholeBatch) {
  on_each_rank([](const World& world) {
    std::vector<double> losses;
    trainer_for(world).run(40, noting(losses));
    const Regression alone(0, 1);
    Parameters parameters = alone.network->parameters();
    // They differ by the order of a sum of 12 terms in f32, in each of 40 steps.
    for (const double loss : losses)
      EXPECT_NEAR(loss, alone.network->interpret(alone.whole, parameters)[0].item<double>(),
                  40 * 12 * 0x1p-24 * loss);
  });
}

TEST_P(CollectiveTraining, AllGoBackToOneSnapshotAfterAKill) {
  on_each_rank([](const World& world) {
    std::vector<double> losses;
    Trainer trainer = trainer_for(world, {.snapshot_interval = 50});
    trainer.run(150, noting(losses, [&](std::int64_t taken) {
                  if ((is_last(world) && taken == 20) || (world.rank() == 0 && taken == 120))
                    kill_worker(world.device());
                }));
    trainer.run(1, noting(losses, [&](std::int64_t) {
                  if (is_last(world)) kill_worker(world.device());
                }));
    expect_undisturbed(world, trainer, losses);
    EXPECT_EQ(trainer.restarts(), 3);
  });
}

TEST_P(CollectiveTraining, ItSurvivesKillsAtAnyMomentOnAnyRank) {
  on_each_rank([](const World& world) {
    std::vector<double> losses;
    Trainer trainer = trainer_for(world, {.snapshot_interval = 3, .max_attempts = 1000});
    std::atomic<int> kills = on_gpu() ? 1 : 8;
    const std::jthread killer([&] {
      for (std::mt19937 random(world.rank()); kills > 0; --kills) {
        std::this_thread::sleep_for(random() % 60'000 * 1us);
        kill_worker(world.device());
      }
    });
    while (std::ranges::max(world.gather(kills).get()) > 0) trainer.run(10, noting(losses));
    expect_undisturbed(world, trainer, losses);
  });
}

TEST_P(CollectiveTraining, AllWaitWhileTheDeviceOfAnyCoolsDown) {
  const DeviceOptions fragile{
      .spares = 1, .supervision = {.max_restarts = 0, .restart_window = 50ms, .cool_down = 50ms}};
  std::vector<std::jthread> ranks;
  const auto train = [](const World& world) {
    std::vector<double> losses;
    Trainer trainer = trainer_for(world, {.max_attempts = 1000});
    std::atomic<int> kills = on_gpu() ? 1 : 6;
    // Some kills come while the ranks rebuild their World after another.
    const std::jthread killer([&] {
      for (std::mt19937 random(world.rank()); kills > 0; --kills) {
        std::this_thread::sleep_for(random() % 120'000 * 1us);
        kill_worker(world.device());
      }
    });
    while (std::ranges::max(world.gather(kills).get()) > 0) trainer.run(10, noting(losses));
    expect_undisturbed(world, trainer, losses);
    EXPECT_GT(trainer.restarts(), 0);
  };
  for (World& world : World::of({open(fragile), open(fragile)}))
    ranks.emplace_back([train, own = std::move(world)] { EXPECT_NO_THROW(train(own)); });
}

TEST_P(CollectiveTraining, RanksOfDifferentPacesAgreeOnTheirSnapshotsByTime) {
  on_each_rank([](const World& world) {
    std::vector<double> losses;
    Trainer trainer = trainer_for(world, {.snapshot_period = 5ms});
    trainer.run(80, noting(losses, [&](std::int64_t taken) {
                  if (world.rank() == 0) std::this_thread::sleep_for(1ms);
                  if (is_last(world) && taken == 60) kill_worker(world.device());
                }));
    expect_undisturbed(world, trainer, losses);
    EXPECT_EQ(trainer.restarts(), 1);
  });
}

TEST_P(CollectiveTraining, AnObserverThatThrowsStopsAllAtOneStep) {
  on_each_rank([](const World& world) {
    std::vector<double> losses;
    Trainer trainer = trainer_for(world);
    const auto stopping = noting(losses, [&](std::int64_t taken) {
      if (is_last(world) && taken == 30) throw Error(ErrorKind::cancelled, "enough");
    });
    EXPECT_TRUE(throws([&] { trainer.run(500, stopping); },
                       is_last(world) ? ErrorKind::cancelled : ErrorKind::aborted));
    EXPECT_LE(trainer.steps(), 30);
    EXPECT_THAT(world.gather(trainer.steps()).get(), testing::Each(trainer.steps()));
    losses.resize(trainer.steps());
    trainer.run(20, noting(losses));
    expect_undisturbed(world, trainer, losses);
  });
}

}  // namespace
}  // namespace outlive::test
