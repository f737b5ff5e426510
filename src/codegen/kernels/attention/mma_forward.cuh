#pragma once

// The forward pass on `mma.sync`, for decoding and for cards without `wgmma`. The rows of a tile
// are a few queries times the heads of a group, which so share one read of the keys. Keys and
// values stream through one ring of panels, each of a block's keys and 64 features.
//
// Each 16 rows belong to a team of warps. Its members share out the keys for the scores, and then
// the features for the sums, so that each sum is still one chain over the keys.

#include "codegen/kernels/attention/spans.cuh"
#include "codegen/kernels/attention/tilings.cuh"

namespace outlive::generated::attention {

// Rows of 64 features in shared memory. Their pieces of 16 bytes are permuted, so that those of
// eight rows lie in different banks.
template <class T, int rows>
struct Swizzled {
  INLINE T& operator()(int row, int feature) { return elements[row][feature ^ (row % 8 * 8)]; }

  T elements[rows][64];
};

template <class P, MmaTiling tiling>
class MmaForward {
  using T = typename P::T;
  static constexpr Form form = P::form;
  static constexpr int block = math::attention_block;
  static constexpr int threads = 32 * tiling.warps;
  static constexpr int team = tiling.team;
  static constexpr int teams = tiling.warps / team;
  static constexpr int rows = 16 * teams;
  static constexpr int tile_heads = form.group < rows ? form.group : rows;
  static constexpr int tile_queries = rows / tile_heads;
  static constexpr int parts_of_group = (form.group + tile_heads - 1) / tile_heads;
  static constexpr int key_panels = (form.features + 63) / 64;
  static constexpr int value_panels = (form.value_features + 63) / 64;

  // A warp's share of a block, and of a panel of values.
  static constexpr int own_keys = block / team;
  static constexpr int own_features = 64 / team;
  // The sums of the weights follow those of the values, as products with columns of ones.
  static constexpr int totals = value_panels * own_features / 2;
  using Scores = f32[own_keys / 2];
  using Sums = f32[totals + 4];
  using Weights = u32[block / 16][4];
  using Panel = Swizzled<T, block>;

  // What the members of a team tell each other.
  struct Exchange {
    Pack<u32, 4> weights[block / 16][32];
    f32 maxima[16][team];
  };

  struct Shared {
    Panel ring[tiling.stages];
    Swizzled<T, rows> q[key_panels];
  };

 public:
  static INLINE void run(const P& problem, char* shared) {
    constexpr int head_parts = form.heads / form.group * parts_of_group;
    const int tiles = problem.query_tiles(tile_queries);
    const int spans = tiling.split == 0 ? 1 : Spans<tiling.split>::most(problem.key_tokens);
    // The spans that short sequences lack come last, and cost only a look at the length.
#pragma unroll 1
    for (u32 at = blockIdx.x; at < u32(spans * tiles) * head_parts; at += gridDim.x) {
      const int part = at % head_parts;
      const int span = at / head_parts / tiles;
      const Tile tile = problem.query_tile(tiles - 1 - at / head_parts % tiles, tile_queries);
      MmaForward(problem, shared, tile, part, span).attend();
    }
  }

 private:
  INLINE MmaForward(const P& problem, char* shared, Tile tile, int part, int span)
      : problem_(problem),
        shared_(*reinterpret_cast<Shared*>(shared)),
        exchange_(reinterpret_cast<Exchange*>(shared + sizeof(Shared))[threadIdx.x / 32 / team]),
        s_(problem.sequence(tile.sequence)),
        first_query_(tile.first),
        key_head_(part / parts_of_group),
        first_of_group_(part % parts_of_group * tile_heads),
        span_(span),
        keys_(P::keys_for(s_, {tile.first, tile.first + tile_queries})),
        softmax_(problem.slope) {
    if constexpr (tiling.split != 0) {
      const int length = Spans<tiling.split>::length(s_);
      keys_ = {greater(keys_.begin, span * length), lesser(keys_.end, (span + 1) * length)};
    }
  }

