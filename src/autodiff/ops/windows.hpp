#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// Windows that slide over the spatial axes of [batch, channels, spatial...]. Each field has one
// number for each of those axes.
struct Windows {
  // Refuses what does not fit.
  Windows(std::string_view operation, const Extents& image, const Shape& extents,
          const Sliding& sliding);

  // The shape of the result, for so many channels.
  Extents output_of(const Extent& batch, const Extent& channels) const;

  // For each window and each place in it, in row-major order: the element of a channel that it
  // covers, or -1 in the padding.
  std::vector<std::int64_t> covered() const;

  std::string title() const {
    return text("window={} stride={} padding={} dilation={}", window, stride, padding, dilation);
  }

  Shape input;
  Shape window;
  Shape stride;
  Shape padding;
  Shape dilation;
  Shape output;
};

}  // namespace outlive::detail::ops
