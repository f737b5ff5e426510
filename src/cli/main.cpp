#include <CLI/CLI.hpp>

#include <climits>
#include <cstdlib>
#include <iostream>

#include "cli/drill.hpp"
#include "cli/report.hpp"

int main(int count, char** arguments) try {
  namespace cli = outlive::cli;
  CLI::App app("A GPU runtime whose callers outlive GPU faults.", "outlive");
  app.set_version_flag("--version", OUTLIVE_VERSION);
  app.require_subcommand(1);
  app.option_defaults()->always_capture_default();

  bool as_json = false;
  CLI::App* info =
      app.add_subcommand("info", "List devices, and what each backend serves or why it cannot.");
  info->add_flag("--json", as_json, "Print one line of JSON");

  cli::DrillOptions options;
  CLI::App* drill = app.add_subcommand("drill",
                                       "Serve checked products against sealed weights while other "
                                       "jobs fault. Fails if any request is wrong or lost.");
  drill->add_option("--device", options.device, "auto, cpu, cuda or cuda:N");
  drill->add_option("--requests", options.requests, "Products to serve")
      ->check(CLI::Range(0, INT_MAX));
  drill
      ->add_option("--faults", options.faults,
                   "Extra jobs that fault in turn by an illegal address, a store into the weights "
                   "and a passed run limit")
      ->check(CLI::Range(0, INT_MAX));
  drill->add_flag("--json", as_json, "Print one line of JSON");
  CLI11_PARSE(app, count, arguments);

  if (*info) {
    cli::print_info(as_json);
    return EXIT_SUCCESS;
  }
  const cli::DrillReport report = cli::run_drill(options);
  cli::print_drill(report, as_json);
  if (!report.first_problem.empty()) throw std::runtime_error(report.first_problem);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "outlive: " << error.what() << '\n';
  return EXIT_FAILURE;
}
