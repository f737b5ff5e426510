#pragma once

#include "autodiff/ops/windows.hpp"

namespace outlive::detail::ops {

// A convolution ties three arrays together, and is linear in each. This computes one of them from
// the other two, in their order, so its derivatives are the same op.
struct Convolution {
  static constexpr std::string_view name = "convolution";

  enum Part : std::uint8_t { image, weight, result };

  Part computed;
  std::array<Extents, 3> shapes;  // Of each part. Only the batch may be dynamic.
  Windows windows;
  std::int64_t groups;

  ValueType infer(Types in) const {
    require_among(name, in[0], float_dtypes);
    return {in[0].dtype, shapes[computed]};
  }

  // Each is a matrix product for each group, in which padding counts as terms that are zero. The
  // terms of the result run over the group's channels and then the window; those of the image over
  // the group's outputs and then the window; those of the weight over the batch and then the
  // windows.
  Tensor value(Tensors in, const Type& out, const Sizes& sizes, Numerics numerics) const;

  // At the greatest batch.
  double multiply_adds() const {
    return static_cast<double>(count_of(shapes[result]).most()) *
           static_cast<double>(count_of(shapes[weight], 1).most());
  }

  Value derivative(const Pullback& pullback) const;

  std::string attributes() const {
    return text("{}{} groups={}",
                computed == result  ? ""
                : computed == image ? "for_image "
                                    : "for_weight ",
                windows.title(), groups);
  }
};

}  // namespace outlive::detail::ops
