#pragma once

#include <cuda.h>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {

// A test on a machine that the stand-in plays: one H100, until the test says otherwise. This
// process and all that it starts load the stand-in, even where there is a real driver.
// stand_in/machine.hpp lists the settings and the records.
class OverStandIn : public testing::Test {
 protected:
  OverStandIn();

  // Each takes effect at once, in all processes.
  void set(const std::string& setting, std::int64_t value) const;
  void unset(const std::string& setting) const;

  // Breaks every context on the first card, as failing hardware or another client of MPS does.
  void break_all_contexts(CUresult error) const;

  // The numbers that the stand-in has added to a record, in all processes.
  std::vector<std::int64_t> record(const std::string& name) const;

  // How many contexts have been made on a card.
  std::size_t contexts_made(int card = 0) const;

  // Submits a replayable job that uploads 1, 2 and 3, runs a `delay` kernel and downloads them
  // again. Returns once that kernel runs, which it does until the setting `hang` is 0 again.
  Future<std::vector<int>> start_bystander(const Device& gpu) const;

  const std::filesystem::path& directory() const { return machine_.path(); }

 private:
  TemporaryDirectory machine_;
  ScopedVariable machine_variable_;
  ScopedVariable library_path_;
  ScopedVariable visible_devices_;
  ScopedVariable mps_directory_;
};

}  // namespace outlive::test
