#pragma once

#include "backend/engine.hpp"
#include "command/managed.hpp"

namespace outlive::detail::cuda {

// The memory actor's part for managed memory. The driver can capture none of it. A card that cannot
// move pages on demand takes no hints, so there they are ignored, as on the CPU.
class Pages {
 public:
  explicit Pages(int ordinal);

  void run(const Prefetch& command, const Call& call) const;
  void run(const Advise& command, const Call& call) const;
  void run(const Inspect& command, const Call& call) const;

 private:
  int ordinal_;
  bool takes_hints_;
};

}  // namespace outlive::detail::cuda
