#pragma once

#include <cfenv>

namespace outlive::detail {

// While it lives, this thread rounds to nearest and keeps subnormals, and so do threads that it
// starts. Whatever mode was set before is back afterwards, and any that was set meanwhile is gone.
// Merely loading a library that was built with -ffast-math sets one.
class StandardArithmetic {
 public:
  StandardArithmetic() {
    ::fegetmode(&before_);
    ::fesetmode(FE_DFL_MODE);
  }
  StandardArithmetic(const StandardArithmetic&) = delete;
  StandardArithmetic& operator=(const StandardArithmetic&) = delete;
  ~StandardArithmetic() { ::fesetmode(&before_); }

 private:
  femode_t before_{};
};

}  // namespace outlive::detail
