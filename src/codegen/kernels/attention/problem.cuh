#pragma once

// One use of attention, as all of its kernels see it on both backends. Generated code fills it in,
// mostly with constants.

#include "codegen/kernels/elements.cuh"
#include "math/attention.hpp"

namespace outlive::generated::attention {

struct Form {
  int heads;           // Of the queries.
  int group;           // So many of them share a head of keys.
  int features;        // Of queries and keys.
  int value_features;  // Of values and results.
  bool causal;
  bool from_end;  // The last query is at the last key, and not the first at the first.
  int window;     // A query sees only keys that are fewer positions away. 0 stands for any.
  int page_size;  // 0 if the keys are not paged.
  bool packed;    // The sequences lie one after another along the axis of tokens.
  bool masked;
  bool key_mask;  // The mask is the same for all queries.
};

// An array of [members, heads, tokens, features], whose features are neighbours. The members of
// paged keys and values are their pages. `first` is null for a result that nothing reads.
template <class T>
struct Heads {
  T* first;
  i64 member_stride;
  i64 head_stride;
  i64 token_stride;

  INLINE T* at(int member, int head, int token) const {
    return first + member * member_stride + head * head_stride + token * token_stride;
  }
};

// Queries and keys are numbered within their sequence.
struct Sequence {
  int index;
  int member;       // Where it lies in the arrays, unless they are paged.
  int first_query;  // The same along the axis of tokens.
  int first_key;
  int queries;
  int keys;
  int query_room;  // The rows from `queries` up to here are its too. Their results are zeros.
  int key_room;    // The same for the gradients of keys and values.
  int shift;       // Query i is at the position of key i + shift.
  int clear_keys;  // The mask neither hides a key before this one, nor adds to its scores.
};

// From `begin` up to, but not, `end`. It is empty if `end` is not the greater.
struct Range {
  int begin;
  int end;
};

// A run of queries, or of keys, that a block takes. `first` may lie past the sequence's room.
struct Tile {
  int sequence;
  int first;
};

// `Mask` takes a sequence's index, a head of queries, a query and a key, all within their rooms. It
// gives what is added to the unscaled score, or -inf if it hides the key.
template <class Element, Form given, class Mask>
struct Problem {
  using T = Element;
  using Sum = decltype(op::widened(T()));
  static constexpr Form form = given;

  Mask mask;
  int sequences;
  int query_tokens;  // The lengths of the arrays' axes of tokens. For paged keys, the most that a
  int key_tokens;    // sequence can have.
  Sum scale;
  f32 slope;  // For `attention_weight`.

  // Those that are not given are null. Their numbers have been brought within their bounds.
  const i32* query_lengths;  // [sequences]
  const i32* key_lengths;
  const i32* query_starts;  // [sequences + 1]
  const i32* key_starts;
  const i32* pages;       // [sequences, key_tokens / page_size]
  const i32* mask_range;  // [2, sequences]: `clear_keys`, and the key from which on all are hidden.

  Heads<const T> q;
  Heads<const T> k;
  Heads<const T> v;

  // The forward pass writes these. A row's two statistics are its greatest unscaled score, and the
  // `attention_offset` of its weights' sum. For a row that sees nothing they are -inf and 0.
  // Kernels that need all of a dtype's precision give the second a meaning of their own.
  Heads<T> result;
  Heads<Sum> statistics;

  // The backward pass reads the statistics and these two, and writes the rest. A row's `delta` is
  // the sum of the products of its result and its cotangent.
  Heads<const T> cotangent;
  Heads<const Sum> delta;
  Heads<T> q_gradient;
  Heads<T> k_gradient;
  Heads<T> v_gradient;

  // Between the two halves of a forward pass that is split by spans. See spans.cuh.
  Heads<Sum> span_sums;

  INLINE Sequence sequence(int index) const {
    Sequence s{.index = index, .member = form.packed ? 0 : index};
    s.queries = s.query_room = query_tokens;
    s.keys = s.key_room = key_tokens;
    if constexpr (form.packed) {
      unpack(query_starts, index, s.first_query, s.queries, s.query_room);
      if constexpr (form.page_size == 0) unpack(key_starts, index, s.first_key, s.keys, s.key_room);
    }
    if (query_lengths != nullptr) s.queries = lesser(s.queries, query_lengths[index]);
    if (key_lengths != nullptr) s.keys = lesser(s.keys, key_lengths[index]);
    s.shift = form.from_end ? s.keys - s.queries : 0;
    if (mask_range != nullptr) s.keys = lesser(s.keys, mask_range[sequences + index]);
    s.clear_keys = !form.masked ? s.keys : mask_range != nullptr ? mask_range[index] : 0;
    return s;
  }

