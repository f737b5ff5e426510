#include "command/dnn/sliding.hpp"

#include <algorithm>

#include "core/format.hpp"
#include "core/type.hpp"

namespace outlive::detail::neural {
namespace {

constexpr std::int64_t max_span = std::int64_t{1} << 30;

}  // namespace

Slides Sliding::over(std::string_view command, const char* name, const Shape& image) const {
  if (image.size() < 3 || image.size() > 5 || count_of(image, 1) == 0) {
    refuse("{}: {} is {}, but must have a batch, some channels, and 1 to 3 axes that are not empty",
           command, name, image);
  }
  const std::size_t axes = image.size() - 2;
  Slides slides;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    // The least value is also the default.
    const auto pick = [&](const char* field, const Shape& values, std::int64_t least) {
      const std::int64_t value = values.empty() ? least : values[values.size() == 1 ? 0 : axis];
      if ((values.size() > 1 && values.size() != axes) || value < least || value > max_span) {
        refuse(
            "{}: the {} {} must hold a number from {} to 2^30 for each of the {} spatial axes, "
            "or one for all",
            command, field, values, least, axes);
      }
      return value;
    };
    const std::int64_t input = image[axis + 2];
    const std::int64_t taps = pick("window", window, 1);
    const std::int64_t margin = pick("padding", padding, 0);
    const std::int64_t step = pick("stride", stride, 1);
    const std::int64_t gap = pick("dilation", dilation, 1);
    const std::int64_t span = (taps - 1) * gap + 1;
    if (std::max(span, input + 2 * margin) > max_span) {
      raise(ErrorKind::unsupported, "{}: along axis {}, the padded {} or the window passes 2^30",
            command, axis + 2, name);
    }
    const std::int64_t room = input + 2 * margin - span + (ceil_mode ? step - 1 : 0);
    if (room < 0) {
      refuse("{}: along axis {}, the window spans {} elements, but {} has only {} with its padding",
             command, axis + 2, span, name, input + 2 * margin);
    }
    const std::int64_t last = room / step;
    const std::int64_t output = ceil_mode && last * step >= input + margin ? last : last + 1;
    const auto narrow = [](auto... values) { return Slide{static_cast<int>(values)...}; };
    slides[axis + 3 - axes] = narrow(input, output, taps, margin, step, gap);
  }
  return slides;
}

Shape slid_shape(const Slides& slides, const Shape& image) {
  Shape shape = image;
  for (std::size_t axis = 2; axis < image.size(); ++axis) {
    shape[axis] = slides[axis + 3 - image.size()].output;
  }
  return shape;
}

void require_countable(std::string_view command, const char* name, const Shape& shape,
                       std::size_t first_axis) {
  if (count_of(shape, first_axis) >> 31 != 0) {
    raise(ErrorKind::unsupported, "{}: {} is {}, but {} must have under 2^31 elements", command,
          name, shape, first_axis == 0 ? "it" : "each of its channels");
  }
}

}  // namespace outlive::detail::neural
