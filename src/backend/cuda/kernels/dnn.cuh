// The loops around the passes of math/dnn.hpp. Sums are taken in an order that only the shapes fix.

#include "backend/cuda/kernels/dnn.hpp"
#include "backend/cuda/kernels/grid.cuh"
#include "math/dnn_element.hpp"
#include "math/dnn_mask.hpp"
#include "math/dnn_norm.hpp"
#include "math/dnn_pool.hpp"
#include "math/dnn_repair.hpp"
#include "math/dnn_softmax.hpp"

using namespace outlive::detail::cuda;
using namespace outlive::math::dnn;
using outlive::math::Signed;

constexpr int threads = 256;

struct Half {
  Half() = default;
  __device__ explicit Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  __device__ explicit operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }

  unsigned short bits;
};

struct BFloat {
  BFloat() = default;
  __device__ explicit BFloat(float value) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
    const unsigned word = __float_as_uint(value);
    bits = value != value ? 0x7fff : (word + 0x7fff + (word >> 16 & 1)) >> 16;
#endif
  }
  __device__ explicit operator float() const { return __uint_as_float(unsigned{bits} << 16); }

  unsigned short bits;
};

// By the names of the dtypes.
template <int width>
using f64 = Form<double, double, double, width>;
template <int width>
using f32 = Form<float, float, float, width>;
template <int width>
using f16 = Form<Half, float, float, width>;
template <int width>
using bf16 = Form<BFloat, float, float, width>;

template <class Pass, class F>
__global__ void __launch_bounds__(threads) map(const __grid_constant__ DnnMap<Pass> launch) {
  for_each_task(launch.tasks, [&](Signed task) {
    if (task < launch.packs) return launch.pass.template step<F>(task * F::width);
    launch.pass.template step<typename F::Single>(task + launch.packs * (F::width - 1));
  });
}

// The threads of a block that share a set or, if the lanes run `across` sets, a pack of them.
template <class Pass, class F, bool across>
class Team {
 public:
  using State = typename Pass::template State<typename F::Real>;
  using Summary = typename Pass::template Summary<typename F::Real>;
  static constexpr int own_sets = across ? F::width : 1;

  __device__ explicit Team(const DnnFold<Pass>& launch) : launch_(launch) {
    const Sets& sets = launch.sets;
    const Signed index = Signed{blockIdx.x} * blockDim.y + threadIdx.y;
    const Signed outer = index / sets.groups;
    const Signed group = index - outer * sets.groups;
    idle_ = outer >= sets.outer;
    first_ = {.at = (outer * sets.rows * sets.groups + group) * sets.columns,
              .set = index * own_sets,
              .group = group * own_sets};
  }

  __device__ void run() {
    Pack<Summary, F::width> summaries;
    if (launch_.stage != DnnStage::apply) {
      State states[own_sets];
      launch_.stage == DnnStage::merge ? collect(states) : gather(states);
#pragma unroll
      for (int i = 0; i < own_sets; ++i) summaries[i] = conclude(states[i], i);
    } else if (!idle_) {
#pragma unroll
      for (int i = 0; i < own_sets; ++i) summaries[i] = stored_summary(i);
    }
    if constexpr (applies<Pass>) {
      if (launch_.stage == DnnStage::parts || launch_.stage == DnnStage::merge) return;
      for (int i = own_sets; i < F::width; ++i) summaries[i] = summaries[0];
      for_each_place([&](const Place& place) { launch_.pass.template apply<F>(place, summaries); });
    }
  }

 private:
  static __device__ unsigned member() { return threadIdx.z * blockDim.x + threadIdx.x; }
  static __device__ unsigned members() { return blockDim.z * blockDim.x; }

  __device__ State& stored_state(int lane, Signed part) const {
    return static_cast<State*>(launch_.states)[(first_.set + lane) * launch_.parts + part];
  }

  __device__ Summary& stored_summary(int lane) const {
    return static_cast<Summary*>(launch_.summaries)[first_.set + lane];
  }

  template <class Visit>
  __device__ void for_each_place(const Visit& visit) const {
    if (idle_) return;
    const Sets& sets = launch_.sets;
    const unsigned first_column = blockIdx.y * blockDim.x + threadIdx.x;
    Place place = first_;
    for (place.row = blockIdx.z * blockDim.z + threadIdx.z; place.row < sets.rows;
         place.row += gridDim.z * blockDim.z) {
      const Signed line = first_.at + place.row * sets.groups * sets.columns;
      if constexpr (across) {
        place.at = line * F::width;
        visit(place);
      } else {
        for (Signed column = first_column; column < sets.columns;
             column += gridDim.y * blockDim.x) {
          place.at = (line + column) * F::width;
          place.column = column * F::width;
          visit(place);
        }
      }
    }
  }

  __device__ void gather(State (&states)[own_sets]) const {
    if (!needs_terms(launch_.pass)) return;
    for_each_place([&](const Place& place) {
      const Terms<F> terms = launch_.pass.template terms<F>(place);
#pragma unroll
      for (int i = 0; i < F::width; ++i) launch_.pass.add(states[across ? i : 0], terms[i]);
    });
  }

  __device__ void collect(State (&states)[own_sets]) const {
    for (Signed part = member(); part < launch_.parts && !idle_; part += members()) {
#pragma unroll
      for (int i = 0; i < own_sets; ++i) launch_.pass.merge(states[i], stored_state(i, part));
    }
  }

  // Every thread of the block calls this, and gets the merged states of its team.
  __device__ State merge_team(State state) const {
    __shared__ Pack<char, sizeof(State) * threads> memory;
    State* shared = reinterpret_cast<State*>(&memory) + threadIdx.y;
    __syncthreads();
    shared[member() * blockDim.y] = state;
    for (unsigned half = members() / 2; half > 0; half /= 2) {
      __syncthreads();
      if (member() >= half) continue;
      launch_.pass.merge(state, shared[(member() + half) * blockDim.y]);
      shared[member() * blockDim.y] = state;
    }
    __syncthreads();
    return shared[0];
  }

  __device__ Summary conclude(State state, int lane) const {
    if (needs_terms(launch_.pass)) state = merge_team(state);
    if (idle_) return {};
    const bool leader = member() == 0;
    if (launch_.stage == DnnStage::parts) {
      if (leader) stored_state(lane, Signed{blockIdx.z} * gridDim.y + blockIdx.y) = state;
      return {};
    }
    const Place place{.set = first_.set + lane, .group = first_.group + lane};
    const Summary summary = launch_.pass.template finish<F>(state, place, leader);
    if (leader && launch_.stage == DnnStage::merge) stored_summary(lane) = summary;
    return summary;
  }

  const DnnFold<Pass>& launch_;
  Place first_;  // Its `at` counts packs.
  bool idle_;
};

template <class Pass, class F, bool across>
__global__ void __launch_bounds__(threads) fold(const __grid_constant__ DnnFold<Pass> launch) {
  Team<Pass, F, across>(launch).run();
}
