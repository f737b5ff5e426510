// Started by bench/run, which passes the baselines' script first.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <span>

#include "compile/suite.hpp"

namespace bench {

Suite::Suite() {
  std::string name = std::filesystem::temp_directory_path() / "outlive-bench-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  scratch = name;
}

Suite::~Suite() {
  std::error_code ignored;
  std::filesystem::remove_all(scratch, ignored);
}

bool Suite::attempt(const std::string& what, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    std::cerr << "bench: " << what << ": " << error.what() << '\n';
    failed = true;
    return false;
  }
}

void Suite::print(const Row& row, const ol::Device& on) const {
  Session there = session;
  there.device = on.info().model;
  there.print(row);
}

ol::Plan Suite::compile(const std::string& row, const ol::Network& network, const ol::Entry& entry,
                        const ol::Device& on, ol::Numerics numerics) const {
  ol::Plan plan = ol::compile(network, entry, on, {.numerics = numerics});
  if (describe) std::cerr << "== " << row << '\n' << plan.describe() << '\n';
  return plan;
}

}  // namespace bench

int main(int count, char** arguments) try {
  if (count < 2) throw std::runtime_error("start this through bench/run");
  const std::vector<std::string> known{"compile",
                                       "compile/mlp",
                                       "compile/small",
                                       "compile/gpt2",
                                       "compile/exact",
                                       "compile/fused",
                                       "compile/first_step",
                                       "cpu",
                                       "cpu/mlp",
                                       "cpu/small",
                                       "services",
                                       "services/pipeline",
                                       "services/observed",
                                       "tensor_core",
                                       "tensor_core/gpt2_tuned",
                                       "tensor_core/gpt2_exact"};
  bench::Suite suite;
  suite.session.pytorch_script = arguments[1];
  for (const std::string word : std::span(arguments + 2, arguments + count)) {
    const std::string value = word.substr(word.find('=') + 1);
    if (word == "--json") {
      suite.session.as_json = true;
    } else if (word == "--ours") {
      suite.only_ours = true;
    } else if (word == "--describe") {
      suite.describe = true;
    } else if (word.starts_with("--device=")) {
      suite.device = value;
    } else if (word.starts_with("--patience=") && std::strtod(value.c_str(), nullptr) > 0) {
      suite.patience = bench::Seconds(std::stod(value));
    } else if (std::ranges::count(known, word) > 0) {
      suite.session.selection.push_back(word);
    } else {
      std::cerr << "usage: bench/run [SUITE | SUITE/ROW]... [--json] [--ours] [--describe] "
                   "[--device=NAME] [--patience=SECONDS]\nThere is no "
                << word << ", only:\n";
      for (const std::string& name : known) std::cerr << "  " << name << '\n';
      return 2;
    }
  }
  bench::training_rows(suite);
  bench::exact_row(suite);
  bench::fused_rows(suite);
  bench::first_step_row(suite);  // By now the files of both compilers are in the page cache.
  bench::cpu_rows(suite);
  bench::service_rows(suite);
  return suite.failed ? EXIT_FAILURE : EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "bench: " << error.what() << '\n';
  return EXIT_FAILURE;
}
