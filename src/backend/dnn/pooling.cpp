// Each output gathers from the inputs in its window. In the backward pass each input gathers from
// the outputs whose windows span it, so that nothing is added out of order. Places within an image
// are i32, which the commands' checks allow for.

#include <algorithm>
#include <limits>

#include "backend/dnn/lowering.hpp"
#include "backend/strides.hpp"
#include "core/format.hpp"
#include "core/type.hpp"

namespace outlive::detail::neural {
namespace {

// Up to so many taps are unrolled into a map, where they share the arithmetic of their window.
constexpr std::int64_t most_unrolled_taps = 32;

// One spatial axis, as an element function sees it. `at` is the coordinate of the result.
struct Axis {
  static constexpr std::size_t argument_count = 7;

  Value at, input, output, span, padding, stride, dilation;

  Value start_of(const Value& window) const { return window * stride - padding; }

  // How many elements an average counts along this axis.
  Value divisor_of(const Value& window, dnn::Pool pool) const {
    const Value start = start_of(window);
    const Value margin = pool == dnn::Pool::average ? padding : filled_like(padding, 0);
    return minimum(start + span, input + margin) - maximum(start, -margin);
  }
};

// An element of the image that is gathered from.
struct Tap {
  Value place{};   // In row-major order.
  Value inside{};  // Whether it counts. If not, the place means nothing.

  void go_along(const Value& extent, const Value& coordinate, const Value& counts) {
    place = place.valid() ? place * extent + coordinate : coordinate;
    inside = inside.valid() ? inside & counts : counts;
  }
};

// The arguments that `Windows::gather` gives its functions.
struct Window {
  Window(Arguments arguments, std::size_t rank) : image(arguments[0]), pixel_stride(arguments[1]) {
    for (arguments = arguments.subspan(2); axes.size() < rank;) {
      const auto [at, input, output, span, padding, stride, dilation] =
          unpack<Axis::argument_count>(arguments);
      axes.push_back({cast(at, DType::i32), input, output, span, padding, stride, dilation});
      arguments = arguments.subspan(Axis::argument_count);
    }
    tables = arguments;
  }

  Value read(std::size_t table, const Tap& tap) const {
    const Value place = cast(where(tap.inside, tap.place, 0), DType::i64);
    return widened(gather(tables[table], image + place * pixel_stride));
  }

  // The product of the divisors of the window whose coordinates are `windows`.
  Value divisor_of(Arguments windows, dnn::Pool pool, DType dtype) const {
    Value product;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const Value factor = cast(axes[i].divisor_of(windows[i], pool), dtype);
      product = product.valid() ? product * factor : factor;
    }
    return product;
  }

  Value image;  // Where this sample's channel starts in each table.
  Value pixel_stride;
  std::vector<Axis> axes;
  Arguments tables;
};

// From the i32 number of a tap along each axis to a state.
using TapFunction = std::function<Values(Arguments taps)>;

struct WindowReduction {
  std::string name;
  std::function<TapFunction(const Window&)> term;
  codegen::ElementFunction combine;
  codegen::ElementFunction finish;
};

// The state of all `taps`, in the pairwise order that a reduction would take.
Values unrolled(const WindowReduction& what, const Window& window, const Shape& taps) {
  const TapFunction term = what.term(window);
  std::vector<Values> states;
  for (std::int64_t tap = 0; tap < count_of(taps); ++tap) {
    Values numbers;
    for (std::size_t axis = 0; axis < taps.size(); ++axis) {
      const std::int64_t number = tap / count_of(taps, axis + 1) % taps[axis];
      numbers.push_back(filled(window.image, DType::i32, {}, number));
    }
    states.push_back(term(numbers));
  }
  for (std::size_t step = 1; step < states.size(); step *= 2) {
    for (std::size_t i = 0; i + step < states.size(); i += 2 * step) {
      states[i].insert(states[i].end(), states[i + step].begin(), states[i + step].end());
      states[i] = what.combine(states[i]);
    }
  }
  return states.front();
}

// The inputs of a window, from the first that lies in the image.
std::function<Tap(Arguments)> inputs_of(const Window& window, bool dilated) {
  Values firsts;
  Values ends;
  for (const Axis& axis : window.axes) {
    const Value start = axis.start_of(axis.at);
    firsts.push_back(dilated ? where(start < 0, start % axis.dilation, start) : maximum(start, 0));
    ends.push_back(minimum(start + axis.span, axis.input));
  }
  return [=, &window](Arguments taps) {
    Tap tap;
    for (std::size_t i = 0; i < taps.size(); ++i) {
      const Value coordinate = firsts[i] + taps[i] * window.axes[i].dilation;
      tap.go_along(window.axes[i].input, coordinate, coordinate < ends[i]);
    }
    return tap;
  };
}

// The first of equal elements wins, or else the last NaN. A tap that does not count has the place
// -1.
Values combine_winners(Arguments states) {
  const auto [value, place, later_value, later_place] = unpack<4>(states);
  const Value later_wins = (later_value > value) | is_nan(later_value) | (place < 0);
  return {where(later_wins, later_value, value), where(later_wins, later_place, place)};
}

// One command's windows, over images that are dense in one order.
class Windows {
 public:
  Windows(Runner& runner, const auto& command, const View& input)
      : runner_(runner),
        pool_(command.pool),
        order_(image_order(input.rank(), has_channels_last(input))) {
    const Slides all = slides_of(command, "x", input);
    slides_.assign(all.end() - Index(input.rank() - 2), all.end());
  }

