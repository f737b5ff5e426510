// A Trainer whose step reads sealed inputs.

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

class TrainerInputs : public OnEachBackend {};

TEST_P(TrainerInputs, AReplayGivesEachStepTheInputsThatItHad) {
  // Each step takes the input off w.
  Tape tape;
  const Value slope = tape.input("slope", DType::f32, {});
  const Value loss = tape.parameter("w", 0.0F) * slope;
  const Entry step{{slope}, {loss}, nn::minimize(tape, loss, nn::Sgd{.rate = 1})};
  const Network network = std::move(tape).finish();
  const Device device = open();
  const auto input = [&](float value) { return device.upload(std::vector{value}, sealed); };

  nn::Trainer trainer(compile(network, step, device), network.parameters(), {.inputs = {input(1)}});
  trainer.run(3);
  trainer.set_inputs({input(10)});
  kill_worker(device);
  trainer.run(2);
  kill_worker(device);
  EXPECT_EQ(trainer.parameters().at("w"), -23.0F);
  EXPECT_EQ(trainer.restarts(), 2);

  EXPECT_REFUSED(trainer.set_inputs({}), "one for each");
  EXPECT_REFUSED(trainer.set_inputs({device.alloc<float>(1)}), "sealed");
  EXPECT_REFUSED(trainer.set_inputs({device.upload(std::vector{1}, sealed)}), "slope", "f32");
  trainer.run(1);
  EXPECT_EQ(trainer.parameters().at("w"), -33.0F);
}

OUTLIVE_ON_EACH_BACKEND(TrainerInputs);

}  // namespace
}  // namespace outlive::test
