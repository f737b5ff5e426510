// Started by bench/run, which passes the PyTorch baseline's script first.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>

#include <outlive/health.hpp>

#include "comparison.hpp"

int main(int count, char** arguments) try {
  if (count < 2) throw std::runtime_error("start this through bench/run");
  std::vector<std::string> known{"runtime",
                                 "runtime/launch",
                                 "runtime/round_trip",
                                 "runtime/sgemm",
                                 "runtime/upload",
                                 "runtime/download",
                                 "runtime/failover",
                                 "runtime/bystander",
                                 "runtime/fault_storm",
                                 "idle",
                                 "libraries",
                                 "graphs"};
  for (const auto& [name, measure] : bench::Compared::all()) known.push_back(name);
  bench::Session session{outlive::devices().front().model, arguments[1], {}};
  for (const std::string word : std::span(arguments + 2, arguments + count)) {
    if (word == "--json") {
      session.as_json = true;
    } else if (std::ranges::count(known, word) > 0) {
      session.selection.push_back(word);
    } else {
      std::cerr << "usage: bench/run [SUITE | SUITE/ROW]... [--json]\nThere is no " << word
                << ", only:\n";
      for (const std::string& name : known) std::cerr << "  " << name << '\n';
      std::cerr << "  compile\n  cpu\n  services\n";  // Which bench/run gives to another program.
      return 2;
    }
  }
  bench::idle_rows(session);
  bench::runtime_rows(session);
  bench::compared_rows(session);
  bench::fault_rows(session);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "bench: " << error.what() << '\n';
  return EXIT_FAILURE;
}
