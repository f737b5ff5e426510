#pragma once

// The forward pass on Hopper. Three warps load queries, keys and values, and each of the other
// warpgroups takes 64 queries of a tile through its blocks of keys. A warpgroup starts the scores
// of one block together with the sums of the block before, even across tiles. It then computes the
// weights, while the next warpgroup has the tensor cores.

#include "codegen/kernels/attention/hopper_tiles.cuh"
#include "codegen/kernels/attention/plain.cuh"
#include "codegen/kernels/attention/running_softmax.cuh"
#include "codegen/kernels/attention/tilings.cuh"

namespace outlive::generated::attention {

// A warpgroup's weighted sums of values. The sums of the weights follow them, as the products with
// eight more columns of values that are all ones.
template <class T, int width>
class WeightedSums {
 public:
  static constexpr int size = width / 2 + 4;
  static INLINE constexpr int total(int half) { return width / 2 + 2 * half; }

  INLINE f32& operator[](int i) {
    return i < lead / 2 ? lead_.values[i] : last_.values[i - lead / 2];
  }

  // Starts to add a block, or unless `add` to begin with it.
  template <int block, class Values>
  INLINE void start(const hopper::Rounded<T, block>& weights, const Values& values,
                    const hopper::Panel<T, 16>& all_ones, bool add) {
    if constexpr (lead == 0)
      hopper::begin_mma(last_);
    else
      hopper::begin_mma(lead_, last_);
    const auto& last = values.at[Values::count - 1];
    const hopper::Factor<T, true> from_first = rows_from(values.at[0], 0);
    const hopper::Factor<T, true> with_ones(
        last.elements[0], mma::shared_address(&all_ones) - mma::shared_address(&last));
#pragma unroll
    for (int k = 0; k < block; k += 16) {
      const int bytes = k * sizeof last.elements[0];
      if constexpr (lead != 0)
        hopper::mma(lead_, weights.columns_from(k), moved(from_first, bytes), add || k > 0);
      hopper::mma(last_, weights.columns_from(k), moved(with_ones, bytes, -bytes), add || k > 0);
    }
    hopper::commit_mma();
  }

  INLINE void wait() {
    if constexpr (lead == 0)
      hopper::wait_mma(last_);
    else
      hopper::wait_mma(lead_, last_);
  }

 private:
  static constexpr int lead = width - 64;

  hopper::Accumulator<lead == 0 ? 8 : lead> lead_;
  hopper::Accumulator<72> last_;
};

template <class P, HopperTiling tiling>
class HopperForward {
  using T = typename P::T;
  static constexpr Form form = P::form;
  static constexpr int block = tiling.block;
  static constexpr int warps = 4 * tiling.warpgroups;
  static constexpr int rows = 16 * warps;
  using Values = Panels<T, block, form.value_features>;
  using Sums = WeightedSums<T, 64 * Values::count>;

  // Tiles of 192 seldom fill a sequence. If it is causal they end with it, so that the partial one
  // has the fewest keys. That one starts with queries of negative numbers, which do not exist.
  static constexpr bool ends_last = rows == 192 && form.causal && !form.packed;
  static INLINE bool is_among(int query, int count) { return u32(query) < u32(count); }

  static constexpr bool has_spans = tiling.earlier != HopperTiling::none;
  static constexpr bool shares_earlier = tiling.earlier == HopperTiling::shared;
  static constexpr int earlier_stride = shares_earlier ? 32 * warps : 1;

  struct Shared {
    Panels<T, rows, form.features> q[tiling.query_stages];
    Panels<T, block, form.features> k[tiling.key_stages];
    Values v[tiling.value_stages];
    hopper::Panel<T, 16> ones;  // It must follow the values.
    Pack<f32, 4> earlier[shares_earlier ? Sums::size / 4 - 1 : 1][earlier_stride];
    hopper::Pipeline<tiling.query_stages> queries;
    hopper::Pipeline<tiling.key_stages> keys;
    hopper::Pipeline<tiling.value_stages> values;
    hopper::Barrier tail;
  };

  // A tile of queries, and the keys that it goes through. They begin with a whole block.
  struct Work {
    Sequence s;
    int head;
    int first;
    Range keys;

    INLINE bool is_empty() const { return keys.end <= keys.begin; }
  };

 public:
  static INLINE void run(const P& problem, const hopper::TensorMap& q, const hopper::TensorMap& k,
                         const hopper::TensorMap& v) {
    Shared& shared = hopper::dynamic_shared<Shared>();
    prepare(shared);
    // The shuffle tells the compiler that all lanes agree, so addresses stay in uniform registers.
    const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp < warps) {
      hopper::grow_registers<tiling.warpgroups == 2 ? 232 : 160>();
      if (Consumer(problem, shared, warp).run()) repair(problem, warp);
    } else {
      hopper::shrink_registers<tiling.warpgroups == 2 ? 40 : 32>();
      if (warp == warps) produce_queries(problem, shared, q);
      if (warp == warps + 1) produce_keys(problem, shared, k);
      if (warp == warps + 2) produce_values(problem, shared, v);
    }
  }

