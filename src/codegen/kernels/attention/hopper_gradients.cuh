#pragma once

// The backward pass on Hopper. The gradient of the queries, and those of the keys and values, are
// two uses of one kernel with the sides exchanged. A block owns a tile of one side's rows, 64 for
// each of two warpgroups, and walks over the rows of the other side. Each use computes the weights
// again, so every sum has one owner and a fixed order. A third warpgroup loads.
//
// Queries and keys are the `scored` rows, whose products are the scores. Cotangents and values are
// the `valued` rows, whose products are the gradients of the weights.

#include "codegen/kernels/attention/hopper_tiles.cuh"
#include "codegen/kernels/attention/plain.cuh"
#include "codegen/kernels/attention/row_statistics.cuh"
#include "codegen/kernels/attention/tilings.cuh"

namespace outlive::generated::attention {

struct SideMaps {
  const hopper::TensorMap& scored;
  const hopper::TensorMap& valued;
};

template <class P, GradientTiling tiling>
class HopperGradients {
  using T = typename P::T;
  static constexpr Form form = P::form;
  static constexpr bool of_keys = tiling.of_keys;
  static constexpr Side side = of_keys ? Side::keys : Side::queries;
  static constexpr Side other_side = of_keys ? Side::queries : Side::keys;
  static constexpr int step = tiling.step;
  static constexpr int rows = tiling.rows;
  static constexpr int warps = rows / 16;  // That compute.

  // Of a thread that computes. The three warpgroups start with 168 each, and the third gives some
  // up.
  static constexpr int registers = tiling.sum_registers() >= 128 ? 240 : 232;

  template <int tokens>
  struct SideRows {
    Panels<T, tokens, form.features> scored;
    Panels<T, tokens, form.value_features> valued;
  };
  using Statistics = RowStatistics<side, of_keys ? step : rows>;
  using OwnRing = hopper::Pipeline<tiling.own_stages>;
  using Ring = hopper::Pipeline<tiling.stages>;

  // The statistics travel in whichever ring has the queries.
  struct Shared {
    SideRows<rows> own[tiling.own_stages];
    SideRows<step> other[tiling.stages];
    Statistics statistics[of_keys ? tiling.stages : tiling.own_stages];
    OwnRing own_ring;
    Ring ring;
    hopper::Barrier tails[2];
  };

  // A step of a walk: the other side's head, and its first row.
  struct Place {
    int head;
    int first;
  };

  // A tile, and the rows of the other side that it meets.
  struct Walk {
    INLINE Walk(const Sequence& sequence, int own_head, int own_first)
        : s(sequence), head(own_head), first(own_first) {
      const Range own{first, first + rows};
      other = of_keys ? P::queries_for(s, own) : P::keys_for(s, own);
      // A tensor core's runs of 16 terms are aligned within the sequence.
      if (!is_empty()) other.begin &= -16;
    }

    INLINE int count() const { return of_keys ? s.keys : s.queries; }
    INLINE bool is_empty() const { return other.end <= other.begin; }
    INLINE Place start() const {
      return {of_keys ? head * form.group : head / form.group, other.begin};
    }

    // Returns whether there is another step.
    INLINE bool advance(Place& at) const {
      at.first += step;
      if (at.first < other.end) return true;
      at = {at.head + 1, other.begin};
      return of_keys && at.head % form.group != 0;
    }

    template <class Each>
    INLINE Each* row(const P& problem, const Heads<Each>& array, int token) const {
      return of_keys ? problem.of_key(array, s, head, token) : P::of_query(array, s, head, token);
    }

    Sequence s;
    int head;
    int first;
    Range other;
  };

