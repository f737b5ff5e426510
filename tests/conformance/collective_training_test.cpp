#include <gmock/gmock.h>

#include <bit>
#include <random>

#include "conformance/ranks.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using nn::Trainer;

// Each rank has its share of one batch of 12. Unless a test says otherwise, the weight and the bias
// have a bucket each.
struct Regression {
  Regression(int rank, int size, std::optional<std::int64_t> bucket_bytes = 1) {
    Tape tape;
    const nn::Scope scope(tape, 5);
    nn::Pass pass(nn::Pass::Mode::training);
    const Value rows = slice(nn::draw_indices(scope / "batch", pass, 50, {12}), 0, 12 / size * rank,
                             12 / size * (rank + 1));
    const Value x = gather(constant(tape, nn::normal(0, 1)(DType::f32, {50, 4}, 1)), rows);
    const Value loss =
        nn::squared_error(nn::Linear(scope / "layer", 4, 1)(x), sum(sin(x), 1, /*keep=*/true));
    halves = nn::minimize_in_halves(tape, loss, nn::Sgd{.rate = 0.01, .momentum = 0.5}, {},
                                    {.bucket_bytes = bucket_bytes});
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

// A chain of six layers, with a bucket for each. Its backward pass may be made to stall for good at
// the output of one layer, or to fail there by an index out of range.
struct Chain {
  static constexpr int layers = 6;
  enum class Trouble : std::uint8_t { none, stalls, fails };

  Chain(int rank, std::optional<std::int64_t> bucket_bytes, Trouble trouble = Trouble::none,
        int troubled_layer = 0) {
    Tape tape;
    const nn::Scope scope(tape, 5);
    Value x = constant(tape, nn::normal(0, 1)(DType::f32, {3, 4}, rank));
    for (int i = 0; i < layers; ++i) {
      x = tanh(nn::Linear(scope / ("layer" + std::to_string(i)), 4, 4)(x));
      if (i == troubled_layer && trouble != Trouble::none) x = with(trouble, x);
    }
    halves = nn::minimize_in_halves(tape, sum(x * x), nn::Adam{.rate = 0.01}, /*max_norm=*/1,
                                    {.bucket_bytes = bucket_bytes});
    network = std::move(tape).finish();
  }

  static Value with(Trouble trouble, const Value& x) {
    using Values = std::vector<Value>;
    const auto same = [](const Values& all) { return all; };
    const auto backward = [&](const Values& given) -> Values {
      const Value& cotangent = given.back();
      const Value zero = cast(sum(abs(cotangent)) > 1e30, DType::i64);
      if (trouble == Trouble::fails) return {gather(cotangent, broadcast(zero + 3, {3}))};
      const Values turned =
          while_loop([](const Values& n) { return equal(n[0], 0); },
                     [](const Values& n) { return Values{n[0] * n[0]}; }, {zero}, INT64_MAX);
      return {cotangent * cast(turned[0], DType::f32)};
    };
    return custom_vjp(same, same, backward, {x})[0];
  }

  Trainer trainer(const World& world, const nn::TrainerOptions& options = {}) const {
    const auto plan = [&](const Entry& entry) {
      return compile(*network, entry, world.device(), {.numerics = Numerics::exact});
    };
    return {Trainer::Rank{world, plan(halves.gradients), plan(halves.update)},
            network->parameters(), options};
  }

  static constexpr std::int64_t layer_bytes = 20 * sizeof(float);
  std::optional<Network> network;
  nn::SplitStep halves;
};

// The commands of one formula that have completed.
std::uint64_t completed(const Device& device, const std::string& formula) {
  const std::vector<ManifestEntry> entries = device.manifest();
  return std::ranges::find(entries, formula, &ManifestEntry::formula)->served;
}

class CollectiveTraining : public OnEachRank {
 protected:
  static Trainer trainer_for(const World& world, const nn::TrainerOptions& options = {},
                             std::optional<std::int64_t> bucket_bytes = 1) {
    const Regression model(world.rank(), world.size(), bucket_bytes);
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
    Trainer calm = trainer_for(world, {}, /*bucket_bytes=*/std::nullopt);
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

TEST_P(CollectiveTraining, BucketsChangeNoBit) {
  EXPECT_THAT(Chain(0, std::nullopt).halves.gradients.outputs, testing::SizeIs(1));
  EXPECT_THAT(Chain(0, 2 * Chain::layer_bytes).halves.gradients.outputs, testing::SizeIs(3));
  EXPECT_REFUSED(Chain(0, 0), "a bucket cannot have 0 bytes");
  on_each_rank([](const World& world) {
    const auto trained = [&](std::optional<std::int64_t> bucket_bytes) {
      std::vector<double> losses;
      Trainer trainer = Chain(world.rank(), bucket_bytes).trainer(world);
      trainer.run(12, noting(losses));
      return std::pair(losses, trainer.parameters());
    };
    EXPECT_TRUE(trained(Chain::layer_bytes + 1) == trained(std::nullopt));
  });
}

TEST_P(CollectiveTraining, RanksWhoseBucketsHoldOtherParametersAreRefused) {
  on_each_rank([](const World& world) {
    Tape tape;
    const std::array both{tape.parameter("a", 1.0F), tape.parameter("b", 2.0F)};
    const Value first = sin(both.at(is_last(world) ? 1 : 0));
    const nn::SplitStep halves = nn::minimize_in_halves(
        tape, first * both.at(is_last(world) ? 0 : 1), nn::Sgd(), {}, {.bucket_bytes = 1});
    const Network network = std::move(tape).finish();
    const Trainer::Rank rank{world, compile(network, halves.gradients, world.device()),
                             compile(network, halves.update, world.device())};
    EXPECT_REFUSED(Trainer(rank, network.parameters()), "different buckets");
  });
}

// No rank's backward pass ever ends, and yet the bucket of the last layer is averaged.
TEST_P(CollectiveTraining, AnAllReduceDoesNotWaitForTheRestOfTheBackwardPass) {
  if (on_gpu()) GTEST_SKIP() << "ranks that share a GPU would take turns with an endless kernel";
  on_each_rank([](const World& world) {
    Trainer trainer = Chain(world.rank(), Chain::layer_bytes, Chain::Trouble::stalls)
                          .trainer(world, {.max_attempts = 1});
    const std::jthread watcher([&] {
      EXPECT_TRUE(eventually([&] { return completed(world.device(), "all_reduce") > 0; }));
      kill_worker(world.device());
    });
    EXPECT_THROW(trainer.run(1), Error);
  });
}

// The last rank never reaches its first all-reduce, and yet the others' backward passes end.
TEST_P(CollectiveTraining, TheBackwardPassDoesNotWaitForAnAllReduce) {
  if (on_gpu()) GTEST_SKIP() << "ranks that share a GPU would take turns with an endless kernel";
  on_each_rank([](const World& world) {
    const Chain chain(world.rank(), Chain::layer_bytes,
                      is_last(world) ? Chain::Trouble::stalls : Chain::Trouble::none,
                      Chain::layers - 1);
    const Plan pass = compile(*chain.network, chain.halves.gradients, world.device(),
                              {.numerics = Numerics::exact});
    if (!is_last(world)) pass.run(pass.load(chain.network->parameters())).get();
    const std::uint64_t launches = completed(world.device(), "launch");
    Trainer trainer = chain.trainer(world, {.max_attempts = 1});
    const std::jthread watcher([&] {
      if (is_last(world)) {
        EXPECT_TRUE(
            eventually([&] { return world.failure() && world.device().load().in_flight > 0; }));
        return kill_worker(world.device());
      }
      EXPECT_GT(launches, Chain::layers);
      EXPECT_TRUE(eventually([&] { return completed(world.device(), "launch") == 2 * launches; }));
      EXPECT_EQ(completed(world.device(), "all_reduce"), 0);
      if (world.rank() == 0) world.abort("the test has seen enough");
    });
    EXPECT_THROW(trainer.run(1), Error);
  });
}

TEST_P(CollectiveTraining, AFailureAfterTheFirstBucketMovesNoRanksParameters) {
  on_each_rank([](const World& world) {
    const Chain chain(world.rank(), Chain::layer_bytes,
                      is_last(world) ? Chain::Trouble::fails : Chain::Trouble::none);
    Trainer trainer = chain.trainer(world);
    EXPECT_TRUE(throws([&] { trainer.run(5); },
                       is_last(world) ? ErrorKind::invalid_data : ErrorKind::aborted));
    EXPECT_EQ(trainer.steps(), 0);
    EXPECT_TRUE(trainer.parameters() == chain.network->parameters());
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
    Trainer trainer = trainer_for(world, {.snapshot_period = 5ms}, /*bucket_bytes=*/std::nullopt);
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
