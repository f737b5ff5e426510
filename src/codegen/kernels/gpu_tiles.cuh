#pragma once

// Large maps and reductions on a GPU, compiled for the form of their layout. A thread loads its
// tile once, in vectors, and keeps it in registers until it has stored its results. The results are
// those of gpu_loops.cuh, which also combines the partial states that a launch of these leaves.

// Tiles load and store 16-bit floats in pairs, which elements.cuh then converts faster.
#define OUTLIVE_HALVES_IN_WORDS

#include "codegen/kernels/gpu_states.cuh"
#include "codegen/kernels/gpu_tile_streams.cuh"

namespace outlive::generated {

constexpr int team_size = 1 << tiling.team_bits;
constexpr int teams = 1 << tiling.width_bits;
constexpr int block_threads = team_size * teams;
constexpr bool whole_rows = tiling.whole_rows;
constexpr Stage stage = tiling.stage;

// A team has so many rows, and a part has so many terms of each.
constexpr int team_rows = across_rows ? lanes : 1;
constexpr int part_terms = team_size * steps * lanes / team_rows;

INLINE u32 quotient(u32 number, loops::Divisor divisor) {
  return (number + u32(u64(number) * divisor.factor >> 32)) >> divisor.shift;
}

// Sets the coordinates along some axes to those of their element `at`.
template <int first, int end>
INLINE void locate(const auto& task, u32 at, Position& position) {
  UNROLL(axes)
  for (int axis = first; axis < end; ++axis) {
    const u32 rest = axis + 1 < end ? quotient(at, task.grid.by_extents[axis]) : 0;
    position.along[axis] = at - rest * u32(task.loop.extents[axis]);
    at = rest;
  }
}

// A thread's share of the loop.
struct Share {
  template <class Task>
  INLINE explicit Share(const Task& task) {
    // A second pass starts where the first has ended, since that is still in the cache.
    const bool backwards = stage == Stage::apply && inner_axes < axes;
    const u32 block = backwards ? task.grid.blocks - 1 - blockIdx.x : blockIdx.x;
    member = across_rows ? threadIdx.x / teams : threadIdx.x % team_size;
    team = across_rows ? threadIdx.x % teams : threadIdx.x / team_size;
    const u32 unit = across_rows ? block : block * teams + team;
    const u32 major = whole_rows ? unit : quotient(unit, task.grid.by_period);
    const u32 minor = whole_rows ? 0 : unit - major * task.grid.period;
    const bool by_parts = !across_rows || whole_rows;
    part = by_parts ? minor : major;
    row = by_parts ? major : minor;
    if (across_rows) row = (row * teams + team) * lanes;
    terms = lesser<i32>(part_terms, i32(task.loop.count) - part * part_terms);

    const bool has_row = row < u32(task.loop.rows);
    Position position;
    locate<inner_axes, axes>(task, has_row ? row : 0, position);
    UNROLL(steps)
    for (int step = 0; step < steps; ++step) {
      const i32 at = across_rows ? member * steps : (step * team_size + member) * lanes;
      tile.exists[step] = has_row && at < terms;
      locate<0, inner_axes>(task, part * part_terms + (at < terms ? at : 0), position);
      position.along[0] += across_rows ? step : 0;
      tile.runs[step] = position;
    }
  }

