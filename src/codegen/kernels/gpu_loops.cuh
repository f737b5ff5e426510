#pragma once

// Strided maps and reductions on a GPU. A thread takes a run of neighbours along the innermost
// axis. A run of terms has OUTLIVE_LANES. One that is stored has OUTLIVE_STORED_LANES, which is no
// more, since a warp stores slowly where its threads are more than 32 bytes apart.

#include "codegen/kernels/gpu.cuh"
#include "codegen/kernels/gpu_states.cuh"
#include "codegen/kernels/uniform_streams.cuh"

namespace outlive::generated {

constexpr int lanes = OUTLIVE_LANES;
constexpr int stored_lanes = OUTLIVE_STORED_LANES;

// `count` elements, of up to `width`.
template <int width>
struct Run {
  template <class T>
  INLINE bool is_vector(const T* at, i64 stride) const {
    return stride == 1 && count == width &&
           reinterpret_cast<u64>(at) % alignof(Words<sizeof(T) * width>) == 0;
  }

  int count;
  i64 spacing = 1;
};

template <class T, int slot>
struct Input {
  INLINE void advance(const Slot* slots, int axis, i64 steps) {
    at += steps * slots[slot].strides[axis];
  }
  template <int width>
  INLINE void load(const Slot* slots, Run<width> run) {
    using Vector = Words<sizeof(T) * width>;
    const i64 stride = slots[slot].strides[0] * run.spacing;
    Vector loaded;
    if (run.is_vector(at, stride)) {
      loaded = *reinterpret_cast<const Vector*>(at);
    } else {
      Pack<T, width> elements{};
      UNROLL(width)
      for (int lane = 0; lane < width; ++lane) {
        if (lane < run.count) elements.at[lane] = at[lane * stride];
      }
      loaded = math::bit_cast<Vector>(elements);
    }
    memcpy(&words, &loaded, sizeof loaded);
  }
  INLINE T operator[](int lane) const { return math::bit_cast<Pack<T, lanes>>(words).at[lane]; }

  const T* at;
  Words<sizeof(T) * lanes> words;  // To unpack them would wait for this load before the next began.
};

template <class T, int slot>
struct Output {
  INLINE void advance(const Slot* slots, int axis, i64 steps) {
    at += steps * slots[slot].strides[axis];
  }
  INLINE void store(const Slot* slots, Run<stored_lanes> run) const {
    using Vector = Words<sizeof elements>;
    const i64 stride = slots[slot].strides[0] * run.spacing;
    if (run.is_vector(at, stride)) {
      *reinterpret_cast<Vector*>(at) = math::bit_cast<Vector>(elements);
      return;
    }
    UNROLL(stored_lanes)
    for (int lane = 0; lane < stored_lanes; ++lane) {
      if (lane < run.count) at[lane * stride] = elements.at[lane];
    }
  }
  INLINE T& operator[](int lane) { return elements.at[lane]; }

  T* at;
  Pack<T, stored_lanes> elements;
};

template <class T, int slot>
struct Counter {
  INLINE void advance(const Slot* slots, int axis, i64 steps) {
    place += steps * slots[slot].strides[axis];
  }
  INLINE void load(const Slot* slots, const auto& run) {
    first = slots[slot].value[0] + place;
    stride = slots[slot].strides[0] * run.spacing;
  }
  INLINE T operator[](int lane) const { return first + lane * stride; }

  i64 place;
  i64 first;
  i64 stride;
};

// Moves the streams to the element `at` of some axes. Returns its coordinate along their first.
template <class Task, class... Streams>
INLINE i64 advance(const Task& task, AxisRange axes, u64 at, Streams&... streams) {
  i64 innermost = 0;
  UNROLL(1)
  for (int axis = axes.first; axis < axes.end; ++axis) {
    const u64 extent = task.loop.extents[axis];
    const u64 rest = axis + 1 < axes.end ? at / extent : 0;
    const i64 steps = i64(at - rest * extent);
    (streams.each([&](auto& stream) { stream.advance(task.slots, axis, steps); }), ...);
    if (axis == axes.first) innermost = steps;
    at = rest;
  }
  return innermost;
}

INLINE void load_all(const auto& task, auto& streams, const auto& run) {
  streams.each([&](auto& stream) { stream.load(task.slots, run); });
}

// Calls `compute(lane)` for each lane of a run, between the loads and the stores.
template <bool is_long>
INLINE void sweep(const auto& task, Run<stored_lanes> run, auto& in, auto& out,
                  const auto& compute) {
  load_all(task, in, run);
  UNROLL(is_long ? 1 : stored_lanes)
  for (int lane = 0; lane < stored_lanes; ++lane) compute(lane);
  out.each([&](auto& stream) { stream.store(task.slots, run); });
}

// One part of one row.
struct Unit {
  INLINE Unit(const Loop& loop, u64 number) {
    const u64 divisor = loop.across_rows ? loop.rows : loop.parts;
    const u64 quotient = number < divisor ? 0 : number / divisor;
    const u64 remainder = number - quotient * divisor;
    row = i64(loop.across_rows ? remainder : quotient);
    part = i64(loop.across_rows ? quotient : remainder);
  }

