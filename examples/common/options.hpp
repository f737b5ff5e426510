#pragma once

#include <CLI/CLI.hpp>

#include <map>
#include <string>

#include <outlive/manifest.hpp>

namespace examples {

// The flags of each example that compiles a network.
struct Options {
  std::string device = "auto";
  outlive::Numerics numerics = outlive::Numerics::repeatable;
  bool json = false;
  bool describe = false;
};

inline void add_options(CLI::App& app, Options& options) {
  using enum outlive::Numerics;
  static const std::map<std::string, outlive::Numerics> named{
      {"exact", exact}, {"repeatable", repeatable}, {"fast", fast}};
  app.add_option("--device", options.device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  app.add_option_function<std::string>(
         "--numerics", [&](const std::string& name) { options.numerics = named.at(name); },
         "By default repeatable")
      ->check(CLI::IsMember(named));
  app.add_flag("--json", options.json, "Print one line of JSON");
  app.add_flag("--describe", options.describe, "Describe the plans on standard error");
}

}  // namespace examples
