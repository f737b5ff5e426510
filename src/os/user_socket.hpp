#pragma once

// A named socket between processes of one user on one host. It is in Linux's abstract namespace, so
// it goes with its process and leaves no file. Each side checks the other's user.

#include <string>

#include "core/time.hpp"
#include "os/file.hpp"

namespace outlive::detail {

class UserListener {
 public:
  // Throws if the name is taken.
  explicit UserListener(const std::string& name);

  // Waits until `limit` for one connection. Gives no file if none came, or one of another user.
  File accept(Clock::time_point limit) const;

 private:
  File file_;
};

// Throws unless a process of this user listens there.
File connect_to_own_user(const std::string& name);

}  // namespace outlive::detail
