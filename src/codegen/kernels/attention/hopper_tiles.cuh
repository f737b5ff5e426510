#pragma once

// How the Hopper kernels of attention get their tiles. A block stays on its multiprocessor and
// takes tile after tile. The tensor maps are of [members, heads, tokens, features], and their boxes
// are 64 features wide.

#include "codegen/kernels/attention/fragments.cuh"
#include "codegen/kernels/hopper.cuh"

namespace outlive::generated::attention {

// So many tokens of one head. The features past the last are zeros.
template <class T, int tokens, int features>
struct Panels {
  static constexpr int count = (features + 63) / 64;

  hopper::Panel<T, tokens> at[count];
};

// Starts the products of 64 tokens of `a`, from `first` on, with all tokens of `b`, as one batch.
template <class T, int rows, int columns, int features>
INLINE void start_dots(hopper::Accumulator<columns>& dots, const Panels<T, rows, features>& a,
                       int first, const Panels<T, columns, features>& b) {
  const hopper::Factor<T, false> of_a(a.at[0].elements[first], 16);
  const hopper::Factor<T, false> of_b = columns_from(b.at[0], 0);
  hopper::begin_mma(dots);
#pragma unroll
  for (int k = 0; k < features; k += 16) {
    hopper::mma(dots, moved(of_a, k / 64 * sizeof a.at[0] + k % 64 * sizeof(T)),
                moved(of_b, k / 64 * sizeof b.at[0] + k % 64 * sizeof(T)), k > 0);
  }
  hopper::commit_mma();
}

// The tokens of a box of keys or values, for blocks of so many keys. A box lies within a page.
INLINE constexpr int box_tokens(int page_size, int block) {
  return page_size % block == 0 ? block : page_size & -page_size;
}

// Calls `visit(line, rank)` for this block's share of `lines` lines of `each` tiles. The tiles of a
// line read the same data, so they run at about the same time and find it in the L2 cache. If they
// are `uneven`, their work falls with their rank, and each block gets long and short ones in turn.
template <bool uneven, class Visit>
INLINE void for_each_tile(int lines, int each, bool may_pair, Visit visit) {
  const int blocks = gridDim.x;
  const int block = blockIdx.x;
  // The last few lines fit the cache together, and even out what is left with the longest first.
  const int paired_rounds =
      uneven && may_pair ? 2 * greater(lines * each / (2 * blocks) - 1, 0) : 0;
  const int paired_lines = paired_rounds * blocks / each;
  const int other_lines = lines - paired_lines;
#pragma unroll 1
  for (int round = 0;; ++round) {
    int line;
    int rank;
    if (round < paired_rounds) {
      const int at = (round / 2 * blocks + block) * 2 + round % 2;
      line = at / each;
      if (line >= paired_lines) continue;
      // Odd lines run backwards, so that the middle tiles of two lines make a pair.
      const int place = line % 2 == 0 ? at % each : each - 1 - at % each;
      rank = place % 2 == 0 ? place / 2 : each - 1 - place / 2;
    } else {
      // Rounds run in turns backwards, so that no block gets the padded end of each sequence
      // either.
      const int at =
          (round - paired_rounds) * blocks + (round % 2 == 0 ? blocks - 1 - block : block);
      if (at >= other_lines * each) return;
      line = uneven ? paired_lines + at % other_lines : at / each;
      rank = uneven ? at / other_lines : at % each;
    }
    visit(line, rank);
  }
}

// Calls `visit(sequence, head, first)` for this block's share of the tiles of so many `rows`.
template <Side side, int rows, class P, class Visit>
INLINE void for_each_tile_of(const P& problem, Visit visit) {
  constexpr bool of_keys = side == Side::keys;
  constexpr u32 heads = P::form.heads / (of_keys ? P::form.group : 1);
  const int tokens = of_keys ? problem.key_tokens : problem.query_tokens;
  const int each = P::form.packed ? tokens / rows + problem.sequences : (tokens + rows - 1) / rows;
  const int lines = heads * (P::form.packed ? 1 : problem.sequences);
  // Many of a few packed tiles may be empty, and then pairs differ in length.
  const bool may_pair = !P::form.packed || lines * each > 16 * int(gridDim.x);
  for_each_tile<P::form.causal>(lines, each, may_pair, [&](u32 line, int rank) {
    const int place = of_keys ? rank : each - 1 - rank;
    const Tile tile = !P::form.packed ? Tile{int(line / heads), place * rows}
                      : of_keys       ? problem.key_tile(place, rows)
                                      : problem.query_tile(place, rows);
    visit(problem.sequence(tile.sequence), int(line % heads), tile.first);
  });
}

// One arrival for a whole warp. A branch on the lane would make ptxas keep the surrounding loop's
// addresses out of the uniform registers.
INLINE void arrive_as_warp(hopper::Barrier& barrier) {
  __syncwarp();
  asm volatile(
      "{ .reg .pred one; elect.sync _|one, ~0; @one mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(
          mma::shared_address(&barrier))
      : "memory");
}

