#pragma once

#include <fstream>

#include "support/system.hpp"

namespace outlive::test {

// Stands in for the worker's executable, and runs `prologue` first once `arm` has been called.
class RiggedWorker {
 public:
  static constexpr const char* hang_while_armed = "while armed; do sleep 0.01; done";

  explicit RiggedWorker(const std::string& prologue)
      : variable_("OUTLIVE_WORKER",
                  directory_.script(
                      "worker", "armed() { [ -e \"$0.armed\" ]; }\nif [ $# = 0 ] && armed; then " +
                                    prologue + "; fi\nexec '" +
                                    built("lib/outlive/outlive-worker") + "' \"$@\"")) {}

  void arm() const { std::ofstream(directory_.path() / "worker.armed") << '\n'; }
  void disarm() const { std::filesystem::remove(directory_.path() / "worker.armed"); }

 private:
  TemporaryDirectory directory_;
  ScopedVariable variable_;
};

}  // namespace outlive::test