  View stage(const View& image) const { return runner_.stage(image, Access::read, order_); }

  void average(const View& x, const View& y) const {
    const auto term = [&](const Window& window) {
      Values own;
      for (const Axis& axis : window.axes) own.push_back(axis.at);
      const Value divisor = window.divisor_of(own, pool_, accumulator_of(x.dtype()));
      return [&window, divisor, inputs = inputs_of(window, false)](Arguments taps) {
        const Tap tap = inputs(taps);
        return Values{where(tap.inside, window.read(0, tap), 0), divisor};
      };
    };
    const auto combine = [](Arguments states) { return Values{states[0] + states[2], states[1]}; };
    const auto finish = [](Arguments state) { return Values{state[0] / state[1]}; };
    gather({name_of("pooling"), term, combine, finish}, input_taps(), {x}, y);
  }

  // Writes each maximum or, to a result of i32, its place.
  void maximum(const View& x, const View& result) const {
    const bool places = result.dtype() == DType::i32;
    const auto term = [&](const Window& window) {
      return [&window, places, inputs = inputs_of(window, dilated())](Arguments taps) {
        const Tap tap = inputs(taps);
        Values state{
            where(tap.inside, window.read(0, tap), -std::numeric_limits<double>::infinity())};
        if (places) state.push_back(where(tap.inside, tap.place, -1));
        return state;
      };
    };
    const auto combine = [places](Arguments states) {
      return places ? combine_winners(states) : Values{outlive::maximum(states[0], states[1])};
    };
    const auto finish = [](Arguments state) { return Values{state.back()}; };
    gather({name_of("pooling"), term, combine, finish}, input_taps(), {x}, result);
  }

  // `sources` are dy and, for a maximum, the place of each.
  void spread(const std::vector<View>& sources, const View& dx) const {
    const auto term = [&](const Window& window) {
      Values lasts;
      Tap own;
      for (const Axis& axis : window.axes) {
        lasts.push_back(
            minimum(floor_divide(axis.at + axis.padding, axis.stride), axis.output - 1));
        own.go_along(axis.input, axis.at, axis.at >= 0);
      }
      return [this, &window, lasts, own](Arguments taps) {
        Tap tap;
        Values windows;
        for (std::size_t i = 0; i < taps.size(); ++i) {
          const Axis& axis = window.axes[i];
          const Value& each = windows.emplace_back(lasts[i] - taps[i]);
          tap.go_along(axis.output, each,
                       (each >= 0) & (axis.at < axis.start_of(each) + axis.span));
        }
        const Value dy = window.read(0, tap);
        if (pool_ == dnn::Pool::max)
          return Values{where(tap.inside & equal(window.read(1, tap), own.place), dy, 0)};
        return Values{where(tap.inside, dy / window.divisor_of(windows, pool_, dy.dtype()), 0)};
      };
    };
    Shape taps;
    for (const Slide& slide : slides_)
      taps.push_back(std::min(slide.output, (slide.span() - 1) / slide.stride + 1));
    gather({name_of("pooling_backward"), term, added, unchanged}, taps, sources, dx);
  }

