// Convolution as products: the windows of some output pixels are unfolded into the columns of a
// matrix, with a row for each input channel and tap.

#include "backend/cpu/dnn/convolution.hpp"

#include <algorithm>

#include "backend/cpu/parallel.hpp"
#include "core/type.hpp"

namespace outlive::detail::cpu {
namespace {

// How many unfolded elements are held at once.
constexpr std::int64_t block_size = std::int64_t{1} << 21;

// Calls `visit(column, place)` for each output pixel of [first, first + count) whose window has
// `tap` inside the image, at `place`.
template <class Visit>
void for_each_hit(const neural::Slides& slides, std::int64_t tap, std::int64_t first,
                  std::int64_t count, const Visit& visit) {
  const auto& [depth, height, width] = slides;
  const auto reach = [](const neural::Slide& slide, std::int64_t output, std::int64_t index) {
    return (output % slide.output) * slide.stride - slide.padding +
           (index % slide.window) * slide.dilation;
  };
  for (std::int64_t column = 0; column < count;) {
    const std::int64_t pixel = first + column;
    const std::int64_t line = pixel / width.output;
    const std::int64_t end = std::min(count, (line + 1) * width.output - first);
    const std::int64_t d = reach(depth, line / height.output, tap / width.window / height.window);
    const std::int64_t h = reach(height, line, tap / width.window);
    const bool inside = d >= 0 && d < depth.input && h >= 0 && h < height.input;
    for (std::int64_t w = reach(width, pixel, tap); inside && column < end; w += width.stride) {
      if (w >= 0 && w < width.input) visit(column, (d * height.input + h) * width.input + w);
      ++column;
    }
    column = end;
  }
}

// Between the channels of one image, [channels, pixels], and [groups, rows, columns].
template <class T>
void transfer(const neural::Slides& slides, const View& image, const View& unfolded,
              std::int64_t first, bool back) {
  const std::int64_t channels = image.shape()[0];
  const std::int64_t count = unfolded.shape()[2];
  const std::int64_t taps = unfolded.size() / count / channels;
  parallel_for(channels, taps * count, [&](std::int64_t first_channel, std::int64_t last_channel) {
    for (std::int64_t row = first_channel * taps; row < last_channel * taps; ++row) {
      T* pixels = reinterpret_cast<T*>(address(image)) + row / taps * image.shape()[1];
      T* columns = reinterpret_cast<T*>(address(unfolded)) + row * count;
      if (back) {
        for_each_hit(slides, row % taps, first, count,
                     [&](auto column, auto place) { pixels[place] += columns[column]; });
      } else {
        std::fill_n(columns, count, T{0});
        for_each_hit(slides, row % taps, first, count,
                     [&](auto column, auto place) { columns[column] = pixels[place]; });
      }
    }
  });
}

}  // namespace

void convolve(Runner& runner, const neural::Convolving& command) {
  if (serve_if_empty(runner, command)) return;
  const DType dtype = accumulator_of(command.x.dtype());
  const neural::Convolving dense = staged(runner, command, false, dtype);
  const neural::Slides slides = dense.slides();
  const auto move = dtype == DType::f64 ? transfer<double> : transfer<float>;

  const std::int64_t batch = dense.x.shape()[0];
  const std::int64_t groups = dense.groups;
  const std::int64_t filters = dense.weight.shape()[0] / groups;
  const std::int64_t rows = count_of(dense.weight.shape(), 1);
  const std::int64_t pixels = count_of(dense.y.shape(), 2);
  const std::int64_t block = std::clamp<std::int64_t>(block_size / (groups * rows), 1, pixels);
  const View weight = dense.weight.view({groups, filters, rows});
  const View memory = runner.allocate(dtype, {groups, rows, block});
  if (dense.opcode == Opcode::convolution_input_gradient) runner.clear(dense.x);

  for (std::int64_t n = 0; n < batch; ++n) {
    const View x = dense.x.slice(0, n, n + 1).view({dense.x.shape()[1], dense.x.strides()[1]});
    const View outputs = dense.y.slice(0, n, n + 1).view({groups, filters, pixels});
    for (std::int64_t first = 0; first < pixels; first += block) {
      const View y = outputs.slice(2, first, std::min(first + block, pixels));
      const View unfolded = memory.view({groups, rows, y.shape()[2]});
      if (dense.opcode == Opcode::convolution_input_gradient) {
        runner.multiply({weight.transpose(), y, unfolded});
        move(slides, x, unfolded, first, true);
        continue;
      }
      move(slides, x, unfolded, first, false);
      if (dense.opcode == Opcode::convolution) {
        runner.multiply({weight, unfolded, y});
      } else {
        runner.multiply({y, unfolded.transpose(), weight, 1.0, n + first == 0 ? 0.0 : 1.0});
      }
    }
  }
  complete(runner, dense);
}

}  // namespace outlive::detail::cpu
