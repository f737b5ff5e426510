// Kernels that store into other jobs' memory before they fault. No success may show it.

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

class StrayStores : public OnEachBackend {
 protected:
  // Each fault is waited for, and so is a spare after it.
  static void overrun_often(const Device& device) {
    const Buffer<float> own = device.alloc<float>(1);
    for (int left = on_gpu() ? 3 : 60; left > 0; --left) {
      EXPECT_TRUE(fails(device.submit(overrun(device, own)), ErrorKind::fault));
      EXPECT_TRUE(eventually([&] { return device.health().warm_spares > 0; }));
    }
  }

  // Answers each request with its own number, through a kernel that is trusted.
  static Batcher echo(const Device& device, std::vector<View>* outputs = nullptr) {
    const Batcher::Model model = [&](std::int64_t /*size*/, const std::vector<View>& in,
                                     const std::vector<View>& out) {
      if (outputs != nullptr) outputs->push_back(out[0]);
      return device.record(job_of(Copy{in[0], out[0]}, trusted(delay_on(device, out[0], 1ms))));
    };
    return {
        device, model, {.inputs = {{DType::f32, {}}}, .outputs = {{DType::f32, {}}}, .sizes = {1}}};
  }
};
OUTLIVE_ON_EACH_BACKEND(StrayStores);

TEST_P(StrayStores, AReadBesideThemFails) {
  const Device device = open();
  const Buffer<float> own = device.alloc<float>(1);
  const Buffer<float> victim = device.upload(std::array{1.0F, 2.0F});
  const jit::Launch stray = scribble(device, own, 500ms);
  EXPECT_THAT(device.download(victim).get(), ElementsAre(1, 2));
  await_spares(device);

  const Future<void> crash = device.submit(stray);
  crash.wait_for(100ms);
  const auto read = device.download(victim);
  EXPECT_TRUE(fails(crash, ErrorKind::fault, {"scribble"}));
  EXPECT_FALSE(read.result().ok()) << testing::PrintToString(read.get());
  EXPECT_EQ(device.health().generation, 1);
}

TEST_P(StrayStores, AReplayableJobBesideThemRunsAgainUnderEachPolicy) {
  for (const StreamPolicy policy : {StreamPolicy::pooled, StreamPolicy::per_actor}) {
    const Device device = open({.stream_policy = policy});
    const jit::Launch stray = scribble(device, device.alloc<float>(1), 300ms);
    // The pause gives the stores time to land between the upload and the download.
    const Buffer<float> x = device.alloc<float>(2);
    Job job;
    job.upload(x, std::array{1.0F, 2.0F});
    job.add(trusted(delay_on(device, x, 20ms)));
    const auto answer = job.download(x);
    await_spares(device);

    const Future<void> crash = device.submit(stray);
    crash.wait_for(50ms);
    device.submit(std::move(job), {.priority = Priority::high});
    EXPECT_THAT(answer.get(), ElementsAre(1, 2));
    EXPECT_TRUE(fails(crash, ErrorKind::fault));
    EXPECT_EQ(device.health().generation, 1) << "a job that had finished is no suspect";
  }
}

TEST_P(StrayStores, ThoseOfAKernelThatIsKilledAtItsLimitSpoilNoSuccess) {
  const Device device = open();
  const jit::Launch stray = scribble(device, device.alloc<float>(1), 3s);
  const Buffer<float> victim = device.upload(std::array{1.0F, 2.0F});
  await_spares(device);
  const Future<void> overdue = device.submit(stray, {.run_limit = 300ms});
  overdue.wait_for(100ms);
  EXPECT_FALSE(device.download(victim).result().ok());
  EXPECT_TRUE(fails(overdue, ErrorKind::timeout));
}

TEST_P(StrayStores, AJobWaitsForTheKernelBesideItButNotForATrustedOne) {
  const Device device = open({.spares = 0, .close_timeout = 0ms});
  const Buffer<int> x = device.alloc<int>(1);
  const jit::Launch brief = delay(device, 300ms);
  const jit::Launch lasting = trusted(stall(device));
  device.synchronize().get();

  const Future<void> untrusted = device.submit(brief);
  untrusted.wait_for(50ms);
  device.submit(Fill{x, 1}).get();
  EXPECT_EQ(device.load().in_flight, 0);

  const Future<void> running = device.submit(lasting);
  device.submit(Fill{x, 2}).get();
  EXPECT_FALSE(running.ready());
}