  // How many tiles of this size cover the queries of all sequences, and one of those tiles. The
  // same for keys.
  INLINE int query_tiles(int size) const {
    return form.packed ? query_tokens / size + sequences
                       : (query_tokens + size - 1) / size * sequences;
  }
  INLINE Tile query_tile(int index, int size) const {
    return tile_of(query_starts, query_tokens, index, size);
  }
  INLINE Tile key_tile(int index, int size) const {
    return tile_of(key_starts, key_tokens, index, size);
  }

  // The row of a query in any array that has one for each query, and the same for a key.
  template <class Each>
  static INLINE Each* of_query(const Heads<Each>& array, const Sequence& s, int head, int query) {
    return array.at(s.member, head, s.first_query + query);
  }
  template <class Each>
  INLINE Each* of_key(const Heads<Each>& array, const Sequence& s, int head, int key) const {
    if constexpr (form.page_size == 0) {
      return array.at(s.member, head, s.first_key + key);
    } else {
      return array.at(page_of(s, key), head, u32(key) % form.page_size);
    }
  }
  INLINE int page_of(const Sequence& s, int key) const {
    const u32 size = greater(form.page_size, 1);
    return (pages + s.index * (key_tokens / size))[key / size];
  }

  // The keys that any of these queries may see, by their positions alone; and the reverse.
  static INLINE Range keys_for(const Sequence& s, Range queries) {
    const int end = lesser(queries.end, s.queries);
    if (end <= queries.begin) return {0, 0};
    return {behind == 0 ? 0 : greater(0, queries.begin + s.shift - (behind - 1)),
            ahead == 0 ? s.keys : lesser(s.keys, end + s.shift + (ahead - 1))};
  }
  static INLINE Range queries_for(const Sequence& s, Range keys) {
    const int end = lesser(keys.end, s.keys);
    if (end <= keys.begin) return {0, 0};
    return {ahead == 0 ? 0 : greater(0, keys.begin - s.shift - (ahead - 1)),
            behind == 0 ? s.queries : lesser(s.queries, end - s.shift + (behind - 1))};
  }

  // Whether all of these queries exist and see all of these keys, with nothing added.
  static INLINE bool is_clear(const Sequence& s, Range queries, Range keys) {
    return queries.end <= s.queries && keys.end <= s.clear_keys &&
           keys.end <= keys_for(s, {queries.begin, queries.begin + 1}).end &&
           keys.begin >= keys_for(s, {queries.end - 1, queries.end}).begin;
  }

  // What is added to the score of any pair, or -inf if the key is hidden from the query.
  INLINE Sum bias(const Sequence& s, int head, int query, int key) const {
    const Range seen = keys_for(s, {query, query + 1});
    if (key < seen.begin || key >= seen.end) return -math::infinity<Sum>();
    return mask(s.index, head, query, key);
  }

 private:
  // A query sees keys that are fewer positions away than these. 0 stands for any.
  static constexpr int behind = form.window;
  static constexpr int ahead = form.causal ? 1 : form.window;

  // The last sequence has the room that is left.
  INLINE void unpack(const i32* starts, int index, int& first, int& count, int& room) const {
    first = starts[index];
    count = greater(0, starts[index + 1] - first);
    room = index + 1 == sequences ? room - first : count;
  }

  INLINE Tile tile_of(const i32* starts, int tokens, int index, int size) const {
    if constexpr (form.packed) {
      int found = 0;
      for (int count = sequences; count > 1; count -= count / 2) {
        if (const int next = found + count / 2; starts[next] / size + next <= index) found = next;
      }
      return {found, greater(0, index - (starts[found] / size + found)) * size};
    } else {
      const int each = (tokens + size - 1) / size;
      return {index / each, index % each * size};
    }
  }
};

}  // namespace outlive::generated::attention