  static INLINE bool computes() { return !tiling.loaders || threadIdx.x < threads; }
  static INLINE bool loads() { return !tiling.loaders || !computes(); }
  static INLINE int loader() { return threadIdx.x % threads; }
  static INLINE int lane() { return threadIdx.x % 32; }
  static INLINE int member() { return threadIdx.x / 32 % team; }
  static INLINE int first_row() { return threadIdx.x / 32 / team * 16; }
  static INLINE f32 (&four(f32& first))[4] { return reinterpret_cast<f32(&)[4]>(first); }

  // A row that the tile does not use is past the sequence's room.
  INLINE Row row(int index) const {
    const int of_group = first_of_group_ + index % tile_heads;
    const bool is_used = index / tile_heads < tile_queries && of_group < form.group;
    return {key_head_ * form.group + (is_used ? of_group : 0),
            is_used ? first_query_ + index / tile_heads : s_.query_room};
  }
  INLINE Row own_row(int half) const { return row(first_row() + row_of(half)); }
  INLINE int first_key() const { return keys_.begin / block * block; }

  INLINE void attend() {
    if (keys_.begin < keys_.end) {
      add_blocks();
    } else if (tiling.split != 0 || first_query_ >= s_.query_room) {
      return;
    }
    if constexpr (tiling.split != 0) {
      if (computes()) store_sums();
      __syncthreads();
    } else if (__syncthreads_or(computes() && store_rows()) && computes()) {
      repair();
    }
  }

  INLINE void add_blocks() {
    if (loads()) {
      load_queries();
#pragma unroll 1
      for (int stage = 0; stage < tiling.stages - 1; ++stage) load_panel(stage);
    }
    if (!computes()) return load_blocks();
    Sums earlier = {};
    f32 earlier_greatest[2] = {softmax_.greatest[0], softmax_.greatest[1]};
#pragma unroll 1
    for (int key = first_key(); key < keys_.end; key += block) {
      add_block(key);
      const bool is_last = key + block >= keys_.end;
      if (!tiling.spans || !(is_last || (key + block) % math::attention_span == 0)) continue;
      const Merge merges[2] = {{softmax_, earlier_greatest[0], softmax_.greatest[0]},
                               {softmax_, earlier_greatest[1], softmax_.greatest[1]}};
#pragma unroll
      for (int i = 0; i < totals + 4; ++i) {
        earlier[i] = merges[half_of(i)](earlier[i], sums_[i]);
        sums_[i] = is_last ? earlier[i] : 0;
      }
      softmax_.restart();
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        earlier_greatest[half] = merges[half].greatest;
        if (is_last) softmax_.greatest[half] = merges[half].greatest;
      }
    }
  }

  // It meets the barriers of `add_block`.
  INLINE void load_blocks() {
#pragma unroll 1
    for (int key = first_key(); key < keys_.end; key += block) {
#pragma unroll
      for (int panel = 0; panel < key_panels + value_panels; ++panel) {
        if (team > 1 && panel == key_panels) __syncthreads();
        next_panel();
      }
    }
  }

  // These join the first panel's group of copies.
  INLINE void load_queries() {
#pragma unroll
    for (int at = 0; at < rows * 8; at += threads) {
      const int index = (at + loader()) / 8;
      if (index >= rows) break;
      const auto [head, query] = row(index);
#pragma unroll
      for (int panel = 0; panel < key_panels; ++panel) {
        const int feature = 64 * panel + loader() % 8 * 8;
        const bool exists = query < s_.queries && feature < form.features;
        mma::copy_async(
            &shared_.q[panel](index, feature % 64),
            exists ? P::of_query(problem_.q, s_, head, query) + feature : problem_.q.first, exists);
      }
    }
  }

