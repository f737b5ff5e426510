#pragma once

#include "autodiff/ops/run.hpp"

namespace outlive::detail::ops {

struct Concatenate {
  static constexpr std::string_view name = "concatenate";

  std::size_t axis;
  std::vector<Extent> starts;  // Of each part, and of what would follow the last.

  ValueType infer(Types in) const {
    for (const ValueType& part : in) {
      if (part.dtype != in[0].dtype || part.shape.size() != in[0].shape.size() ||
          with_extent(part.shape, axis, 0) != with_extent(in[0].shape, axis, 0)) {
        refuse("{}: {} and {} differ in more than axis {}", name, in[0].title(), part.title(),
               axis);
      }
    }
    return {in[0].dtype, with_extent(in[0].shape, axis, starts.back())};
  }

  Tensor value(Tensors in, const Type& out) const {
    std::vector<std::byte> bytes(checked_bytes(out.dtype, out.shape));
    std::int64_t begin = 0;
    for (const Tensor& part : in) {
      place(part, Run{axis, begin, part.shape()[axis]}.in(out.shape), bytes);
      begin += part.shape()[axis];
    }
    return {out.dtype, out.shape, std::move(bytes)};
  }

  Value derivative(const Pullback& pullback) const {
    return slice(pullback.cotangent, run_of(pullback.which));
  }

  std::string attributes() const { return text("axis={}", axis); }

  Run run_of(std::size_t part) const {
    return {axis, starts[part], starts[part + 1] - starts[part]};
  }
};

}  // namespace outlive::detail::ops
