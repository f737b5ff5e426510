// Runs a block of a GPU's kernel on the CPU, each thread as a fiber. A warp runs ahead as far as it
// can, and blocks take their warps in opposite orders, so a missing barrier gives wrong results.

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include <mutex>

namespace emulator {

constexpr unsigned warp_size = 32;
constexpr unsigned stack_bytes = 128 << 10;

enum class Wait { none, shuffle, barrier, end };

struct Fiber {
  ~Fiber() { free(stack); }

  void* stack;
  void* jump[5];
  Wait wait;
  alignas(16) char offered[32];
  alignas(16) char published[32];
};

static Fiber fibers[1024];
static void* scheduler[5];
static uint3 thread;
static uint3 block;
static uint3 block_size;
static void (*kernel)(void**);
static void** arguments;
static std::mutex turn;

[[gnu::noipa]] static void jump_to(void** place) { __builtin_longjmp(place, 1); }

[[gnu::noipa]] static void wait_for(Wait wait) {
  fibers[thread.x].wait = wait;
  if (__builtin_setjmp(fibers[thread.x].jump) == 0) jump_to(scheduler);
}

static void live() {
  for (;; wait_for(Wait::end)) kernel(arguments);
}

[[gnu::noipa]] static void resume(unsigned which) {
  thread.x = which;
  if (__builtin_setjmp(scheduler) != 0) return;
  if (fibers[which].stack != nullptr) jump_to(fibers[which].jump);
  ucontext_t start;
  getcontext(&start);
  start.uc_stack = {fibers[which].stack = malloc(stack_bytes), 0, stack_bytes};
  makecontext(&start, live, 0);
  setcontext(&start);
}

// Threads that should meet, and wait for different things, would hang a GPU.
static Wait common_wait(unsigned first, unsigned count) {
  for (unsigned i = first; i < first + count; ++i) {
    if (fibers[i].wait != fibers[first].wait) __builtin_trap();
  }
  return fibers[first].wait;
}

static void run_block(void (*function)(void**), void** pointers, unsigned threads) {
  const std::lock_guard lock(turn);
  kernel = function;
  arguments = pointers;
  block = blockIdx;
  block_size = {threads, 1, 1};
  do {
    for (unsigned ahead = 0; ahead < threads; ahead += warp_size) {
      const unsigned first = block.x % 2 == 0 ? threads - warp_size - ahead : ahead;
      do {
        for (unsigned i = first; i < first + warp_size; ++i)
          memcpy(fibers[i].published, fibers[i].offered, sizeof Fiber::offered);
        for (unsigned i = first; i < first + warp_size; ++i) resume(i);
      } while (common_wait(first, warp_size) == Wait::shuffle);
    }
  } while (common_wait(0, threads) == Wait::barrier);
}

// A kernel for the CPU with the parameters of `function`. Its first thread runs the whole block.
template <auto function>
struct Whole;

template <class... Parameters, void (*function)(Parameters...)>
struct Whole<function> {
  static void run(Parameters... given) {
    auto call = [&] { function(given...); };
    void* closure = &call;
    if (threadIdx.x == 0)
      run_block([](void** at) { (*static_cast<decltype(call)*>(*at))(); }, &closure, blockDim.x);
  }
};

template <auto function>
constexpr auto& whole = Whole<function>::run;

}  // namespace emulator

template <class T>
T __shfl_xor_sync(unsigned, T x, int step) {
  memcpy(emulator::fibers[emulator::thread.x].offered, &x, sizeof x);
  emulator::wait_for(emulator::Wait::shuffle);
  memcpy(&x, emulator::fibers[emulator::thread.x ^ step].published, sizeof x);
  return x;
}

template <class T>
T __shfl_sync(unsigned, T x, int lane) {
  return __shfl_xor_sync(~0U, x, emulator::thread.x % emulator::warp_size ^ lane);
}

inline unsigned __ballot_sync(unsigned, bool vote) {
  emulator::fibers[emulator::thread.x].offered[0] = vote;
  emulator::wait_for(emulator::Wait::shuffle);
  // A warp's threads resume in order, so the first counts for all.
  static unsigned votes;
  if (emulator::thread.x % emulator::warp_size == 0) {
    votes = 0;
    for (unsigned lane = 0; lane < emulator::warp_size; ++lane)
      votes |= unsigned(emulator::fibers[emulator::thread.x + lane].published[0]) << lane;
  }
  return votes;
}

inline bool __any_sync(unsigned lanes, bool vote) { return __ballot_sync(lanes, vote) != 0; }

inline bool __syncthreads_or(bool vote) {
  static bool any;
  any = any || vote;
  emulator::wait_for(emulator::Wait::barrier);
  const bool found = any;
  emulator::wait_for(emulator::Wait::barrier);
  any = false;
  emulator::wait_for(emulator::Wait::barrier);
  return found;
}

inline void __syncwarp() { emulator::wait_for(emulator::Wait::shuffle); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

// Only one fiber runs at a time.
template <class T>
void atomicMax(T* address, T value) {
  if (*address < value) *address = value;
}
template <class T>
void atomicMin(T* address, T value) {
  if (value < *address) *address = value;
}

#undef __shared__
#undef __syncthreads
#define __shared__ static
#define __syncthreads() emulator::wait_for(emulator::Wait::barrier)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx emulator::thread
#define blockIdx emulator::block
#define blockDim emulator::block_size

// A GPU's kernels have no such barrier, and it would keep the emulation from contracting.
#define __builtin_assoc_barrier(x) (x)
