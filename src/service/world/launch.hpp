#pragma once

// What the environment says of how this process was started.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace outlive::detail {

// How long processes wait for each other, to meet and to join.
inline constexpr auto join_limit = std::chrono::minutes(10);

struct Launch {
  enum class Kind : std::uint8_t {
    alone,
    mpi,
    torch,  // By torchrun, or by anything else that sets its variables.
  };

  Kind kind = Kind::alone;
  const char* sign = "";     // The variable that tells.
  bool sign_is_size = true;  // Or else it is this process's rank.
};

Launch this_launch();

// Whether it is certain, before any meeting, that all processes of the launch are on this host.
bool launched_on_one_host();

// The value of a variable that is set. Throws unless that is a whole number within the bounds.
std::optional<int> launch_number(const char* name, int least, int most);

}  // namespace outlive::detail
