#include <CLI/CLI.hpp>
#include <unistd.h>

#include <climits>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <span>

#include <outlive/version.hpp>

#include "cli/drill.hpp"
#include "cli/info.hpp"
#include "cli/report.hpp"
#include "cli/train.hpp"

namespace {

namespace cli = outlive::cli;

constexpr const char* devices = "auto, cpu, cuda or cuda:N";

CLI::Range not_negative() { return {std::int64_t{0}, INT64_MAX}; }

CLI::App* add_train(CLI::App& app, cli::TrainOptions& options) {
  using outlive::Numerics;
  static const std::map<std::string, Numerics> numerics{
      {"exact", Numerics::exact},
      {"repeatable", Numerics::repeatable},
      {"fast", Numerics::fast},
      {"exact_tensor_core", Numerics::exact_tensor_core}};

  CLI::App* train = app.add_subcommand(
      "train",
      "Train a character model on a text; under torchrun, mpirun or srun, on all ranks together.");
  train->add_option("FILE", options.file, "UTF-8 text")->required();
  train->add_option("--model", options.model, "By default mlp, or that of --resume")
      ->check(CLI::IsMember({"mlp", "small"}));
  train
      ->add_option("--steps", options.steps,
                   "In all, with those of --resume; by default 20000 for mlp and 1000 for small")
      ->check(not_negative());
  train
      ->add_option_function<std::string>(
          "--numerics", [&](const std::string& name) { options.numerics = numerics.at(name); },
          "By default repeatable; exact gives one digest on every device")
      ->check(CLI::IsMember(numerics));
  train->add_option("--device", options.device, devices);
  train->add_option("--seed", options.seed, "Of the first weights and the batches; by default 0")
      ->check(not_negative());
  CLI::Option* checkpoint = train->add_option(
      "--checkpoint", options.checkpoint, "A file to write on the way, at the end and on Ctrl-C");
  train->add_option("--checkpoint-period", options.checkpoint_period, "Seconds between checkpoints")
      ->needs(checkpoint);
  train->add_option("--resume", options.resume, "A checkpoint of the same text to go on from");
  train->add_option("--kill-at", options.kill_at, "Kill the worker once, after this many steps")
      ->check(not_negative());
  return train;
}

CLI::App* add_sample(CLI::App& app, cli::SampleOptions& options) {
  CLI::App* sample = app.add_subcommand("sample", "Generate text from a trained model.");
  sample->add_option("CHECKPOINT", options.checkpoint, "From `train --checkpoint`")->required();
  sample->add_option("--lines", options.lines, "Lines to write")->check(CLI::Range(1, 100'000));
  sample->add_option("--length", options.length, "The most characters in a line")
      ->check(CLI::Range(1, 10'000));
  sample->add_option("--device", options.device, devices);
  sample->add_option("--seed", options.seed, "Of the draws")->check(not_negative());
  return sample;
}

// These are part of the Python package, whose own `outlive` command never comes here for them.
struct PythonCommand {
  std::string_view name;
  std::string_view extra;
  std::string_view description;
};

constexpr std::array python_commands{
    PythonCommand{"serve", "serve", "Serve a language model with OpenAI's API."},
    PythonCommand{"generate", "serve", "Continue one prompt with a language model."},
    PythonCommand{"verify", "serve", "Compute a language model's response again, and compare."},
    PythonCommand{"judge", "torch", "Check and time candidates for a PyTorch problem."},
};

[[noreturn]] void hand_to_python(const PythonCommand& which, std::span<char* const> arguments) {
  std::vector<const char*> command{"python3", "-m", "outlive"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  ::execvp(command.front(), const_cast<char* const*>(command.data()));
  throw std::runtime_error(std::string(which.name) + " needs python3, with the package outlive[" +
                           std::string(which.extra) + "]");
}

}  // namespace

int main(int count, char** arguments) try {
  for (const PythonCommand& command : python_commands) {
    if (count > 1 && arguments[1] == command.name)
      hand_to_python(command, {arguments + 1, arguments + count});
  }
  CLI::App app("A GPU runtime whose callers outlive GPU faults.", "outlive");
  app.set_version_flag("--version", std::string(outlive::version()));
  app.require_subcommand(1);
  app.option_defaults()->always_capture_default();

  bool as_json = false;
  double timeout = 30;
  CLI::App* info = app.add_subcommand(
      "info", "List the devices, the driver and the libraries, with the cure for what is missing.");
  info->add_option("--timeout", timeout, "Seconds for the driver or a library to answer")
      ->check(CLI::Range(0.001, 86400.0));

  cli::DrillOptions options;
  CLI::App* drill = app.add_subcommand("drill",
                                       "Serve checked products against sealed weights while other "
                                       "jobs fault. Fails if any request is wrong or lost.");
  drill->add_option("--device", options.device, devices);
  drill->add_option("--requests", options.requests, "Products to serve")
      ->check(CLI::Range(0, INT_MAX));
  drill
      ->add_option("--faults", options.faults,
                   "Extra jobs that fault in turn by an illegal address, a store into the weights "
                   "and a passed run limit")
      ->check(CLI::Range(0, INT_MAX));
  drill->add_option("--journal", options.journal, "A new file to record all work in, for `replay`");

  std::string journal;
  std::string replay_device;
  CLI::App* replay = app.add_subcommand(
      "replay",
      "Run a journal again, and report the first result that differs. This compiles and runs the "
      "code in the journal: replay only one that you trust.");
  replay->add_option("FILE", journal, "A journal")->required();
  replay->add_option("--device", replay_device,
                     "By default the recorded one; or cpu, cuda or cuda:N");

  cli::TrainOptions train_options;
  CLI::App* train = add_train(app, train_options);
  cli::SampleOptions sample_options;
  CLI::App* sample = add_sample(app, sample_options);

  for (const auto& [name, extra, description] : python_commands) {
    app.add_subcommand(std::string(name),
                       std::string(description) + " It needs the Python package.");
  }

  for (CLI::App* command : {info, drill, replay, train, sample}) {
    command->add_flag("--json", as_json, "Print one line of JSON");
  }
  CLI11_PARSE(app, count, arguments);

  if (*info) {
    const std::chrono::milliseconds limit(std::llround(timeout * 1e3));
    cli::print_info(outlive::inspect_machine(limit), as_json);
  }
  if (*train) {
    if (const auto report = cli::run_train(train_options)) cli::print_train(*report, as_json);
  }
  if (*replay) {
    const auto report = outlive::replay(outlive::open_journal(journal), replay_device);
    cli::print_replay(report, as_json);
    if (report.difference)
      throw std::runtime_error("job " + std::to_string(report.difference->job) + " differs");
  }
  if (*sample) cli::print_samples(cli::run_sample(sample_options), as_json);
  if (*drill) {
    const cli::DrillReport report = cli::run_drill(options);
    cli::print_drill(report, as_json);
    if (!report.first_problem.empty()) throw std::runtime_error(report.first_problem);
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "outlive: " << error.what() << '\n';
  return EXIT_FAILURE;
}
