// Gives each candidate kernel in a folder a verdict, against a reference.

#include <CLI/CLI.hpp>
#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <set>

#include "judge.hpp"

namespace {

namespace ol = outlive;
using Path = std::filesystem::path;

struct Options {
  Path reference;
  Path folder;
  std::string device = "auto";
  judge::Rules rules;
  bool as_json = false;
};

// A candidate chooses its name and its compiler's words, and a terminal would obey them.
std::string printable(std::string words) {
  std::ranges::replace_if(
      words, [](unsigned char letter) { return letter < ' ' || letter == 0x7f; }, ' ');
  return words;
}

std::string line_for(const std::string& name, const judge::Verdict& verdict, bool as_json) {
  const double microseconds =
      static_cast<double>(verdict.time.value_or(std::chrono::nanoseconds()).count()) / 1000;
  if (as_json) {
    nlohmann::ordered_json line{{"candidate", name}, {"verdict", verdict.kind}};
    if (verdict.time)
      line["us"] = microseconds;
    else
      line["detail"] = verdict.detail;
    if (verdict.index)
      line.update({{"argument", verdict.argument.value()}, {"index", *verdict.index}});
    return line.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
  }
  std::ostringstream line;
  line << name << ": " << verdict.kind << ": ";
  if (verdict.time) line << microseconds << " us";
  return printable(line.str() + verdict.detail.substr(0, 300));
}

std::set<Path> candidates_in(const Options& options) {
  std::set<Path> found;
  for (const auto& entry : std::filesystem::directory_iterator(options.folder)) {
    const Path& path = entry.path();
    if (entry.is_regular_file() && path.extension() == ".cu" &&
        !path.filename().string().starts_with('.') &&
        !std::filesystem::equivalent(path, options.reference)) {
      found.insert(path);
    }
  }
  if (found.empty())
    throw std::runtime_error(options.folder.string() + " holds no candidate: no file ends in .cu");
  return found;
}

void judge_all(const Options& options) {
  const std::set<Path> paths = candidates_in(options);
  // Workers inherit standard output, and a kernel's printf must not pass for a verdict.
  std::FILE* const verdicts = ::fdopen(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
  ::dup2(STDERR_FILENO, STDOUT_FILENO);

  // Faults and timeouts draw on no budget. But a kernel on the CPU can also just end its process,
  // so each candidate is granted one such death.
  ol::DeviceOptions settings;
  settings.supervision.max_restarts += static_cast<int>(paths.size());
  const ol::Device device = ol::Device::open(options.device, settings);
  const judge::Source reference = judge::read_source(options.reference, {});
  const judge::Judge judge = [&] {
    try {
      return judge::Judge(device, reference, options.rules);
    } catch (const std::exception& error) {
      throw std::runtime_error("the reference " + options.reference.string() +
                               " fails: " + error.what());
    }
  }();

  for (const Path& path : paths) {
    const std::string line = line_for(path.filename(), judge.judge(path), options.as_json);
    std::fprintf(verdicts, "%s\n", line.c_str());
    std::fflush(verdicts);
  }
}

}  // namespace

int main(int count, char** arguments) try {
  Options options;
  int run_limit = static_cast<int>(options.rules.run_limit.count());
  CLI::App app("Gives each .cu file in a folder a verdict. It runs their code, and is no sandbox.");
  app.add_option("REFERENCE", options.reference, "The right kernel, with its parameters declared")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("FOLDER", options.folder, "Holds the candidates")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--device", options.device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  app.add_option("--rtol", options.rules.relative_tolerance, "Relative tolerance")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  app.add_option("--atol", options.rules.absolute_tolerance, "Absolute tolerance")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  app.add_option("--run-limit", run_limit, "Milliseconds for each run")
      ->capture_default_str()
      ->check(CLI::PositiveNumber);
  app.add_flag("--json", options.as_json, "One JSON object for each candidate");
  CLI11_PARSE(app, count, arguments);
  options.rules.run_limit = std::chrono::milliseconds(run_limit);
  judge_all(options);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "outlive-judge: " << error.what() << '\n';
  return EXIT_FAILURE;
}