 public:
  // The boxes of the `own` maps have `rows` tokens, and those of the `other` maps `step`.
  static INLINE void run(const P& problem, SideMaps own, SideMaps other) {
    Shared& shared = hopper::dynamic_shared<Shared>();
    if (threadIdx.x == 0) {
      shared.own_ring.init(of_keys ? 1 : 2, warps);
      shared.ring.init(of_keys ? 3 : 2, warps);
      for (hopper::Barrier& tail : shared.tails) tail.init(1);
    }
    __syncthreads();

    // The shuffle tells the compiler that all lanes agree, so addresses stay in uniform registers.
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp < warps) {
      hopper::grow_registers<registers>();
      if (Consumer(problem, shared, warp).run()) repair(problem, warp);
    } else {
      hopper::shrink_registers<3 * 168 - 2 * registers>();
      if (threadIdx.x == 32 * warps) produce_own(problem, shared, own);
      if (warp == warps + 1) produce_statistics(problem, shared);
      if (warp > warps + 1) produce_other(problem, shared, other, warp % 2);
    }
  }

 private:
  template <class Visit>
  static INLINE void for_each_walk(const P& problem, Visit visit) {
    for_each_tile_of<side, rows>(
        problem, [&](const Sequence& s, int head, int first) { visit(Walk(s, head, first)); });
  }

  template <class Visit>
  static INLINE void for_each_step(const P& problem, Visit visit) {
    typename Ring::Cursor cursor;
    for_each_walk(problem, [&](const Walk& walk) {
#pragma unroll 1
      for (int walks = tiling.two_walks ? 2 : 1; walks > 0 && !walk.is_empty(); --walks) {
        Place at = walk.start();
#pragma unroll 1
        do {
          visit(walk.s, at, cursor);
          ++cursor;
        } while (walk.advance(at));
      }
    });
  }

  template <class Visit>
  static INLINE void for_each_own(const P& problem, Visit visit) {
    typename OwnRing::Cursor cursor;
    for_each_walk(problem, [&](const Walk& walk) {
      if (walk.is_empty()) return;
      visit(walk.s, Place{walk.head, walk.first}, cursor);
      ++cursor;
    });
  }

  // What lies past the sequence's end reaches only the sums of rows that are not kept.
  static INLINE void produce_own(const P& problem, Shared& shared, SideMaps maps) {
    for_each_own(problem, [&](const Sequence& s, Place at, OwnRing::Cursor cursor) {
      hopper::Barrier& full = shared.own_ring.produce(cursor);
      SideRows<rows>& to = shared.own[cursor.stage];
      const int token = (of_keys ? s.first_key : s.first_query) + at.first;
      full.arrive_expecting(sizeof to);
      load_tokens(to.scored, maps.scored, s.member, at.head, token, full);
      load_tokens(to.valued, maps.valued, s.member, at.head, token, full);
    });
  }

  // One warp loads the scored rows, and another the valued ones.
  static INLINE void produce_other(const P& problem, Shared& shared, SideMaps maps, int which) {
    ClearingLoader loader(shared.tails[which]);
    for_each_step(problem, [&](const Sequence& s, Place at, Ring::Cursor cursor) {
      hopper::Barrier& full = shared.ring.produce(cursor);
      SideRows<step>& to = shared.other[cursor.stage];
      if (which == 0) {
        loader.load<other_side>(to.scored, maps.scored, problem, s, at.head, at.first, full);
      } else {
        loader.load<other_side>(to.valued, maps.valued, problem, s, at.head, at.first, full);
      }
      __syncwarp();
    });
  }

  static INLINE void produce_statistics(const P& problem, Shared& shared) {
    if constexpr (of_keys) {
      for_each_step(problem, [&](const Sequence& s, Place at, Ring::Cursor cursor) {
        fill_statistics(problem, shared, s, at, shared.ring, cursor);
      });
    } else {
      for_each_own(problem, [&](const Sequence& s, Place at, OwnRing::Cursor cursor) {
        fill_statistics(problem, shared, s, at, shared.own_ring, cursor);
      });
    }
  }

