#pragma once

// What a fork means for our objects. A forked child has copies of them all, none of their threads,
// and perhaps their locks in a locked state.

namespace outlive::detail {

// Tells whether this is still the process that made it. Asking costs one load.
class OwnerProcess {
 public:
  OwnerProcess();

  bool has_forked() const;

 private:
  unsigned forks_;
};

// A forked child closes the descriptors that are listed here. Otherwise it would keep device memory
// from being freed, and keep a dead worker's socket open. Close-on-exec does neither until an exec.
void close_in_forks(int descriptor, bool close);

// While one exists a fork waits, for a second at most. It makes one step of opening or closing a
// descriptor and changing that list.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

}  // namespace outlive::detail
