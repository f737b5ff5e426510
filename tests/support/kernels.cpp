#include "support/backends.hpp"

namespace outlive::test {
namespace {

// Each that spins stops by itself.
constexpr const char* code = R"(
#ifdef __CUDA_ARCH__
__device__ long long microseconds() {
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now / 1000;
}
__device__ void pause() {}
#else
#include <time.h>
long long microseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}
void pause() {
  const timespec moment{0, 20000};
  nanosleep(&moment, nullptr);
}
#endif

__global__ void delay(long long duration, void* touched) {
  for (const long long start = microseconds(); microseconds() - start < duration;) pause();
}

__global__ void store(float* target, float value) { *target = value; }

__global__ void count_down(int* turns, bool* more) { *more = --*turns > 0; }

__global__ void trap() { __trap(); }

__global__ void keep_storing(volatile float* target, int count) {
  for (const long long start = microseconds(); microseconds() - start < 4000000;) {
    for (int i = 0; i < count; ++i) target[i] = 9;
  }
}

// When it started and ended.
__global__ void stamp(long long duration, long long* times) {
  times[0] = microseconds();
  while ((times[1] = microseconds()) - times[0] < duration) pause();
}

// Sets its own flag, then waits for the other's. Neither flag is declared as touched by the other.
__global__ void meet(volatile int* own, const long long* other_address, int* met) {
  *own = 1;
  const volatile int* other = (const volatile int*)*other_address;
  for (const long long start = microseconds(); !*other && microseconds() - start < 3000000;) pause();
  *met = *other;
}

__global__ void address_of(const void* pointer, long long* address) { *address = (long long)pointer; }

__global__ void load_from(const long long* address, float* value) { *value = *(const float*)*address; }

__global__ void accumulate(const unsigned* from, int from_stride, unsigned* to, int to_stride, int count) {
  for (int i = 0; i < count; ++i) to[i * to_stride] = 3 * to[i * to_stride] + from[i * from_stride];
}

// Faults only while the scratch word is 0, and sets it first: a fault that does not come back.
__global__ void fault_once(const long long* address, float* null) {
  volatile int* word = (volatile int*)*address;
  if (*word != 0) return;
  *word = 1;
#ifdef __CUDA_ARCH__
  __threadfence_system();
#endif
  *(volatile float*)null = 1;
}

// A slab is made of whole granules of 2 MiB, so the granule around a buffer is mapped.
__device__ long long granule_of(const void* own) { return (long long)own & -(2LL << 20); }

__device__ void fault(float* null) {
#ifdef __CUDA_ARCH__
  __threadfence_system();
#endif
  *(volatile float*)null = 1;
}

// Keeps storing 666 where it has no business: at `address`, or else from the start of its granule.
__global__ void scribble(void* own, long long address, int count, long long duration, float* null) {
  volatile float* target = (volatile float*)(address != 0 ? address : granule_of(own));
  const long long start = microseconds();
  do {
    for (int i = 0; i < count; ++i) target[i] = 666;
  } while (microseconds() - start < duration);
  fault(null);
}

// On the CPU it goes on until it faults. A GPU may be shared, so there it stays in its granule.
__global__ void overrun(volatile float* own, float* null) {
#ifdef __CUDA_ARCH__
  for (const long long end = granule_of((void*)own) + (2 << 20); (long long)own < end;) *own++ = 666;
#else
  for (;;) *own++ = 666;
#endif
  fault(null);
}

__global__ void sum_bytes(const unsigned char* bytes, long long count, unsigned long long* total) {
  const long long share = count / (gridDim.x * blockDim.x) + 1;
  const long long first = (blockIdx.x * blockDim.x + threadIdx.x) * share;
  unsigned long long sum = 0;
  for (long long i = first; i < first + share && i < count; ++i) sum += bytes[i];
  atomicAdd(total, sum);
}
)";

}  // namespace

jit::Kernel kernel(const Device& device, const std::string& name) {
  return device.compile({.code = code, .name = name}).get();
}

}  // namespace outlive::test
