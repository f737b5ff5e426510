#pragma once

// One tile of a product in `exact_tensor_core` on the CPU. It takes the same arguments as
// `multiply` of cpu_product.cuh.

#include "codegen/kernels/cpu_product.cuh"
#include "codegen/kernels/cpu_tensor_core.cuh"

namespace outlive::generated {

// Writes the lines in which `fetch` reads an operand's tile: along its terms, or across them.
template <class Operand, class I>
INLINE auto lines_of(const auto& fetch, Span<I> span, I first_term, int terms) {
  return [=, &fetch](int line, f32* to) {
    constexpr int lanes = Operand::run;
    for (int i = 0; i < (Operand::by_terms ? terms : span.count) / lanes; ++i) {
      if constexpr (Operand::by_terms) {
        fetch(span.first + line, first_term / lanes + i, to + i * lanes);
      } else {
        fetch(span.first / lanes + i, first_term + line, to + i * lanes);
      }
    }
  };
}

// Writes one chain of each result into `c`.
template <class Sums, class A, class B, class I>
inline void sum_chain(Span<I> rows, Span<I> columns, Span<I> chain, const auto& fetch_a,
                      const auto& fetch_b, Pitched<f32> c) {
  constexpr int depth = 256;  // So many terms are packed at once.
  LeftFactor<Sums, A::size, depth> a;
  RightFactor<Sums, depth, B::size> b;
  for (int done = 0; done < chain.count; done += depth) {
    const int terms = lesser(depth, chain.count - done);
    const auto lines_of_a = lines_of<A, I>(fetch_a, rows, chain.first + done, terms);
    const auto lines_of_b = lines_of<B, I>(fetch_b, columns, chain.first + done, terms);
    if constexpr (A::by_terms) {
      a.pack_rows(rows.count, terms, lines_of_a);
    } else {
      a.pack_terms(rows.count, terms, lines_of_a);
    }
    if constexpr (B::by_terms) {
      b.pack_columns(terms, columns.count, lines_of_b);
    } else {
      b.pack_terms(terms, columns.count, lines_of_b);
    }
    add_product<Sums>(a.from(0, 0), b.from(0, 0), c,
                      {rows.count, groups_of(run_length, terms), columns.count}, done == 0);
  }
}

template <class Element, class A, class B, int lanes, class I>
inline void multiply_as_tensor_cores(Span<I> rows, Span<I> columns, I first_term, I last_term,
                                     const auto& fetch_a, const auto& fetch_b, const auto& finish) {
  if constexpr (B::size < run_length && B::size < A::size) {
    // So few columns would leave the vectors nearly empty, so the factors change places.
    static_assert(lanes == 1);
    multiply_as_tensor_cores<Element, B, A, 1>(
        columns, rows, first_term, last_term, fetch_b, fetch_a,
        [&](I column, I row, const f32* sum) { finish(row, column, sum); });
  } else {
    constexpr int pitch = (groups_of(run_length, B::size) | 1) * run_length;
    alignas(64) f32 chain[A::size * pitch];
    alignas(64) f32 c[A::size * pitch];
    for (I term = first_term; term < last_term; term += math::tensor_chain_length) {
      const int terms = int(lesser<I>(math::tensor_chain_length, last_term - term));
      sum_chain<TensorSums<Element>, A, B, I>(rows, columns, {term, terms}, fetch_a, fetch_b,
                                              {chain, pitch});
      for (int i = 0; i < rows.count; ++i) {
        for (int j = i * pitch; j < i * pitch + columns.count; j += lanes_of<f32>)
          vector_at(c + j) =
              (term == first_term ? Vector<f32>{} : vector_at(c + j)) + vector_at(chain + j);
      }
    }
    finish_tile<lanes, pitch>(rows, columns, c, finish);
  }
}

}  // namespace outlive::generated
