#pragma once

// The states of a reduction on a GPU, within a thread and between the threads of a warp.

#include "codegen/kernels/elements.cuh"

namespace outlive::generated {

// Combines `count` states, of which `state(i)` gives each. Those from `end` on are skipped.
template <class F, int first, int count, class Source>
INLINE typename F::State subtree(const Source& state, int end) {
  if constexpr (count == 1) {
    return state(first);
  } else {
    const auto earlier = subtree<F, first, count / 2>(state, end);
    if (first + count / 2 >= end) return earlier;
    return F::combine(earlier, subtree<F, first + count / 2, count / 2>(state, end));
  }
}

template <class State>
INLINE State shuffled(State state, unsigned distance) {
  u32 words[sizeof(State) / 4];
  memcpy(words, &state, sizeof state);
  UNROLL(sizeof(State) / 4)
  for (u32& word : words) word = __shfl_xor_sync(~0U, word, distance);
  memcpy(&state, words, sizeof state);
  return state;
}

}  // namespace outlive::generated
