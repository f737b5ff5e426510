#pragma once

/// \file
/// A Barrier lets threads wait for each other and for asynchronous copies.

#include <outlive/hopper/cluster.cuh>

namespace outlive::hopper {

/// A Barrier is an mbarrier, in shared memory. A phase ends when all its arrivals, and all the
/// bytes that they announced, have come. The next phase then begins.
class Barrier {
 public:
  /// Sets how many arrivals end a phase. One thread calls it, and `__syncthreads` or `cluster_sync`
  /// follows before any other use.
  __device__ void init(unsigned arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  /// Arrives once. Those who wait see what this thread stored before.
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
  }

  /// Arrives, and announces `bytes` of bulk copies.
  __device__ void arrive_expecting(unsigned bytes) {
    asm volatile(
        "mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
        "r"(bytes)
        : "memory");
  }

  /// Arrives at this barrier's twin in the block `rank`. It is a signal, and publishes no stores.
  __device__ void arrive_in(unsigned rank) {
    // To release to the whole cluster would cost a fence of device memory.
    asm volatile(
        "{ .reg .b32 twin; mapa.shared::cluster.u32 twin, %0, %1;"
        "  mbarrier.arrive.shared::cluster.b64 _, [twin]; }" ::"r"(address()),
        "r"(rank)
        : "memory");
  }

  /// Returns once the phase with this number, counted from 0, has ended. Only its parity counts, so
  /// it must be the current phase or the one before. If OUTLIVE_WAIT_LIMIT_MS is defined, a longer
  /// wait traps.
  __device__ void wait(unsigned phase) {
#ifdef OUTLIVE_WAIT_LIMIT_MS
    if (ended(phase)) return;
    const auto limit = nanoseconds() + (OUTLIVE_WAIT_LIMIT_MS) * 1'000'000ULL;
    while (!ended(phase)) {
      if (nanoseconds() > limit) __trap();
    }
#else
    while (!ended(phase)) continue;
#endif
  }

  /// Returns the barrier as the functions of `cuda::ptx` take it.
  __device__ detail::BarrierWord* native() { return &state_; }

 private:
  __device__ unsigned address() { return detail::shared_address(&state_); }

  __device__ static unsigned long long nanoseconds() {
    unsigned long long now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
  }

  __device__ bool ended(unsigned phase) {
    unsigned has_ended;
    asm volatile(
        "{ .reg .pred ended; mbarrier.try_wait.parity.shared::cta.b64 ended, [%1], %2;"
        "  selp.b32 %0, 1, 0, ended; }"
        : "=r"(has_ended)
        : "r"(address()), "r"(phase % 2)
        : "memory");
    return has_ended != 0;
  }

  detail::BarrierWord state_;
};

}  // namespace outlive::hopper
