"""Kernels that take time or fault. Each that spins stops by itself."""

import numpy as np

KERNELS = """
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
  const timespec moment{0, 200000};
  nanosleep(&moment, nullptr);
}
#endif

__global__ void delay(long long duration, void* touched) {
  for (const long long start = microseconds(); microseconds() - start < duration;) pause();
}

__global__ void store(float* target, float value) { *target = value; }
"""


def delay(device, seconds=0.05, touched=None):
    return device.compile(KERNELS, "delay")(int(seconds * 1e6), touched)


def store(device, target):
    """With None, it faults."""
    return device.compile(KERNELS, "store")(target, np.float32(9))