  // What no row of the tile can see is loaded as zeros, whatever it holds.
  INLINE void load_panel(u32 number) {
    constexpr int panels = key_panels + value_panels;
    constexpr int step = threads / 8;
    const int first = first_key() + number / panels * block;
    if (first < keys_.end) {
      const bool of_keys = number % panels < key_panels;
      Heads<const T> array = of_keys ? Heads(problem_.k) : Heads(problem_.v);
      const int feature = (number % panels - (of_keys ? 0 : key_panels)) * 64 + loader() % 8 * 8;
      const int end =
          feature < (of_keys ? int(form.features) : int(form.value_features)) ? keys_.end : 0;
      array.first += feature;
      // All pages are looked up before the first copy, so that those reads overlap.
      const int last_step = u32(keys_.end - 1) / step * step;
      const T* from[block / step];
#pragma unroll
      for (int i = 0; i < block / step; ++i) {
        // Where a step's keys share a page, all threads look up the same one.
        const int own = loader() / 8;
        const int key = first + i * step;
        from[i] = form.page_size == 0 ? problem_.of_key(array, s_, key_head_, key + own)
                  : form.page_size % step == 0
                      ? problem_.of_key(array, s_, key_head_, lesser(key, last_step)) +
                            own * array.token_stride
                      : problem_.of_key(array, s_, key_head_, lesser(key + own, keys_.end - 1));
      }
      T* to = &shared_.ring[number % tiling.stages](loader() / 8, loader() % 8 * 8);
#pragma unroll
      for (int i = 0; i < block / step; ++i) {
        const int key = first + i * step + loader() / 8;
        mma::copy_async(to + i * step * 64, from[i],
                        key < end && (form.window == 0 || key >= keys_.begin));
      }
    }
    mma::commit_copies();
  }

  // It is also a barrier of the whole block.
  INLINE Panel& next_panel() {
    if (loads()) mma::wait_copies<tiling.stages - 2>();
    __syncthreads();
    if (loads()) load_panel(taken_ + tiling.stages - 1);
    return shared_.ring[taken_++ % tiling.stages];
  }

  INLINE void add_block(int first) {
    Scores scores = {};
#pragma unroll
    for (int panel = 0; panel < key_panels; ++panel) add_dots(scores, panel, next_panel());
    const int own = first + member() * own_keys;
    const Range queries{first_query_, lesser(first_query_ + tile_queries, s_.queries)};
    if (!P::is_clear(s_, queries, {own, own + own_keys}))
      hide(problem_, s_, {own_row(0), own_row(1)}, own, scores);
    raise(scores);
    softmax_.settle(scores);
    softmax_.weigh(scores);

    Weights weights;
    post(scores, weights);
#pragma unroll
    for (int panel = 0; panel < value_panels; ++panel) {
      Panel& values = next_panel();
      if (panel == 0) collect(weights);
      add_values(weights, panel, values);
    }
  }

  INLINE void add_dots(Scores& scores, int panel, Panel& keys) {
#pragma unroll
    for (int k = 0; k < 64 && 64 * panel + k < form.features; k += 16) {
      u32 a[4];
      mma::load_matrices(a, &shared_.q[panel](first_row() + lane() % 16, k + lane() / 16 * 8));
      const T* mine = &keys(member() * own_keys + lane() / 16 * 8 + lane() % 8, k + (lane() & 8));
#pragma unroll
      for (int key = 0; key < own_keys; key += 16) {
        u32 b[4];
        mma::load_matrices(b, mine + key * 64);
        mma::multiply_add<T>(four(scores[key / 2]), a, b[0], b[1]);
        mma::multiply_add<T>(four(scores[key / 2 + 4]), a, b[2], b[3]);
      }
    }
  }

  INLINE void raise(const Scores& scores) {
    f32 most[2];
#pragma unroll
    for (int half = 0; half < tiling.halves; ++half) {
      most[half] = across_warp<4>(combine::maximum(), maximum_of(scores, half));
      if (team > 1 && lane() % 4 == 0) exchange_.maxima[row_of(half)][member()] = most[half];
    }
    if constexpr (team > 1) __syncthreads();
#pragma unroll
    for (int half = 0; half < tiling.halves; ++half) {
      if constexpr (team > 1)
        most[half] =
            tree<team, 1>(combine::maximum(), load<team>(exchange_.maxima[row_of(half)]).at);
      const f32 kept = softmax_.raise(most[half], half);
#pragma unroll
      for (int i = 0; i < totals + 4; ++i) {
        if (half_of(i) == half) sums_[i] *= kept;
      }
    }
  }

