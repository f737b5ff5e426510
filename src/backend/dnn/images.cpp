#include <cstdlib>

#include "backend/dnn/lowering.hpp"
#include "backend/strides.hpp"

namespace outlive::detail::neural {

Shape image_order(std::size_t rank, bool channels_last) {
  if (!channels_last) return axes_between(0, rank);
  Shape order = axes_between(1, rank);
  order[0] = 0;
  order.push_back(1);
  return order;
}

bool has_channels_last(const View& image) {
  bool found = false;
  for (std::size_t axis = 2; axis < image.rank() && image.shape()[1] > 1; ++axis) {
    if (image.shape()[axis] == 1) continue;
    if (std::abs(image.strides()[axis]) <= std::abs(image.strides()[1])) return false;
    found = true;
  }
  return found;
}

}  // namespace outlive::detail::neural