 private:
  static INLINE void prepare(Shared& shared) {
    if (threadIdx.x == 0) {
      shared.queries.init(1, warps);
      shared.keys.init(1, warps);
      shared.values.init(1, warps);
      shared.tail.init(1);
    }
    if (threadIdx.x < sizeof shared.ones / 16) {
      const u32 two = mma::rounded_pair<T>(1, 1);
      reinterpret_cast<Words<16>*>(&shared.ones)[threadIdx.x] = {two, two, two, two};
      hopper::fence_async();
    }
    __syncthreads();
  }

  template <class Visit>
  static INLINE void for_each_work(const P& problem, Visit visit) {
    const int early = ends_last ? (rows - problem.query_tokens % rows) % rows : 0;
    for_each_tile_of<Side::queries, rows>(problem, [&](const Sequence& s, int head, int start) {
      const int first = start - early;
      Range keys = P::keys_for(s, {first, first + rows});
      if (keys.begin < keys.end) keys.begin -= u32(keys.begin) % block;
      visit(Work{s, head, first, keys});
    });
  }

  template <class Visit>
  static INLINE void for_each_block(const P& problem, Visit visit) {
    for_each_work(problem, [&](const Work& work) {
#pragma unroll 1
      for (int key = work.keys.begin; key < work.keys.end; key += block)
        visit(work.s, work.head / form.group, key);
    });
  }

  static INLINE void produce_queries(const P& problem, Shared& shared,
                                     const hopper::TensorMap& map) {
    if (threadIdx.x % 32 != 0) return;
    typename decltype(shared.queries)::Cursor at;
    for_each_work(problem, [&](const Work& work) {
      if (work.is_empty()) return;
      hopper::Barrier& full = shared.queries.produce(at);
      full.arrive_expecting(sizeof shared.q[0]);
      load_queries(shared.q[at.stage], map, work.s, work.head, work.first, full);
      ++at;
    });
  }

  static INLINE void produce_keys(const P& problem, Shared& shared, const hopper::TensorMap& map) {
    typename decltype(shared.keys)::Cursor at;
    for_each_block(problem, [&](const Sequence& s, int head, int key) {
      load_keys(shared.k[at.stage], map, problem, s, head, key, shared.keys.produce(at));
      __syncwarp();
      ++at;
    });
  }

  static INLINE void produce_values(const P& problem, Shared& shared,
                                    const hopper::TensorMap& map) {
    typename decltype(shared.values)::Cursor at;
    ClearingLoader loader(shared.tail);
    for_each_block(problem, [&](Sequence s, int head, int key) {
      s.keys = P::keys_for(s, {0, s.queries}).end;  // What follows may be an unused cache too.
      loader.load(shared.v[at.stage], map, problem, s, head, key, shared.values.produce(at));
      __syncwarp();
      ++at;
    });
  }

  // It comes after all tiles, so that it takes no registers from their loop.
  static INLINE void repair(const P& problem, int warp) {
    __syncwarp();
    for_each_work(problem, [&](const Work& work) {
      const int first = work.first + 16 * warp;
#pragma unroll 1
      for (int query = greater(first, 0); query < lesser(first + 16, work.s.queries); ++query) {
        if (is_suspect<form.value_features>(P::of_query(problem.result, work.s, work.head, query)))
          attend_plainly(problem, work.s, work.head, query);
      }
    });
  }

  // What one computing thread keeps.
  class Consumer {
   public:
    INLINE Consumer(const P& problem, Shared& shared, int warp)
        : problem_(problem),
          shared_(shared),
          warp_(warp),
          turns_(warp / 4),
          softmax_(problem.slope) {}

    // Returns whether a row of this warp is suspect.
    INLINE bool run() {
      Pack<f32, 4> earlier[Sums::size / 4 - 1];
      if constexpr (shares_earlier) {
        earlier_ = &shared_.earlier[0][threadIdx.x];
      } else if constexpr (has_spans) {
        // An address that the compiler cannot follow keeps these out of the registers.
        earlier_ = earlier;
        asm volatile("" : "+l"(earlier_));
      }
      for_each_work(problem_, [&](const Work& work) {
        if (work.is_empty()) return store_zeros(work);
        attend(work);
      });
      if (is_owing_) {
        shared_.values.consume(value_at_);
        start_sums(adds_);
        sums_.wait();
        end_span(softmax_.greatest, /*ends_tile=*/true);
      }
      return __any_sync(~0U, is_suspect_);
    }