  i64 row;
  i64 part;
};

// A row is the innermost axis, and each of its parts is one thread's run. Where a warp's threads
// take different rows, those of a team take neighbouring parts, so that they read whole lines.
template <class F, class Task>
INLINE void map(const Task& task, typename F::Operands in, typename F::Results out) {
  const Loop& loop = task.loop;
  const unsigned member = threadIdx.x >> loop.width_bits;
  const Unit unit(
      loop, (u64(blockIdx.x) << loop.width_bits) + (threadIdx.x - (member << loop.width_bits)));
  const i64 row = unit.row;
  const i64 part = (unit.part << loop.team_bits) + member;
  if (row >= loop.rows || part >= loop.parts) return;
  const i64 first = loop.interleaved ? part : part * lanes;
  Run<lanes> run{int(lesser<i64>(lanes, loop.count - first))};
  if (loop.interleaved) {
    run = {lanes, loop.parts};
    while (first + (run.count - 1) * run.spacing >= loop.count) --run.count;
  }
  advance(task, {0, 1}, first, in, out);
  advance(task, loop.outer, row, in, out);
  sweep<F::is_long>(task, run, in, out, [&](int lane) { F::apply(in, out, lane); });
}

// A thread's share of a reduction: up to `each` terms or states of one row, from `first` on.
struct Share {
  INLINE explicit Share(const Loop& loop) {
    const int low_bits = loop.across_rows ? loop.width_bits : loop.team_bits;
    const unsigned low = threadIdx.x & ((1U << low_bits) - 1);
    const unsigned high = threadIdx.x >> low_bits;
    member = loop.across_rows ? high : low;
    team = loop.across_rows ? low : high;
    unit = (u64(blockIdx.x) << loop.width_bits) + team;

    const Unit own(loop, unit);
    row = own.row;
    each = loop.stage == Stage::states ? loops::gpu_states : lanes;
    first = ((own.part << loop.team_bits) + member) * each;
    left =
        row < loop.rows && first < loop.count ? int(lesser<i64>(loop.count - first, 1 << 30)) : 0;
  }

  INLINE int count() const { return lesser(left, each); }