  template <class AnyRing>
  static INLINE void fill_statistics(const P& problem, Shared& shared, const Sequence& s, Place at,
                                     AnyRing& ring, AnyRing::Cursor cursor) {
    const auto fetched = Statistics::fetch(problem, s, at.head, at.first);
    hopper::Barrier& full = ring.produce(cursor);
    shared.statistics[cursor.stage].fill(fetched, problem.slope);
    arrive_as_warp(full);
  }

  // Computes again the warp's rows that hold a NaN, which may stem from something hidden. It comes
  // after all tiles, so that it takes no registers from their loop.
  static INLINE void repair(const P& problem, int warp) {
    __syncwarp();
    for_each_walk(problem, [&](const Walk& walk) {
      const int first = walk.first + 16 * warp;
#pragma unroll 1
      for (int row = first; row < lesser(first + 16, walk.count()); ++row) {
        if constexpr (!of_keys) {
          if (is_suspect<form.features>(walk.row(problem, problem.q_gradient, row)))
            query_gradient_plainly(problem, walk.s, walk.head, row);
        } else if (are_suspect(problem, walk, row)) {
          key_gradients_plainly(problem, walk.s, walk.head, row);
        }
      }
    });
  }

  // A query whose weights are all NaN shows only in the keys' gradient, through its `delta`.
  static INLINE bool are_suspect(const P& problem, const Walk& walk, int key) {
    return problem.k_gradient.first == nullptr ||
           is_suspect<form.features>(walk.row(problem, problem.k_gradient, key)) ||
           (problem.v_gradient.first != nullptr &&
            is_suspect<form.value_features>(walk.row(problem, problem.v_gradient, key)));
  }

  // What one computing thread keeps.
  class Consumer {
   public:
    INLINE Consumer(const P& problem, Shared& shared, int warp)
        : problem_(problem), shared_(shared), warp_(warp), turns_(warp / 4) {}

    // Returns whether a row of this warp is suspect.
    INLINE bool run() {
      for_each_walk(problem_, [&](const Walk& walk) {
        if constexpr (tiling.two_walks) sum_and_store<false, true>(walk);
        sum_and_store<true, of_keys && !tiling.two_walks>(walk);
      });
      return __any_sync(~0U, is_suspect_);
    }

   private:
    using Scores = hopper::Accumulator<step>;

    struct Gradients {
      hopper::Accumulator<tiling.scored_width> scored;
      hopper::Accumulator<tiling.valued_width> valued;
    };

    // One walk, for the gradient of the own `scored` rows, of the `valued` ones, or of both.
    template <bool scored, bool valued>
    INLINE void sum_and_store(const Walk& walk) {
      Gradients sums{};
      if (!walk.is_empty()) sum<scored, valued>(walk, sums);
      if constexpr (scored) {
        store<form.features>(walk, sums.scored, problem_.scale,
                             of_keys ? problem_.k_gradient : problem_.q_gradient);
      }
      if constexpr (valued) store<form.value_features>(walk, sums.valued, 1, problem_.v_gradient);
    }

    // In its turn a warpgroup starts the sums of one step and the products of the next.
    template <bool scored, bool valued>
    INLINE void sum(const Walk& walk, Gradients& sums) {
      hopper::Barrier& own_read = shared_.own_ring.consume(own_at_);
      hopper::Barrier* read = &shared_.ring.consume(at_);
      Scores scores;  // They become the weights.
      Scores slopes;  // The gradients of the weights, and then those of the scores.
      turns_.take();
      start_scores(scores);
      if constexpr (scored) start_slopes(slopes);
      turns_.pass();
      for (Place at = walk.start();;) {
        hopper::wait_mma<scored ? 1 : 0>(scores);
        weigh(walk, at, scores);
        if constexpr (scored) {
          hopper::wait_mma(slopes);
          statistics().differentiate(scores.values, slopes.values);
        }
        start_sums<scored, valued>(scores, slopes, sums);
        ++at_;
        if (!walk.advance(at)) break;

        hopper::Barrier& next = shared_.ring.consume(at_);
        start_scores(scores);
        hopper::wait_mma<1>();  // The slopes need the registers that the sums' factors are in.
        if constexpr (scored) start_slopes(slopes);
        turns_.pass();
        arrive_as_warp(*read);
        read = &next;
      }
      turns_.pass();
      if constexpr (scored) {  // This was the tile's last walk.
        arrive_as_warp(own_read);
        ++own_at_;
        hopper::wait_mma(sums.scored);
      }
      if constexpr (valued) hopper::wait_mma(sums.valued);
      arrive_as_warp(*read);
    }