   private:
    INLINE void attend(const Work& work) {
      const Range clear = clear_keys(work);
      const int last = u32(work.keys.end - 1) / block * block;
      shared_.queries.consume(query_at_);
#pragma unroll 1
      for (int key = work.keys.begin; key <= last;) {
        take_any_block(work, key, key == last, key >= clear.begin && key + block <= clear.end);
        key += block;
        if (is_exact || key < clear.begin) continue;
#pragma unroll 1
        for (; key < last && key + block <= clear.end; key += block) take_inner_block();
      }
      ++query_at_;
    }

    // Those that all queries of the warpgroup see, with nothing added.
    INLINE Range clear_keys(const Work& work) const {
      const int first = work.first + warp_ / 4 * 64;
      const int last = lesser(first + 64, work.s.queries) - 1;
      if (last < first) return work.keys;
      return {P::keys_for(work.s, {last, last + 1}).begin,
              lesser(work.s.clear_keys, P::keys_for(work.s, {first, first + 1}).end)};
    }

    // Most blocks are clear, are in the middle of a tile and leave all rows steady. In the exact
    // numerics, where no row is steady, a loop of their own gains nothing.
    INLINE void take_inner_block() {
      hopper::Accumulator<block> scores;
      multiply(scores, /*is_owing=*/true);
      const f32 maxima[2] = {maximum_of(scores.values, 0), maximum_of(scores.values, 1)};
      const bool is_steady = softmax_.is_steady(maxima[0], 0) && softmax_.is_steady(maxima[1], 1);
      const bool rises = __any_sync(~0U, !is_steady);
      if constexpr (tiling.together) end_sums(/*is_owing=*/true);
      if (rises) rescale(raise(scores.values, maxima));
      weigh(scores);
      adds_ = true;
    }

    INLINE void take_any_block(const Work& work, int key, bool is_last, bool is_clear) {
      const bool begins_tile = key == work.keys.begin;
      const bool begins_span = begins_tile || (has_spans && key % math::attention_span == 0);
      hopper::Accumulator<block> scores;
      multiply(scores, is_owing_);
      if (is_last) arrive_as_warp(shared_.queries.empty(query_at_));
      if (!is_clear) {
        const int first = work.first + 16 * warp_;
        hide(problem_, work.s, {{work.head, first + row_of(0)}, {work.head, first + row_of(1)}},
             key, scores.values);
      }
      const f32 before[2] = {softmax_.greatest[0], softmax_.greatest[1]};
      if (begins_span) softmax_.restart();
      const Pack<f32, 2> kept =
          raise(scores.values, {maximum_of(scores.values, 0), maximum_of(scores.values, 1)});
      if constexpr (tiling.together) end_sums(is_owing_);
      if (begins_span) {
        if (is_owing_) end_span(before, begins_tile);
        owed_ = work;
      } else {
        rescale(kept);
      }
      weigh(scores);
      adds_ = !begins_span;
      is_owing_ = true;
    }

    // Gives this block's scores, and starts the sums of the block before. Before the first block
    // those multiply whatever is there, and nothing reads the outcome.
    INLINE void multiply(hopper::Accumulator<block>& scores, bool is_owing) {
      if constexpr (tiling.together) shared_.keys.consume(key_at_);
      if (is_owing) shared_.values.consume(value_at_);
      turns_.take();
      if constexpr (!tiling.together) {
        start_sums(adds_);
        end_sums(is_owing);
        shared_.keys.consume(key_at_);
      }
      start_dots(scores, shared_.q[query_at_.stage], warp_ / 4 * 64, shared_.k[key_at_.stage]);
      if constexpr (tiling.together) start_sums(adds_);
      turns_.pass();
      hopper::wait_mma<tiling.together ? 1 : 0>(scores);
      arrive_as_warp(shared_.keys.empty(key_at_));
      ++key_at_;
    }

    INLINE void start_sums(bool add) {
      sums_.start(weights_, shared_.v[value_at_.stage], shared_.ones, add);
    }
    INLINE void end_sums(bool is_owing) {
      sums_.wait();
      if (!is_owing) return;
      arrive_as_warp(shared_.values.empty(value_at_));
      ++value_at_;
    }