  unsigned member;  // Of its team.
  unsigned team;    // In its block.
  u64 unit;         // The team, among all of the launch.
  i64 row;
  i64 first;
  int each;
  int left;  // In the row, from `first` on.
};

// How many of `wanted` elements lie along the innermost axis, from the coordinate `start` on.
INLINE int straight(const Loop& loop, i64 start, int wanted) {
  return int(lesser<i64>(wanted, loop.extents[0] - start));
}

template <class F, class Task>
INLINE typename F::State combine_terms(const Task& task, const Share& share,
                                       const typename F::Operands& row) {
  // A run that is short, or that bends round an axis, goes through local memory.
  typename F::State terms[lanes];
  const int count = share.count();
  UNROLL(1)
  for (int done = 0, piece = 0; done < count; done += piece) {
    auto in = row;
    piece =
        straight(task.loop, advance(task, task.loop.inner, share.first + done, in), count - done);
    load_all(task, in, Run<lanes>{piece});
    if (piece == lanes) return subtree<F, 0, lanes>([&](int i) { return F::term(in, i); }, lanes);
    UNROLL(lanes)
    for (int lane = 0; lane < lanes - 1; ++lane) {
      if (lane < piece) terms[done + lane] = F::term(in, lane);
    }
  }
  UNROLL(1)
  for (int step = 1; step < count; step *= 2) {
    UNROLL(1)
    for (int i = 0; i + step < count; i += 2 * step)
      terms[i] = F::combine(terms[i], terms[i + step]);
  }
  return terms[0];
}

// The first member of each team gets the team's state. All threads of the block call this.
template <class F>
INLINE typename F::State combine_team(const Loop& loop, const Share& share,
                                      typename F::State state) {
  // A thread posts its state once at most, so no place is written while another thread reads it.
  __shared__ typename F::State posted[loops::max_gpu_threads];
  unsigned step = 1;
  // A full warp of one team is the usual case, and needs no test of which threads take part.
  if (!loop.across_rows && loop.team_bits >= 5 && __ballot_sync(~0U, share.left > 0) == ~0U) {
    UNROLL(5)
    for (; step < 32; step *= 2) state = F::combine(state, shuffled(state, step));
  }
  UNROLL(1)
  for (; step < 1U << loop.team_bits; step *= 2) {
    const unsigned distance = loop.across_rows ? step << loop.width_bits : step;
    const unsigned place = share.member & (2 * step - 1);
    const bool takes = place == 0 && share.left > int(step) * share.each;
    auto later = state;
    if (distance < 32) {
      later = shuffled(state, distance);
    } else {
      if (place == step) posted[threadIdx.x] = state;
      __syncthreads();
      if (takes) later = posted[threadIdx.x + distance];
    }
    if (takes) state = F::combine(state, later);
  }
  return state;
}

// The members of a team take turns over its part.
template <class F, class Task>
INLINE void apply_part(const Task& task, const Share& share, const typename F::Finished& finished,
                       const typename F::Operands& row, typename F::Applied applied) {
  const Loop& loop = task.loop;
  advance(task, loop.outer, share.row, applied);
  const i64 part_first = share.first - share.member * lanes;
  const int size = int(lesser<i64>(lanes << loop.team_bits, loop.count - part_first));
  UNROLL(1)
  for (int at = share.member * stored_lanes; at < size;) {
    auto in = row;
    auto out = applied;
    const int wanted = lesser(stored_lanes - at % stored_lanes, size - at);
    const int piece = straight(loop, advance(task, loop.inner, part_first + at, in, out), wanted);
    sweep<F::is_long>(task, {piece}, in, out, [&](int lane) { F::apply(finished, in, out, lane); });
    at += piece;
    if (piece == wanted) at += (stored_lanes << loop.team_bits) - stored_lanes;
  }
}

// `from` is what the launch before has left, and `to` is for the next.
template <class F, class Task>
INLINE void reduce(const Task& task, typename F::Operands in,
                   typename F::FinishOperands finish_operands, typename F::Results results,
                   typename F::Applied applied, const void* from, void* to) {
  using State = typename F::State;
  using Finished = typename F::Finished;
  const Loop& loop = task.loop;
  const Share share(loop);
  const bool has_work = share.left > 0;
  const bool has_row = share.unit < u64(loop.rows * loop.parts);
  if (has_row && loop.stage != Stage::states) advance(task, loop.outer, share.row, in);

  Finished finished{};
  if (!F::applies || loop.stage != Stage::apply) {
    State state{};
    if (has_work && loop.stage == Stage::terms) {
      state = combine_terms<F>(task, share, in);
    } else if (has_work) {
      const auto partial = [&](int i) {
        const i64 at = state_index(loop, share.row, share.first + i, loop.count);
        return static_cast<const State*>(from)[at];
      };
      state = subtree<F, 0, loops::gpu_states>(partial, share.count());
    }
    state = combine_team<F>(loop, share, state);

    const bool leads = has_work && share.member == 0;
    if (loop.parts > 1) {
      if (leads) static_cast<State*>(to)[share.unit] = state;
      return;
    }
    if (leads) {
      advance(task, loop.outer, share.row, finish_operands, results);
      load_all(task, finish_operands, Run<lanes>{1});
      finished = F::finish(state, finish_operands, results, 0);
      results.each([&](auto& stream) { stream.store(task.slots, {1}); });
    }
  }

  if constexpr (F::applies) {
    __shared__ Finished of_teams[loops::max_gpu_threads];
    if (loop.stage == Stage::states) {
      if (has_work && share.member == 0) static_cast<Finished*>(to)[share.row] = finished;
      return;
    }
    if (loop.stage == Stage::terms) {
      if (share.member == 0) of_teams[share.team] = finished;
      __syncthreads();
      finished = of_teams[share.team];
    } else if (has_row) {
      finished = static_cast<const Finished*>(from)[share.row];
    }
    if (has_row) apply_part<F>(task, share, finished, in, applied);
  }
}

}  // namespace outlive::generated
