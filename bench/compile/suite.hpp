#pragma once

// The suites `compile`, `cpu` and `services`, and the training steps of `tensor_core`. They use no
// CUDA of their own, so they run on any machine.

#include <filesystem>

#include <outlive/plan.hpp>

#include "row.hpp"

namespace bench {

namespace ol = outlive;

class Suite {
 public:
  Suite();
  Suite(const Suite&) = delete;
  Suite& operator=(const Suite&) = delete;
  ~Suite();

  // Reports what `work` throws and goes on, so that a failure costs no other row.
  bool attempt(const std::string& what, const std::function<void()>& work);

  void print(const Row& row, const ol::Device& on) const;

  ol::Plan compile(const std::string& row, const ol::Network& network, const ol::Entry& entry,
                   const ol::Device& on, ol::Numerics numerics) const;

  Session session;
  std::string device = "cuda:0";  // Of all but the suite `cpu`.
  bool only_ours = false;
  bool describe = false;
  Seconds patience{150};          // For each answer of a baseline, and so for its compiler.
  std::filesystem::path scratch;  // A new folder, which goes with this.
  bool failed = false;
};

// Submits `command` again and again, and awaits the last.
template <class Command>
void repeat(const ol::Device& device, const Command& command, int calls) {
  for (int i = 1; i < calls; ++i) device.submit(command);
  device.submit(command).get();
}

void training_rows(Suite& suite);
void exact_row(Suite& suite);
void fused_rows(Suite& suite);
void first_step_row(Suite& suite);
void cpu_rows(Suite& suite);
void service_rows(Suite& suite);

}  // namespace bench