    // Gives what each row's sums are multiplied by.
    INLINE Pack<f32, 2> raise(f32 (&scores)[block / 2], const f32 (&maxima)[2]) {
      const Pack<f32, 2> kept{softmax_.raise(across_warp<4>(combine::maximum(), maxima[0]), 0),
                              softmax_.raise(across_warp<4>(combine::maximum(), maxima[1]), 1)};
      softmax_.settle(scores);
      return kept;
    }
    INLINE void rescale(Pack<f32, 2> kept) {
#pragma unroll
      for (int i = 0; i < Sums::size; ++i) sums_[i] *= kept.at[half_of(i)];
    }
    INLINE void weigh(hopper::Accumulator<block>& scores) {
      softmax_.weigh(scores.values);
      weights_ = hopper::Rounded<T, block>(scores);
    }

    INLINE void end_span(const f32 (&of_span)[2], bool ends_tile) {
      f32 greatest[2] = {of_span[0], of_span[1]};
      if constexpr (has_spans) {
        if (has_earlier_) merge_earlier(greatest);
        has_earlier_ = !ends_tile;
        if (!ends_tile) return keep_for_later(greatest);
      }
      store_rows(greatest);
    }

    INLINE void merge_earlier(f32 (&greatest)[2]) {
      const Merge merges[2] = {{softmax_, earlier_greatest_[0], greatest[0]},
                               {softmax_, earlier_greatest_[1], greatest[1]}};
#pragma unroll
      for (int i = 0; i < Sums::total(0); i += 4) {
        const Pack<f32, 4> four = earlier_[i / 4 * earlier_stride];
#pragma unroll
        for (int j = 0; j < 4; ++j) sums_[i + j] = merges[half_of(j)](four.at[j], sums_[i + j]);
      }
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        sums_[Sums::total(half)] = merges[half](earlier_total_[half], sums_[Sums::total(half)]);
        greatest[half] = merges[half].greatest;
      }
    }

    INLINE void keep_for_later(const f32 (&greatest)[2]) {
#pragma unroll
      for (int i = 0; i < Sums::total(0); i += 4)
        earlier_[i / 4 * earlier_stride] = {sums_[i], sums_[i + 1], sums_[i + 2], sums_[i + 3]};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        earlier_total_[half] = sums_[Sums::total(half)];
        earlier_greatest_[half] = greatest[half];
      }
    }

    INLINE void store_rows(const f32 (&greatest)[2]) {
      const auto& [s, head, first, keys] = owed_;
      const int query = first + 16 * warp_ + row_of(0);
      const Ending<T> endings[2] = {
          {is_among(query, s.queries), greatest[0], sums_[Sums::total(0)]},
          {is_among(query + 8, s.queries), greatest[1], sums_[Sums::total(1)]}};
      if (problem_.result.first != nullptr) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          T* row = P::of_query(problem_.result, s, head, query + 8 * half);
          store_row<form.value_features>(
              is_among(query + 8 * half, s.query_room) ? row : nullptr, half,
              [&](int i) { return endings[half].word(sums_[i], sums_[i + 1], is_suspect_); });
        }
      }
      // The first two lanes of a quad take a row each.
      const int half = threadIdx.x % 4;
      if (problem_.statistics.first != nullptr && half < 2 &&
          is_among(query + 8 * half, s.query_room)) {
        const Ending<T> mine = half == 0 ? endings[0] : endings[1];
        mine.store_statistics(P::of_query(problem_.statistics, s, head, query + 8 * half));
      }
    }

    INLINE void store_zeros(const Work& work) const {
      const int query = work.first + 16 * warp_ + threadIdx.x % 32 / 2;
      if (!is_among(query, work.s.query_room)) return;
      if (problem_.statistics.first != nullptr) {
        Ending<T>(false, 0, 0)
            .store_statistics(P::of_query(problem_.statistics, work.s, work.head, query));
      }
      if (problem_.result.first == nullptr) return;
      T* row = P::of_query(problem_.result, work.s, work.head, query);
#pragma unroll 1
      for (int column = threadIdx.x % 2 * 8; column < form.value_features; column += 16)
        store<8>(row + column, {});
    }

    const P& problem_;
    Shared& shared_;
    const int warp_;
    const Turns<tiling.warpgroups> turns_;
    typename decltype(Shared::queries)::Cursor query_at_;
    typename decltype(Shared::keys)::Cursor key_at_;
    typename decltype(Shared::values)::Cursor value_at_;

    Softmax softmax_;
    Sums sums_;
    bool is_suspect_ = false;

    // The block whose values are still to be added, unless none has come yet.
    bool is_owing_ = false;
    bool adds_ = false;  // It is not the first of its span.
    Work owed_;
    hopper::Rounded<T, block> weights_;

    // The tile's spans before the current one, merged.
    bool has_earlier_ = false;
    Pack<f32, 4>* earlier_ = nullptr;
    f32 earlier_greatest_[2];
    f32 earlier_total_[2];
  };
};

}  // namespace outlive::generated::attention
