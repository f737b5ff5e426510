#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// Its first input, with a derivative of its own with respect to the others.
struct Custom {
  static constexpr std::string_view name = "custom";

  Rule rule;  // Empty for a derivative of zero.

  static ValueType infer(Types in) { return in[0]; }
  static Tensor value(Tensors in, const Type& /*out*/) { return in[0]; }

  Value derivative(const Pullback& pullback) const {
    const auto& [x, y, g, which] = pullback;
    return which == 0 ? Value() : rule({x.subspan(1), y, g, which - 1});
  }

  std::string attributes() const { return rule ? "" : "stop_gradient"; }
};

// The same for its first `count` inputs together. The rule is asked about the other inputs.
struct CustomAll {
  static constexpr std::string_view name = "custom";

  std::size_t count;
  std::function<Values(const Pullbacks&)> rule;

  std::vector<ValueType> infer_all(Types in) const { return part_of(in, 0, count); }
  std::vector<Tensor> values(Tensors in, const Evaluation& /*asked*/) const {
    return part_of(in, 0, count);
  }
  static Flags needs(const Flags& wanted) { return wanted; }

  Values derivatives(const Pullbacks& asked) const {
    return chained(Values(count), rule({part_of(asked.inputs, count), asked.outputs,
                                        asked.cotangents, part_of(asked.wanted, count)}));
  }
};

// All its inputs but the last. A plan computes anew what is made of them, and not before the last.
struct Barrier {
  static constexpr std::string_view name = "barrier";

  static std::vector<ValueType> infer_all(Types in) { return part_of(in, 0, in.size() - 1); }
  static std::vector<Tensor> values(Tensors in, const Evaluation& /*asked*/) {
    return part_of(in, 0, in.size() - 1);
  }
  static Values derivatives(const Pullbacks& asked) { return asked.cotangents; }
};

}  // namespace outlive::detail::ops
