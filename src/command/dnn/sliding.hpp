#pragma once

// How a window moves over an image, in convolution and in pooling.

#include <array>
#include <string_view>

#include <outlive/shape.hpp>

namespace outlive::detail::neural {

// How a window slides along one axis. The commands' checks keep all sums of these within an int.
struct Slide {
  int input = 1;
  int output = 1;
  int window = 1;
  int padding = 0;
  int stride = 1;
  int dilation = 1;

  int span() const { return (window - 1) * dilation + 1; }
};

// Always three axes. Those that the image lacks come first, and have one element.
using Slides = std::array<Slide, 3>;

struct Sliding {
  Shape window;
  Shape padding;
  Shape stride;
  Shape dilation;
  bool ceil_mode = false;

  // Refuses, in the name of `command`, what does not fit the image of that shape and `name`.
  Slides over(std::string_view command, const char* name, const Shape& image) const;
};

// The shape of what the slides make of `image`.
Shape slid_shape(const Slides& slides, const Shape& image);

// cuDNN, OpenBLAS and the places in an image count in 32 bits.
void require_countable(std::string_view command, const char* name, const Shape& shape,
                       std::size_t first_axis = 0);

}  // namespace outlive::detail::neural