TEST_P(StrayStores, AJobDoesNotWaitForKernelsThatStartAfterItsEnd) {
  for (const CompletionPolicy policy : {CompletionPolicy::marks, CompletionPolicy::blocking}) {
    const Device device = open({.spares = 0, .completion_policy = policy, .close_timeout = 0ms});
    const Buffer<int> chain = device.alloc<int>(1);
    const Buffer<int> x = device.alloc<int>(1);
    const jit::Launch first = delay_on(device, chain, 500ms);
    const jit::Launch second = delay_on(device, chain, 3s);
    device.synchronize().get();

    const Future<void> beside = device.submit(first);
    const Future<void> later = device.submit(second);
    device.submit(Fill{x, 1}).get();
    EXPECT_FALSE(later.ready());
  }
}

TEST_P(StrayStores, OverrunsBesideABatcherSpoilNoAnswer) {
  const Device device = open();
  const Batcher batcher = echo(device);
  std::atomic<int> answers = 0;
  const std::jthread client([&](const std::stop_token& calm) {
    for (float number = 1; !calm.stop_requested() || answers == 0; ++number, ++answers) {
      const auto answer = batcher.submit({number}).result();
      ASSERT_TRUE(answer.ok()) << answer.error().what();
      ASSERT_EQ(answer.value()[0].item<float>(), number);
    }
  });
  overrun_often(device);
}

TEST_P(StrayStores, ThoseIntoABatchersOwnBufferSpoilNoAnswer) {
  const Device device = open();
  std::vector<View> outputs;
  const Batcher batcher = echo(device, &outputs);
  EXPECT_EQ(batcher.submit({1.0F}).get()[0].item<float>(), 1);
  const Buffer<float> own = device.alloc<float>(1);
  const std::int64_t target = address_of(device, outputs.at(0));
  EXPECT_GT(std::abs(target - address_of(device, own)), 2 << 20) << "they share no slab";
  const jit::Launch stray{.kernel = kernel(device, "scribble"),
                          .arguments = {jit::out(own), target, 1, 300'000, nullptr}};
  await_spares(device);

  const Future<void> crash = device.submit(stray);
  for (float number = 2; !crash.ready(); ++number)
    ASSERT_EQ(batcher.submit({number}).get()[0].item<float>(), number);
  EXPECT_TRUE(fails(crash, ErrorKind::fault));
}

TEST_P(StrayStores, OverrunsBesideATrainerChangeNoBit) {
  Tape tape;
  const nn::Scope scope(tape, 5);
  const Value points = constant(tape, nn::normal(0, 1)(DType::f32, {8, 4}, 1));
  const Value loss =
      nn::cross_entropy(nn::Linear(scope / "layer", 4, 4)(points), argmax(points, 1));
  const Entry step{.outputs = {loss}, .updates = nn::minimize(tape, loss, nn::Adam{.rate = 1e-3})};
  const Network network = std::move(tape).finish();
  const Device device = open();
  const Plan plan = compile(network, step, device);
  std::vector<double> losses;
  const auto note = [&](const nn::Trainer::Step& each) { losses.push_back(each.loss); };

  nn::Trainer disturbed(plan, network.parameters());
  std::atomic<bool> calm = false;
  const std::jthread neighbour([&] {
    // It lets the Trainer get on between two faults.
    const Buffer<float> own = device.alloc<float>(1);
    for (int left = on_gpu() ? 3 : 20; left > 0; --left) {
      std::this_thread::sleep_for(20ms);
      EXPECT_TRUE(eventually([&] { return device.health().warm_spares > 0; }));
      EXPECT_TRUE(fails(device.submit(overrun(device, own)), ErrorKind::fault));
    }
    calm = true;
  });
  while (!calm) disturbed.run(50, note);
  const Parameters parameters = disturbed.parameters();
  EXPECT_GT(disturbed.restarts(), 0);

  const std::vector<double> seen = std::exchange(losses, {});
  nn::Trainer undisturbed(plan, network.parameters());
  undisturbed.run(std::ssize(seen), note);
  EXPECT_TRUE(seen == losses);
  EXPECT_TRUE(parameters == undisturbed.parameters());
}

}  // namespace
}  // namespace outlive::test