  View allocate_places(const Shape& shape) const {
    return laid_out(runner_.allocate(DType::i32, shape), order_);
  }

 private:
  bool dilated() const {
    return std::ranges::any_of(slides_, [](const Slide& slide) { return slide.dilation > 1; });
  }

  std::string name_of(const char* command) const {
    return text("{} {} {}", command, static_cast<int>(pool_), dilated());
  }

  // The most inputs that a window can hold along each axis.
  Shape input_taps() const {
    Shape taps;
    for (const Slide& slide : slides_)
      taps.push_back(std::min(slide.window, (slide.input - 1) / slide.dilation + 1));
    return taps;
  }

  // Reduces `taps` for each element of `result`. The tables are images with the same strides.
  void gather(const WindowReduction& what, const Shape& taps, const std::vector<View>& tables,
              const View& result) const {
    const bool unrolls = count_of(taps) <= most_unrolled_taps;
    Shape shape = result.shape();
    Shape strides = result.strides();
    for (std::size_t axis = 0; !unrolls && axis < taps.size(); ++axis) {
      shape.push_back(taps[axis]);
      strides.push_back(0);
    }
    const auto counter = [&](std::size_t first_axis, const Shape& steps) {
      codegen::Counter made;
      for (std::size_t axis = 0; axis < shape.size(); ++axis)
        made.strides.push_back(axis - first_axis < steps.size() ? steps[axis - first_axis] : 0);
      return made;
    };
    const Shape& layout = tables.front().strides();
    LoopOperands operands{counter(0, {layout[0], layout[1]}), Scalar(layout[layout.size() - 1])};
    for (std::size_t axis = 0; axis < slides_.size(); ++axis) {
      const Slide& slide = slides_[axis];
      operands.emplace_back(counter(2 + axis, {1}));
      for (const int number :
           {slide.input, slide.output, slide.span(), slide.padding, slide.stride, slide.dilation})
        operands.emplace_back(Scalar(number));
    }
    const auto channels =
        order_[order_.size() - 1] == 1 ? std::optional<std::size_t>(1) : std::nullopt;
    for (const View& table : tables)
      operands.emplace_back(codegen::Table{restrided(table, {table.size()}, {1}), channels});

    if (unrolls) {
      const auto whole = [&](Arguments arguments) {
        return what.finish(unrolled(what, Window(arguments, taps.size()), taps));
      };
      return runner_.map({text("{} {}", what.name, taps), whole}, operands, {result});
    }
    const Shape tap_axes = axes_between(result.rank(), shape.size());
    for (const std::int64_t axis : tap_axes) operands.emplace_back(counter(axis, {1}));
    const auto term = [&](Arguments arguments) {
      Values numbers;
      for (const Value& number : arguments.last(taps.size()))
        numbers.push_back(cast(number, DType::i32));
      const Window window(arguments, taps.size());
      return what.term(window)(numbers);
    };
    runner_.reduce({what.name, term, what.combine, what.finish},
                   {.shape = shape,
                    .axes = tap_axes,
                    .operands = std::move(operands),
                    .results = {restrided(result, reduced_shape(shape, tap_axes), strides)}});
  }

  Runner& runner_;
  dnn::Pool pool_;
  Shape order_;
  std::vector<Slide> slides_;  // Of the spatial axes.
};

}  // namespace

void lower(Runner& runner, const dnn::Pooling& command) {
  if (command.x.size() == 0) return;
  const Windows windows(runner, command, command.x);
  const View x = windows.stage(command.x);
  command.pool == dnn::Pool::max ? windows.maximum(x, command.y) : windows.average(x, command.y);
}

void lower(Runner& runner, const dnn::PoolingBackward& command) {
  if (command.dx.size() == 0) return;
  const Windows windows(runner, command, command.dx);
  std::vector<View> sources{windows.stage(command.dy)};
  if (command.pool == dnn::Pool::max) {
    sources.push_back(windows.allocate_places(command.dy.shape()));
    windows.maximum(windows.stage(*command.x), sources.back());
  }
  windows.spread(sources, command.dx);
}

}  // namespace outlive::detail::neural
