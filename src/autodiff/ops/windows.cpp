#include "autodiff/ops/windows.hpp"

namespace outlive::detail::ops {
namespace {

// So that no product of two of them can overflow.
constexpr std::int64_t max_size = 1 << 30;

}  // namespace

Windows::Windows(std::string_view operation, const Extents& image, const Shape& extents,
                 const Sliding& sliding) {
  if (image.size() < 3 || image.size() > 5) {
    refuse("{}: {} is not [batch, channels] and 1 to 3 spatial axes", operation, image);
  }
  if (!without_first(image).fixed())
    raise(ErrorKind::unsupported, "{}: of the image {}, only the batch may be dynamic", operation,
          image);
  input = Extents(std::span(image).subspan(2)).value();
  const auto for_each_axis = [&](const char* what, const Shape& given, std::int64_t least) {
    const auto sound = [&](std::int64_t each) { return each >= least && each <= max_size; };
    if ((given.size() > 1 && given.size() != input.size()) || !std::ranges::all_of(given, sound)) {
      refuse("{}: for {}, the {} {} must be one or {} numbers from {} to 2^30", operation, image,
             what, given, input.size(), least);
    }
    Shape all;
    while (all.size() < input.size())
      all.push_back(given.empty() ? least : given[all.size() % given.size()]);
    return all;
  };
  window = for_each_axis("window", extents, 1);
  stride = for_each_axis("stride", sliding.stride, 1);
  padding = for_each_axis("padding", sliding.padding, 0);
  dilation = for_each_axis("dilation", sliding.dilation, 1);
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    const std::int64_t room =
        input[axis] + 2 * padding[axis] - ((window[axis] - 1) * dilation[axis] + 1);
    if (room < 0)
      refuse("{}: no window of {} with the dilation {} fits {}", operation, window, dilation,
             image);
    output.push_back(room / stride[axis] + 1);
  }
}

Extents Windows::output_of(const Extent& batch, const Extent& channels) const {
  return spliced({batch, channels, 0}, 2, Extents(output));
}

std::vector<std::int64_t> Windows::covered() const {
  const std::int64_t places = count_of(window);
  std::vector<std::int64_t> elements(count_of(output) * places);
  for (std::int64_t i = 0; i < std::ssize(elements); ++i) {
    for (std::size_t axis = 0; axis < input.size() && elements[i] >= 0; ++axis) {
      const std::int64_t start =
          i / places / count_of(output, axis + 1) % output[axis] * stride[axis] - padding[axis];
      const std::int64_t at =
          start + i % places / count_of(window, axis + 1) % window[axis] * dilation[axis];
      elements[i] = at >= 0 && at < input[axis] ? elements[i] * input[axis] + at : -1;
    }
  }
  return elements;
}

}  // namespace outlive::detail::ops