// Starts to load a head's rows from `token` on. One thread calls it, and announces the bytes to
// `barrier`.
template <class T, int tokens, int features>
INLINE void load_tokens(Panels<T, tokens, features>& to, const hopper::TensorMap& map, int member,
                        int head, int token, hopper::Barrier& barrier) {
#pragma unroll
  for (int panel = 0; panel < to.count; ++panel)
    hopper::load_box(&to.at[panel], map, {member, head, token, 64 * panel}, barrier);
}

// The same for a sequence's queries from `first` on, or their rows of another such array.
template <class T, int tokens, int features>
INLINE void load_queries(Panels<T, tokens, features>& to, const hopper::TensorMap& map,
                         const Sequence& s, int head, int first, hopper::Barrier& barrier) {
  load_tokens(to, map, s.member, head, s.first_query + first, barrier);
}

// The same for keys or values. A whole warp calls it, and its first lane arrives at `barrier` with
// the bytes.
template <class P, class T, int tokens, int features>
INLINE void load_keys(Panels<T, tokens, features>& to, const hopper::TensorMap& map,
                      const P& problem, const Sequence& s, int head, int first,
                      hopper::Barrier& barrier) {
  constexpr int page_size = P::form.page_size;
  const int row = threadIdx.x % 32 * box_tokens(page_size, tokens);
  if (row == 0) barrier.arrive_expecting(sizeof to);
  int member = s.member;
  int token = s.first_key + first;
  if constexpr (page_size != 0) {
    // A box outside the map is filled with zeros.
    member = row < tokens && first + row < s.keys ? problem.page_of(s, first + row) : -1;
    token = (first + row) % page_size;
    __syncwarp();
  }
  if (row >= tokens) return;
#pragma unroll
  for (int panel = 0; panel < to.count; ++panel)
    hopper::load_box(to.at[panel].elements[row], map, {member, head, token, 64 * panel}, barrier);
}

// A warp loads rows of either side with it, and arrives at `barrier` once. Zeros follow the
// sequence's last row, since padding and the unused part of a cache may hold NaNs. It has a barrier
// of its own, which takes one arrival.
class ClearingLoader {
 public:
  INLINE explicit ClearingLoader(hopper::Barrier& landed) : landed_(landed) {}

  template <Side side = Side::keys, class P, class T, int tokens, int features>
  INLINE void load(Panels<T, tokens, features>& to, const hopper::TensorMap& map, const P& problem,
                   const Sequence& s, int head, int first, hopper::Barrier& barrier) {
    const int lane = threadIdx.x % 32;
    const int count = (side == Side::keys ? s.keys : s.queries) - first;
    const bool has_tail =
        count < tokens && (side == Side::keys ? s.first_key + s.keys < problem.key_tokens
                                              : s.first_query + s.queries < problem.query_tokens);
    hopper::Barrier& told = has_tail ? landed_ : barrier;
    if constexpr (side == Side::keys) {
      load_keys(to, map, problem, s, head, first, told);
    } else if (lane == 0) {
      told.arrive_expecting(sizeof to);
      load_queries(to, map, s, head, first, told);
    }
    if (!has_tail) return;
    landed_.wait(phase_++);
#pragma unroll 1
    for (int row = count + lane / 8; row < tokens; row += 4) {
#pragma unroll
      for (auto& panel : to.at) store<8>(&panel.elements[row][lane % 8 * 8], {});
    }
    hopper::fence_async();
    arrive_as_warp(barrier);
  }

 private:
  hopper::Barrier& landed_;
  unsigned phase_ = 0;
};

// Makes so many warpgroups start their products in turn, so that each has the tensor cores while
// the others compute weights. They must all take the same number of turns. It uses the named
// barriers from 1 on.
template <int warpgroups>
class Turns {
 public:
  INLINE explicit Turns(int warpgroup) : warpgroup_(warpgroup) {
    if (warpgroup == warpgroups - 1) pass();
  }

  INLINE void take() const {
    if constexpr (warpgroups > 1)
      asm volatile("bar.sync %0, 256;" ::"r"(1 + warpgroup_) : "memory");
  }
  INLINE void pass() const {
    const int next = warpgroup_ == warpgroups - 1 ? 0 : warpgroup_ + 1;
    if constexpr (warpgroups > 1) asm volatile("bar.arrive %0, 256;" ::"r"(1 + next) : "memory");
  }

 private:
  int warpgroup_;
};

}  // namespace outlive::generated::attention
