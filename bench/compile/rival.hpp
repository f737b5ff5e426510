#pragma once

#include <nlohmann/json.hpp>
#include <sys/types.h>

#include "compile/suite.hpp"

namespace bench {

// A baseline in a Python process, which baseline.py describes. It starts its work at once, and
// takes no processor time between an answer and the next request.
class Rival {
 public:
  Rival(const Suite& suite, const std::string& tool, const std::string& device,
        const std::filesystem::path& problem);
  Rival(const Rival&) = delete;
  Rival& operator=(const Rival&) = delete;

  // Ends it, with the compilers that it has started.
  ~Rival();

  // Throws what the baseline says of a failure, or if it ends or outlasts the suite's patience.
  nlohmann::json answer();

  Seconds run(int steps);

 private:
  pid_t process_ = 0;
  int socket_ = -1;
  Seconds patience_;
  Clock::time_point asked_ = Clock::now();
};

}  // namespace bench
