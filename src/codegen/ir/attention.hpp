#pragma once

// One launch of a fused attention kernel. kernels/attention/problem.cuh is its twin on the device.

#include <map>

#include "autodiff/ops/attention.hpp"
#include "codegen/ir/node.hpp"

namespace outlive::detail::codegen {

// The fields of `attention::Problem` that point into arrays.
enum class AttentionArray : std::uint8_t {
  query_lengths,
  key_lengths,
  query_starts,
  key_starts,
  pages,
  mask_range,
  q,  // From here on they are [members, heads, tokens, features].
  k,
  v,
  result,
  statistics,
  cotangent,
  delta,
  q_gradient,
  k_gradient,
  v_gradient,
  span_sums,
};

struct AttentionLaunch {
  enum class Pass : std::uint8_t { forward, query_gradient, key_gradients, merge_spans };

  enum class Kernel : std::uint8_t {
    plain,      // A warp for each row, by the rule of `exact_tensor_core` in ordinary arithmetic.
    cpu,        // The CPU's vectors, with a running softmax.
    cpu_exact,  // The same with the bits of the decomposition, for the forward pass alone.
    tiled,      // By fused multiply-adds, in any dtype.
    single_query,  // The same for the forward pass of a few queries.
    mma,           // The forward pass, for few queries or for a card without `wgmma`.
    wgmma,         // On Hopper.
  };

  // With at most so many in a sequence, reading the keys takes longer than the products.
  static constexpr std::int64_t few_queries = 64;

  // One of the node's inputs, or of its results, and how the array lies in that.
  struct Place {
    std::size_t which;
    Window window;
  };

  Pass pass = Pass::forward;
  Kernel kernel = Kernel::plain;
  ops::Attention how{};
  DType dtype{};
  std::int64_t heads = 1;
  std::int64_t group = 1;
  std::int64_t features = 1;
  std::int64_t value_features = 1;
  std::int64_t page_size = 0;
  Extent sequences{};
  Extent query_tokens{};
  Extent key_tokens{};
  std::map<AttentionArray, Place> inputs{};
  std::map<AttentionArray, Place> results{};

  // The input that has a boolean or a bias for each of [sequences, heads, queries, keys]. It need
  // not lie in memory.
  std::optional<std::size_t> mask{};
  bool key_mask = false;

  // Each row of q, k, v and the cotangent starts at a multiple of 16 bytes and fills a multiple of
  // that, and the host knows where.
  bool aligned = true;

  // Unless it is 0, the forward pass leaves `span_sums` for `merge_spans`, and a sequence makes
  // about so many spans if they are not too long. See kernels/attention/spans.cuh.
  std::int64_t split = 0;
  std::int64_t spans() const;  // The most that a sequence has.

  // The most that a sequence has, or if they are packed its share.
  std::int64_t usual_queries() const {
    return packed() ? ceiling(query_tokens, sequences.most()).most() : query_tokens.most();
  }

  bool packed() const { return how.has(ops::AttentionOperand::query_starts); }

  // The counts for `Problem::query_tile` and `key_tile`.
  Extent query_tiles(std::int64_t size) const { return tiles(query_tokens, size); }
  Extent key_tiles(std::int64_t size) const { return tiles(key_tokens, size); }

  std::string title() const;

 private:
  Extent tiles(const Extent& tokens, std::int64_t size) const {
    return packed() ? tokens / size + sequences : ceiling(tokens, size) * sequences;
  }
};

}  // namespace outlive::detail::codegen
