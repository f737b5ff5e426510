#pragma once

// The libraries and programs that Outlive needs: how to ask each for its version, and its cure.

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include <outlive/machine.hpp>

namespace outlive::detail {

struct NeededLibrary {
  enum class Kind : std::uint8_t { driver, toolkit, other };

  // Loads it into this process, which a broken one may end or block.
  Component inspect() const;

  std::string name;
  Kind kind;
  std::string file;  // As the loader names it when it is absent.
  std::string cure;
  std::function<void(Component&)> load;  // Fills in the version and the path, or throws.
};

std::vector<NeededLibrary> needed_libraries();

// Has it compile a kernel, in processes of its own.
Component inspect_cpu_compiler(std::chrono::milliseconds timeout);

}  // namespace outlive::detail