  u32 member;  // Of its team.
  u32 team;    // In its block.
  u32 row;     // The first of the team's.
  u32 part;
  i32 terms;  // In this part of a row.
  Tile tile;
};

// Calls `compute(at)` for each element of a tile, and stores the results.
INLINE void sweep(const auto& task, const Tile& tile, auto& out, const auto& compute) {
  UNROLL(steps)
  for (int step = 0; step < steps; ++step) {
    UNROLL(lanes)
    for (int lane = 0; lane < lanes; ++lane) compute(step * lanes + lane);
    if (tile.exists[step]) out.each([&](auto& stream) { stream.store(task.slots, tile, step); });
  }
}

template <class F, class Task>
INLINE void map(const Task& task, typename F::Operands in, typename F::Results out) {
  const Share share(task);
  in.each([&](auto& stream) { stream.load(task.slots, share.tile); });
  sweep(task, share.tile, out, [&](int at) { F::apply(in, out, at); });
}

INLINE void await_team() {
  if constexpr (across_rows || team_size > 32) {
    __syncthreads();
  } else {
    __syncwarp();
  }
}

// Of each `count` threads, the first gets the state of all. A thread has the state of `each` terms,
// and `left` terms exist from its first on.
template <class F, int count, int each>
INLINE typename F::State combine_threads(typename F::State state, i32 left) {
  UNROLL(5)
  for (int step = 1; step < count; step *= 2) {
    const auto later = shuffled(state, step);
    if (left > step * each) state = F::combine(state, later);
  }
  return state;
}

// Calls `conclude(0, state)` in the first thread of each team.
template <class F>
INLINE void combine_along(const Share& share, const typename F::Operands& in,
                          const auto& conclude) {
  using State = typename F::State;
  constexpr int each = steps * lanes;
  constexpr int warps = (team_size + 31) / 32;

  // The pairwise order needs neighbouring runs in one thread, so the team exchanges their states.
  __shared__ State of_runs[teams][team_size * steps];
  State* runs = of_runs[share.team];
  UNROLL(steps)
  for (int step = 0; step < steps; ++step) {
    const auto term = [&](int lane) { return F::term(in, step * lanes + lane); };
    runs[step * team_size + share.member] = subtree<F, 0, lanes>(term, lanes);
  }
  await_team();
  const i32 left = share.terms - i32(share.member) * each;
  const auto run = [&](int step) { return runs[share.member * steps + step]; };
  State state =
      combine_threads<F, team_size / warps, each>(subtree<F, 0, steps>(run, left / lanes), left);

  if constexpr (warps > 1) {
    __shared__ State of_warps[teams][warps];
    if (share.member % 32 == 0) of_warps[share.team][share.member / 32] = state;
    __syncthreads();
    if (share.member >= 32) return;
    const u32 warp = share.member % warps;
    state = combine_threads<F, warps, 32 * each>(of_warps[share.team][warp],
                                                 share.terms - i32(warp) * 32 * each);
  }
  if (share.member == 0) conclude(0, state);
}

// Calls `conclude(lane, state)` for each row of a team, in one of its threads.
template <class F>
INLINE void combine_across(const Share& share, const typename F::Operands& in,
                           const auto& conclude) {
  // The gap keeps the lanes in different banks.
  __shared__ typename F::State of_threads[lanes][block_threads + teams % 32];
  UNROLL(lanes)
  for (int lane = 0; lane < lanes; ++lane) {
    const auto term = [&](int step) { return F::term(in, step * lanes + lane); };
    of_threads[lane][threadIdx.x] = subtree<F, 0, steps>(term, steps);
  }
  __syncthreads();
  UNROLL(1)
  for (u32 lane = share.member; lane < lanes; lane += team_size) {
    const auto of = [&](int member) { return of_threads[lane][member * teams + share.team]; };
    conclude(lane, subtree<F, 0, team_size>(of, share.terms / steps));
  }
}

// `from` is what the launch before has left, and `to` is for the next.
template <class F, class Task>
INLINE void reduce(const Task& task, typename F::Operands in,
                   typename F::FinishOperands finish_operands, typename F::Results results,
                   typename F::Applied applied, const void* from, void* to) {
  using Finished = typename F::Finished;
  constexpr bool applies = F::applies && (whole_rows || stage == Stage::apply);
  const Share share(task);
  const bool has_row = share.row < u32(task.loop.rows);
  const auto load_operands = [&](bool in_term) {
    in.each([&](auto& stream) {
      if (stream.in_term == in_term) stream.load(task.slots, share.tile);
    });
  };
  load_operands(true);

  __shared__ Finished of_rows[teams][team_rows];
  const auto conclude = [&](u32 lane, const typename F::State& state) {
    if (!has_row) return;
    if constexpr (whole_rows) {
      Position position{};
      locate<inner_axes, axes>(task, share.row + lane, position);
      finish_operands.each([&](auto& stream) { stream.load(task.slots, position); });
      const Finished finished = F::finish(state, finish_operands, results, 0);
      results.each([&](auto& stream) { stream.store(task.slots, position); });
      if constexpr (applies) of_rows[share.team][lane] = finished;
    } else {
      const i64 at = state_index(task.loop, share.row + lane, share.part, task.loop.parts);
      static_cast<typename F::State*>(to)[at] = state;
    }
  };
  if constexpr (stage == Stage::terms && across_rows) combine_across<F>(share, in, conclude);
  if constexpr (stage == Stage::terms && !across_rows) combine_along<F>(share, in, conclude);

  if constexpr (applies) {
    load_operands(false);
    const Finished* rows = of_rows[share.team];
    if constexpr (stage == Stage::terms) {
      await_team();
    } else {
      rows = static_cast<const Finished*>(from) + (has_row ? share.row : 0);
    }
    Finished finished[team_rows];
    UNROLL(team_rows)
    for (int lane = 0; lane < team_rows; ++lane) finished[lane] = rows[lane];
    sweep(task, share.tile, applied,
          [&](int at) { F::apply(finished[at % team_rows], in, applied, at); });
  }
}

}  // namespace outlive::generated
