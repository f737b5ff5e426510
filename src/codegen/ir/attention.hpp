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
};

struct AttentionLaunch {
  enum class Pass : std::uint8_t { forward, query_gradient, key_gradients };

  enum class Kernel : std::uint8_t {
    plain,  // A warp for each row, by the rule of `exact_tensor_core` in ordinary arithmetic.
    cpu,    // The CPU's vectors, in every numerics.
    tiled,  // By fused multiply-adds, in any dtype.
    single_query,  // The same for the forward pass of a few queries.
  };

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