    INLINE void start_scores(Scores& scores) const {
      start_dots(scores, shared_.own[own_at_.stage].scored, warp_ / 4 * 64,
                 shared_.other[at_.stage].scored);
    }
    INLINE void start_slopes(Scores& slopes) const {
      start_dots(slopes, shared_.own[own_at_.stage].valued, warp_ / 4 * 64,
                 shared_.other[at_.stage].valued);
    }

    INLINE const Statistics& statistics() const {
      return shared_.statistics[of_keys ? at_.stage : own_at_.stage];
    }

    INLINE void weigh(const Walk& walk, Place at, Scores& scores) const {
      const int first = walk.first + 16 * warp_;
      const Range own{first, lesser(first + 16, walk.count())};
      const Range other{at.first, at.first + step};
      if (first < own.end && !P::is_clear(walk.s, of_keys ? other : own, of_keys ? own : other)) {
        const int head = of_keys ? at.head : walk.head;
        hide<side>(problem_, walk.s, {{head, first + row_of(0)}, {head, first + row_of(1)}},
                   at.first, scores.values);
      }
      statistics().weigh(scores.values, problem_.slope);
    }

    template <bool scored, bool valued>
    INLINE void start_sums(const Scores& weights, const Scores& slopes, Gradients& sums) const {
      using Rounded = hopper::Rounded<T, step>;
      const Rounded for_scored = scored ? Rounded(slopes) : Rounded();
      const Rounded for_valued = valued ? Rounded(weights) : Rounded();
      turns_.take();
      if constexpr (valued) add(sums.valued, for_valued, shared_.other[at_.stage].valued);
      if constexpr (scored) add(sums.scored, for_scored, shared_.other[at_.stage].scored);
      hopper::commit_mma();
    }

    template <int width, class Rows>
    static INLINE void add(hopper::Accumulator<width>& sums,
                           const hopper::Rounded<T, step>& factors, const Rows& terms) {
      const hopper::Factor<T, true> first = rows_from(terms.at[0], 0);
      hopper::begin_mma(sums);
#pragma unroll
      for (int k = 0; k < step; k += 16)
        hopper::mma(sums, factors.columns_from(k),
                    moved(first, k * sizeof terms.at[0].elements[0]));
    }

    template <int features, class Sums>
    INLINE void store(const Walk& walk, const Sums& sums, f32 scale, const Heads<T>& to) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int row = walk.first + 16 * warp_ + row_of(half);
        const bool exists = row < walk.count();
        const bool is_stored =
            to.first != nullptr && row < (of_keys ? walk.s.key_room : walk.s.query_room);
        bool has_nan = false;
        store_row<features>(is_stored ? walk.row(problem_, to, row) : nullptr, half, [&](int i) {
          const f32 low = math::fma(sums.values[i], scale, 0.0F);
          const f32 high = math::fma(sums.values[i + 1], scale, 0.0F);
          has_nan |= (low != low) | (high != high);
          return exists ? mma::rounded_pair<T>(low, high) : 0;
        });
        is_suspect_ |= exists & has_nan;
      }
    }

    const P& problem_;
    Shared& shared_;
    const int warp_;
    const Turns<2> turns_;
    typename OwnRing::Cursor own_at_;
    typename Ring::Cursor at_;
    bool is_suspect_ = false;
  };
};

}  // namespace outlive::generated::attention
