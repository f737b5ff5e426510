#pragma once

namespace outlive::detail {

// Tells whether this is still the process that made it. A forked child has copies of all objects,
// none of their threads, and perhaps their locks in a locked state. Asking costs one load.
class Birthplace {
 public:
  Birthplace();

  bool left() const;

 private:
  unsigned forks_;
};

}  // namespace outlive::detail