  // Between these two, which give each member the whole block's weights, comes a barrier.
  INLINE void post(const Scores& own, Weights& weights) {
#pragma unroll
    for (int run = 0; run < own_keys / 16; ++run) {
      u32(&words)[4] = weights[run];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words[i] = i % 2 < tiling.halves
                       ? mma::rounded_pair<T>(own[8 * run + 2 * i], own[8 * run + 2 * i + 1])
                       : 0;
      if constexpr (team > 1) {
        exchange_.weights[member() * own_keys / 16 + run][lane()] = {words[0], words[1], words[2],
                                                                     words[3]};
      }
    }
  }
  INLINE void collect(Weights& weights) const {
#pragma unroll
    for (int run = 0; run < block / 16 && team > 1; ++run) {
      const Pack<u32, 4> words = exchange_.weights[run][lane()];
#pragma unroll
      for (int i = 0; i < 4; ++i) weights[run][i] = words.at[i];
    }
  }

  INLINE void add_values(const Weights& weights, int panel, Panel& values) {
    const u32 ones = mma::rounded_pair<T>(1, 1);
#pragma unroll
    for (int run = 0; run < block / 16; ++run) {
#pragma unroll
      for (int own = 0; own < own_features && 64 * panel + own < form.value_features; own += 16) {
        const T* mine = &values(lane() % 16, member() * own_features + own + lane() / 16 * 8);
        u32 b[4];
        mma::load_matrices</*transposed=*/true>(b, mine + run * 16 * 64);
        const int i = (panel * own_features + own) / 2;
        mma::multiply_add<T>(four(sums_[i]), weights[run], b[0], b[1]);
        mma::multiply_add<T>(four(sums_[i + 4]), weights[run], b[2], b[3]);
      }
      if (panel == 0) mma::multiply_add<T>(four(sums_[totals]), weights[run], ones, ones);
    }
  }

  // Calls `visit(feature, sum, next sum)` for this thread's share of a row.
  template <class Visit>
  INLINE void for_each_pair(int half, Visit visit) const {
#pragma unroll
    for (int i = 2 * half; i < totals; i += 4) {
      constexpr int each = own_features / 2;
      const int feature = i / each * 64 + member() * own_features + column_of(i % each);
      if (feature < form.value_features) visit(feature, sums_[i], sums_[i + 1]);
    }
  }
  static INLINE bool speaks_for_row() { return member() == 0 && lane() % 4 == 0; }

  INLINE void store_sums() const {
#pragma unroll
    for (int half = 0; half < tiling.halves; ++half) {
      if (own_row(half).query >= s_.queries) continue;
      f32* to = sums_of_span(problem_, s_, own_row(half), span_);
      for_each_pair(half, [&](int feature, f32 a, f32 b) { store<2>(to + feature, {a, b}); });
      if (speaks_for_row())
        store<2>(to + form.value_features, {softmax_.greatest[half], sums_[totals + 2 * half]});
    }
  }

  // Returns whether a row is suspect.
  INLINE bool store_rows() const {
    bool suspect = false;
#pragma unroll
    for (int half = 0; half < tiling.halves; ++half) {
      const Row own = own_row(half);
      if (own.query >= s_.query_room) continue;
      const Ending<T> ending(own.query < s_.queries, softmax_.greatest[half],
                             sums_[totals + 2 * half]);
      if (problem_.statistics.first != nullptr && speaks_for_row())
        ending.store_statistics(P::of_query(problem_.statistics, s_, own.head, own.query));
      if (problem_.result.first == nullptr) continue;
      T* to = P::of_query(problem_.result, s_, own.head, own.query);
      for_each_pair(half, [&](int feature, f32 a, f32 b) {
        *reinterpret_cast<u32*>(to + feature) = ending.word(a, b, suspect);
      });
    }
    return suspect;
  }

  INLINE void repair() const {
#pragma unroll 1
    for (int index = threadIdx.x / 32; index < rows; index += tiling.warps) {
      const auto [head, query] = row(index);
      if (query < s_.queries &&
          is_suspect<form.value_features>(P::of_query(problem_.result, s_, head, query)))
        attend_plainly(problem_, s_, head, query);
    }
  }

  const P& problem_;
  Shared& shared_;
  Exchange& exchange_;  // They follow `shared_`, if a team has several members.
  const Sequence s_;
  const int first_query_;
  const int key_head_;
  const int first_of_group_;
  const int span_;
  Range keys_;
  u32 taken_ = 0;  // Panels.
  Softmax softmax_;
  Sums sums_ = {};
};

}  // namespace outlive::generated::attention
