#pragma once

// Branches and loops. Their subgraphs run on the device.

#include "autodiff/subgraph.hpp"

namespace outlive::detail::ops {

// Its inputs are a boolean and then those of the branches, each of which takes the first few.
struct If {
  static constexpr std::string_view name = "cond";

  std::array<Subgraph, 2> branches;  // For true, and for false.

  std::vector<ValueType> infer_all(Types /*in*/) const { return branches[0].output_types(); }
  std::vector<Tensor> values(Tensors in, const Evaluation& asked) const;
  Flags needs(const Flags& wanted) const;
  Values derivatives(const Pullbacks& asked) const;
};

// Its inputs are a boolean, the carried values and what the body captures. While the boolean holds,
// the body makes the next one and the next carried values. Its results are the last of those
// values.
struct While {
  static constexpr std::string_view name = "while_loop";

  Subgraph body;
  std::int64_t max_turns;

  std::size_t carried() const { return body.outputs.size() - 1; }

  // The outputs of the body that each turn must compute, for these results.
  Flags live_outputs(const Flags& wanted) const;

  std::vector<ValueType> infer_all(Types in) const { return part_of(in, 1, carried()); }
  std::vector<Tensor> values(Tensors in, const Evaluation& asked) const;
  Flags needs(const Flags& wanted) const;
  Values derivatives(const Pullbacks& asked) const;
};

// The pullback of a While. It cannot be computed, since the loop keeps nothing of its turns. But
// `jvp` only differentiates it again, and that gives a loop which carries the tangents along.
//
// Its inputs are the loop's and then the cotangents of the results that are `seeded`. Its results
// are those of the loop's inputs that are `varied`.
struct WhilePullback {
  static constexpr std::string_view name = "while_loop's pullback";

  While loop;
  Flags seeded;
  Flags varied;

  std::vector<ValueType> infer_all(Types in) const;
  static std::vector<Tensor> values(Tensors /*in*/, const Evaluation& /*asked*/) {
    refuse_reverse();
  }
  static Flags needs(const Flags& /*wanted*/) { refuse_reverse(); }
  Values derivatives(const Pullbacks& asked) const;

  [[noreturn]] static void refuse_reverse();
};

}  // namespace outlive::detail::ops
