#pragma once

/// \file
/// A Pipeline passes buffers in shared memory from producers to consumers.

#include <outlive/hopper/barrier.cuh>

namespace outlive::hopper {

/// A Pipeline is the barriers of a ring of buffers between producers and consumers: for each stage,
/// one that says it is full and one that says it is empty. It lives in shared memory, beside the
/// buffers.
template <int stages>
class Pipeline {
 public:
  static_assert(stages >= 1, "a ring has at least one stage");

  /// A Cursor is a thread's place in the ring. Each keeps its own, and advances it once for each
  /// item.
  struct Cursor {
    /// Moves on to the next stage.
    __device__ Cursor& operator++() {
      if (++stage == stages) {
        stage = 0;
        ++lap;
      }
      return *this;
    }

    int stage = 0;
    unsigned lap = 0;
  };

  /// Sets up the barriers, as `Barrier::init` does. A stage is full after `producers` arrivals, and
  /// empty after `consumers`.
  __device__ void init(unsigned producers, unsigned consumers) {
    for (int stage = 0; stage < stages; ++stage) {
      full_[stage].init(producers);
      empty_[stage].init(consumers);
    }
  }

  /// A producer waits until the stage is empty. It fills it, and arrives at the barrier returned.
  __device__ Barrier& produce(Cursor at) {
    empty_[at.stage].wait(at.lap - 1);  // To a new barrier, the phase before 0 has ended.
    return full_[at.stage];
  }

  /// A consumer waits until the stage is full. It reads it, and arrives at the barrier returned.
  __device__ Barrier& consume(Cursor at) {
    full_[at.stage].wait(at.lap);
    return empty_[at.stage];
  }

  /// Returns what `consume` does, without the wait.
  __device__ Barrier& empty(Cursor at) { return empty_[at.stage]; }

 private:
  Barrier full_[stages];
  Barrier empty_[stages];
};

}  // namespace outlive::hopper
