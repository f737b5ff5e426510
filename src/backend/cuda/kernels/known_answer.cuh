// Each block of 128 threads puts one run to the tensor cores, in every row and column, and says
// whether all sums are the known one.

#include "backend/cuda/kernels/known_answer.hpp"
#include "codegen/kernels/mma.cuh"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "codegen/kernels/hopper.cuh"
#endif

using outlive::detail::KnownAnswer;
using namespace outlive;
using namespace outlive::generated;

INLINE bool are_known(const KnownAnswer& known, const f32 (&sums)[4]) {
  return known.is(sums[0]) && known.is(sums[1]) && known.is(sums[2]) && known.is(sums[3]);
}

template <class T>
INLINE bool gives(const KnownAnswer& known) {
  const auto word = [](const unsigned short* terms) {
    return terms[threadIdx.x % 4 * 2] | u32(terms[threadIdx.x % 4 * 2 + 1]) << 16;
  };
  const u32 a[4]{word(known.a), word(known.a), word(known.a + 8), word(known.a + 8)};
  const f32 start = known.accumulator;
  f32 sums[4]{start, start, start, start};
  mma::multiply_add<T>(sums, a, word(known.b), word(known.b + 8));
  bool right = are_known(known, sums);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  __shared__ hopper::Panel<T, 8> b;
  b(threadIdx.x / 16, threadIdx.x % 16) = {known.b[threadIdx.x % 16]};
  hopper::fence_async();
  __syncthreads();
  hopper::Accumulator<8> group{{start, start, start, start}};
  hopper::begin_mma(group);
  hopper::mma(group, hopper::Fragment<T>{{a[0], a[1], a[2], a[3]}}, hopper::columns_from(b, 0));
  hopper::commit_mma();
  hopper::wait_mma(group);
  right = right && are_known(known, group.values);
#endif
  return right;
}

__global__ void check_known_answers(const void* answers, unsigned char* right) {
  const KnownAnswer& known = static_cast<const KnownAnswer*>(answers)[blockIdx.x];
  const bool all =
      __syncthreads_and(known.type == math::Type::f16 ? gives<f16>(known) : gives<bf16>(known));
  if (threadIdx.x == 0) right[blockIdx.x] = all;
}
