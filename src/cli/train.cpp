#include "cli/train.hpp"

#include <csignal>
#include <filesystem>
#include <thread>

#include <outlive/nn/trainer.hpp>

#include "cli/checkpoint_writer.hpp"
#include "cli/progress.hpp"
#include "cli/stop_requests.hpp"

namespace outlive::cli {
namespace {

using Clock = std::chrono::steady_clock;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// It waits until the device has noticed, so that even a kill at the last step costs a restart.
void kill_worker(const Device& device) {
  const auto await = [&](const auto& condition) {
    Health health = device.health();
    for (; !condition(health); health = device.health()) {
      require(health.state != DeviceState::failed || health.retry_time,
              "--kill-at: the device has failed");
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
    return health;
  };
  const Health before = await([](const Health& now) { return now.worker_pid > 0; });
  if (::kill(before.worker_pid, SIGKILL) != 0) {
    throw std::system_error(errno, std::generic_category(), "--kill-at");
  }
  await([&](const Health& now) { return now.generation > before.generation; });
}

// A new run has no parameters yet.
Checkpoint starting_point(const TrainOptions& options, const Corpus& corpus) {
  if (!options.resume) {
    return {.architecture = find_architecture(options.model.value_or("mlp")),
            .vocabulary = corpus.vocabulary,
            .seed = options.seed.value_or(0),
            .text_checksum = corpus.checksum};
  }
  const std::string& path = *options.resume;
  Checkpoint start = read_checkpoint(path);
  const std::string model(start.architecture->name);
  require(start.text_checksum == corpus.checksum && start.vocabulary == corpus.vocabulary,
          path + " was trained on another text than " + options.file);
  require(options.model.value_or(model) == model,
          path + " holds the model " + model + ", and --model asks for another");
  require(options.seed.value_or(start.seed) == start.seed,
          path + " began with the seed " + std::to_string(start.seed) + ", and --seed is another");
  return start;
}

void check_steps(const TrainOptions& options, std::int64_t first, std::int64_t end) {
  const std::string path = options.resume.value_or("");
  require(first >= 0, path + " is damaged: its step is negative");
  require(end >= first, path + " is at step " + std::to_string(first) + ", past the " +
                            std::to_string(end) + " of --steps, which counts from the very start");
  const std::int64_t kill_at = options.kill_at.value_or(first);
  require(kill_at >= first && kill_at <= end, "--kill-at must be among the steps of this run, " +
                                                  std::to_string(first) + " to " +
                                                  std::to_string(end));
}

// The ranks of one host take its GPUs in turn, unless one is named. Where there is none, "cuda" is
// still an error.
Device device_for(const std::string& name) {
  const std::string local = name == "auto" || name == "cuda" ? local_device() : name;
  return Device::open(local == "auto" ? name : local);
}

nn::Trainer trainer_for(const CharacterModel& model, const Parameters& parameters,
                        const Device& device, const World& world, const PlanOptions& options) {
  const Plan step = compile(model.network(), model.step(), device, options);
  if (!world.valid()) return {step, parameters};
  const Plan gradients = compile(model.network(), model.gradients(), device, options);
  return {nn::Trainer::Rank{world, gradients, step}, parameters};
}

// Whether any rank says so. All ranks ask at the same step.
bool any_rank(const World& world, bool own) {
  return world.valid() ? std::ranges::max(world.gather(own ? 1 : 0).get()) == 1 : own;
}

// Takes `count` steps in stretches of about a tenth of a second, and calls `between` between them.
// The device has then caught up, so a checkpoint or a stop needs no replay. Returns whether a
// signal has asked for a stop.
bool run_in_stretches(nn::Trainer& trainer, const World& world, std::int64_t count,
                      const nn::Trainer::Observer& observer, const std::function<void()>& between) {
  for (std::int64_t stretch = 1;;) {
    const auto began = Clock::now();
    trainer.run(std::min(stretch, count - trainer.steps()), observer);
    const bool slow = any_rank(world, Clock::now() - began > std::chrono::milliseconds(100));
    if (any_rank(world, StopRequests::made)) return true;
    if (trainer.steps() == count) return false;
    between();
    stretch = slow ? (stretch + 1) / 2 : stretch * 2;
  }
}

// Only rank 0 has one.
std::optional<CheckpointWriter> writer_for(const TrainOptions& options, const Checkpoint& start) {
  require(options.checkpoint_period >= 0, "--checkpoint-period must be 0 seconds or more");
  if (!options.checkpoint || World::this_process().rank != 0) return std::nullopt;
  std::error_code absent;
  require(!std::filesystem::equivalent(*options.checkpoint, options.file, absent),
          "--checkpoint would overwrite the text " + options.file);
  return CheckpointWriter(*options.checkpoint,
                          std::chrono::duration<double>(options.checkpoint_period), start);
}

}  // namespace

std::optional<TrainReport> run_train(const TrainOptions& options) {
  const World::Process process = World::this_process();
  const bool leads = process.rank == 0;
  const Corpus corpus = read_corpus(options.file);
  Checkpoint run = starting_point(options, corpus);
  const CharacterModel model(*run.architecture, run.vocabulary, run.seed, corpus.training, process);
  const Network& network = model.network();
  run.parameters =
      options.resume ? parameters_for(network, run, *options.resume) : network.parameters();
  const auto first = run.parameters.at("optimizer.step").item<std::int64_t>();
  const std::int64_t end = options.steps.value_or(run.architecture->default_steps);
  check_steps(options, first, end);
  std::optional<CheckpointWriter> writer = writer_for(options, run);

  Progress progress(end, leads);
  progress.say("compiling");
  const Device device = device_for(options.device);
  const PlanOptions numerics{.numerics = options.numerics};
  const World world = process.size > 1 ? World::join(device) : World();
  nn::Trainer trainer = trainer_for(model, run.parameters, device, world, numerics);

  std::optional<StopRequests> stop_requests;
  if (options.checkpoint) stop_requests.emplace();
  const auto kill_at = process.rank == process.size - 1 ? options.kill_at : std::nullopt;
  if (kill_at == first) kill_worker(device);
  const auto observer = [&](const nn::Trainer::Step& step) {
    const std::int64_t taken = first + step.index + 1;
    progress.step(taken, step.loss);
    if (kill_at == taken) kill_worker(device);
  };
  const auto checkpoint_if_due = [&] {
    if (!any_rank(world, writer && writer->is_due())) return;
    run.parameters = trainer.parameters();
    if (writer) writer->write_on_the_way(run, progress);
  };
  const auto began = Clock::now();
  const bool stopped = run_in_stretches(trainer, world, end - first, observer, checkpoint_if_due);
  const std::chrono::duration<double, std::micro> elapsed = Clock::now() - began;
  run.parameters = trainer.parameters();
  if (!leads) return std::nullopt;
  if (writer) writer->write_last(run);
  require(!stopped, "stopped at step " + std::to_string(first + trainer.steps()) +
                        "; go on with --resume " + options.checkpoint.value_or(""));
  stop_requests.reset();

  progress.say("evaluating");
  const Plan prediction = compile(network, model.prediction(), device, numerics);
  const State state = prediction.load(run.parameters, sealed);
  const auto predict = [&](const std::vector<Feed>& feeds) {
    return prediction.run(state, feeds).get();
  };
  const SampleOptions usual;
  TrainReport report{.device = device.info().name,
                     .model = std::string(run.architecture->name),
                     .numerics = options.numerics,
                     .steps = end,
                     .loss = model.loss(predict, corpus.training),
                     .held_out_loss = model.loss(predict, corpus.held_out),
                     .digest = digest_of(run.parameters),
                     .samples = model.sample(predict, usual.lines, usual.length, usual.seed)};
  report.restarts = trainer.restarts();
  report.ranks = process.size;
  if (end > first) report.us_per_step = elapsed.count() / static_cast<double>(end - first);
  return report;
}

std::vector<std::u32string> run_sample(const SampleOptions& options) {
  const Checkpoint checkpoint = read_checkpoint(options.checkpoint);
  const CharacterModel model(*checkpoint.architecture, checkpoint.vocabulary, checkpoint.seed);
  const Parameters parameters = parameters_for(model.network(), checkpoint, options.checkpoint);
  // A checkpoint and a seed give one text, on any device.
  const Plan plan = compile(model.network(), model.prediction(), Device::open(options.device),
                            {.numerics = Numerics::exact});
  const State state = plan.load(parameters, sealed);
  return model.sample([&](const std::vector<Feed>& feeds) { return plan.run(state, feeds).get(); },
                      options.lines, options.length, options.seed);
}

}  // namespace outlive::cli
