// All five norms. They differ in the axes of a set, which shares its statistics, and in the axes
// that their parameters repeat along.

#include "backend/dnn/lowering.hpp"
#include "backend/strides.hpp"
#include "core/type.hpp"

namespace outlive::detail::neural {
namespace {

// A state is the count, the mean and the sum of the squared deviations. Two are joined as Chan,
// Golub and LeVeque do it, so that a large mean cancels nothing. In a backward pass it goes on with
// the sum of the gradients, and that of the gradients times the deviations.
Values combine_moments(Arguments states) {
  const std::size_t size = states.size() / 2;
  const auto [count, mean, squares] = unpack<3>(states);
  const auto [later_count, later_mean, later_squares] = unpack<3>(states, size);
  const Value total = count + later_count;
  const Value apart = later_mean - mean;
  const Value shift = apart * (later_count / total);
  const Value centre = mean + shift;
  Values joined{total, centre, squares + later_squares + apart * shift * count};
  if (size == joined.size()) return joined;
  const auto [gradients, products] = unpack<2>(states, 3);
  const auto [later_gradients, later_products] = unpack<2>(states, size + 3);
  joined.push_back(gradients + later_gradients);
  joined.push_back(products + later_products +
                   (gradients * (mean - centre) + later_gradients * (later_mean - centre)));
  return joined;
}

// The same state about a mean of 0, for the RMS norm. Its members are then plain sums.
Values moments_of(const Value& x, bool centred) {
  const Value zero = filled_like(x, 0);
  return {filled_like(x, 1), centred ? x : zero, centred ? zero : x * x};
}

Value scale_for(const Value& variance, const Value& epsilon) {
  return 1 / sqrt(variance + epsilon);
}

// From the mean, the scale, x, the weight and the bias.
Values normalize(Arguments arguments) {
  const auto [mean, scale, x, weight, bias] = unpack<5>(arguments);
  return {(x - mean) * scale * weight + bias};
}

// One command, with its operands as views of one loop. Over the last axes that is x's shape. With
// channels it is [samples, groups, channels of a group, pixels...].
class Norm {
 public:
  Norm(Runner& runner, const Norming& norm)
      : runner_(runner),
        norm_(norm),
        dtype_(accumulator_of(norm.x.dtype())),
        centred_(norm.kind != NormKind::rms),
        x_(elements(norm.x, Access::read)),
        output_(elements(norm.output, Access::write)) {
    const std::size_t rank = x_.rank();
    if (norm.over_last_axes()) {
      set_axes_ = axes_between(rank - norm.axes, rank);
      repeated_axes_ = axes_between(0, rank - norm.axes);
      return;
    }
    if (norm.kind == NormKind::batch) set_axes_ = {0};
    for (const std::int64_t axis : axes_between(2, rank)) set_axes_.push_back(axis);
    repeated_axes_ = {0};
    for (const std::int64_t axis : axes_between(3, rank)) repeated_axes_.push_back(axis);
  }

  void forward() {
    const auto term = [&](Arguments operands) {
      return moments_of(widened(operands[0]), centred_);
    };
    const auto finish = [](Arguments arguments) {
      const auto [count, mean, squares, epsilon, momentum, running_mean, running_variance] =
          unpack<7>(arguments);
      return Values{(1 - momentum) * running_mean + momentum * mean,
                    (1 - momentum) * running_variance + momentum * (squares / (count - 1)), mean,
                    scale_for(squares / count, epsilon)};
    };
    const auto apply = [](Arguments arguments) { return normalize(arguments.subspan(2)); };
    runner_.reduce(
        {centred_ ? "norm" : "rms_norm", term, centred_ ? combine_moments : added, finish, apply},
        {.shape = x_.shape(),
         .axes = set_axes_,
         .operands = {x_, parameter_or(norm_.weight, 1), parameter_or(norm_.bias, 0)},
         .finish_operands = {number(norm_.epsilon), number(norm_.momentum),
                             parameter_or(norm_.running_mean, 0),
                             parameter_or(norm_.running_variance, 0)},
         .results = {parameter(norm_.running_mean), parameter(norm_.running_variance), {}, {}},
         .applied = {output_}});
  }

  // Where each set is a channel, its sums are also the gradients of the parameters. The weight is
  // then applied to the whole set, and otherwise to each element.
  void backward() {
    const View dy = elements(*norm_.dy, Access::read);
    const bool by_channel = norm_.kind == NormKind::batch;
    const auto term = [&](Arguments operands) {
      const auto [x, gradient, weight] = unpack<3>(operands);
      Values state = moments_of(x, centred_);
      state.push_back(gradient * weight);
      state.push_back(centred_ ? filled_like(x, 0) : state.back() * x);
      return state;
    };
    const auto finish = [&](Arguments arguments) {
      const auto [count, mean, squares, gradients, products, epsilon, weight] =
          unpack<7>(arguments);
      const Value scale = scale_for(squares / count, epsilon);
      const Value level = centred_ ? gradients / count : filled_like(count, 0);
      const Value slope = products / count * scale * scale;
      return Values{products * scale, gradients, scale, mean, scale * weight, level, slope};
    };
    const auto apply = [](Arguments arguments) {
      const auto [mean, gain, level, slope, x, gradient, weight] = unpack<7>(arguments, 3);
      return Values{gain * (gradient * weight - (slope * (x - mean) + level))};
    };
    const bool keeps_statistics = !by_channel && norm_.dweight;
    const View mean = keeps_statistics ? allocate_for_sets() : View();
    const View scale = keeps_statistics ? allocate_for_sets() : View();
    const codegen::LoopOperand weight = parameter_or(norm_.weight, 1);
    runner_.reduce({centred_ ? "norm_backward" : "rms_norm_backward", term,
                    centred_ ? combine_moments : added, finish, apply},
                   {.shape = x_.shape(),
                    .axes = set_axes_,
                    .operands = {x_, dy, by_channel ? number(1) : weight},
                    .finish_operands = {number(norm_.epsilon), by_channel ? weight : number(1)},
                    .results = {by_channel ? parameter(norm_.dweight) : View(),
                                by_channel ? parameter(norm_.dbias) : View(),
                                scale,
                                mean,
                                {},
                                {},
                                {}},
                    .applied = {output_}});
    if (!by_channel) sum_for_parameters(dy, mean, scale);
  }

  // Either pass of a batch norm outside training, where the running statistics are constants.
  void frozen() {
    const View mean = parameter(norm_.running_mean);
    const View scale = allocate_for_sets();
    const auto scale_of = [](Arguments arguments) {
      return Values{scale_for(widened(arguments[0]), arguments[1])};
    };
    runner_.map({"norm scale", scale_of},
                {parameter(norm_.running_variance), number(norm_.epsilon)}, {scale});
    const codegen::LoopOperand weight = parameter_or(norm_.weight, 1);
    if (!norm_.dy) {
      return runner_.map({"frozen norm", normalize},
                         {mean, scale, x_, weight, parameter_or(norm_.bias, 0)}, {output_});
    }
    const View dy = elements(*norm_.dy, Access::read);
    const auto gradient_of = [](Arguments arguments) {
      const auto [gradient, factor, gain] = unpack<3>(arguments);
      return Values{gradient * (factor * gain)};
    };
    runner_.map({"frozen norm_backward", gradient_of}, {dy, scale, weight}, {output_});
    sum_for_parameters(dy, mean, scale);
  }

 private:
  std::int64_t channels() const { return norm_.x.shape()[1]; }
  std::int64_t groups() const { return norm_.kind == NormKind::group ? norm_.groups : channels(); }
  codegen::LoopOperand number(double value) const { return computed_as(dtype_, value); }

  // The same memory, with the channels along two axes.
  View grouped(const View& view) const {
    const std::int64_t members = channels() / groups();
    Shape shape{view.shape()[0], groups(), members};
    Shape strides{view.strides()[0], members * view.strides()[1], view.strides()[1]};
    for (std::size_t axis = 2; axis < view.rank(); ++axis) {
      shape.push_back(view.shape()[axis]);
      strides.push_back(view.strides()[axis]);
    }
    return restrided(view, shape, strides);
  }

  View elements(const View& view, Access access) const {
    if (norm_.over_last_axes()) return view;
    if (view.rank() < max_rank) return grouped(view);
    // There is no room for another axis, so the pixels go along one.
    const Shape& shape = view.shape();
    return grouped(runner_.stage(view, access).view({shape[0], shape[1], count_of(shape, 2)}));
  }

  // With the rank of the loop, or else an empty View.
  View parameter(const std::optional<View>& view) const {
    if (!view) return {};
    const Shape shape = reduced_shape(x_.shape(), repeated_axes_);
    if (norm_.over_last_axes()) return view->broadcast(shape);
    Shape strides = shape;
    strides[1] = shape[2] * view->strides()[0];
    strides[2] = view->strides()[0];
    return restrided(*view, shape, strides);
  }

  codegen::LoopOperand parameter_or(const std::optional<View>& view, double absent) const {
    return view ? parameter(view) : number(absent);
  }

  View allocate_for_sets() const {
    return runner_.allocate(dtype_, reduced_shape(x_.shape(), set_axes_));
  }

  void sum_for_parameters(const View& dy, const View& mean, const View& scale) const {
    if (!norm_.dweight) {
      if (norm_.dbias) runner_.sum(dy, parameter(norm_.dbias));
      return;
    }
    const auto term = [](Arguments operands) {
      const auto [gradient, x, centre, factor] = unpack<4>(operands);
      return Values{gradient * (x - centre) * factor, gradient};
    };
    runner_.reduce({"norm parameters", term, added, unchanged},
                   {.shape = x_.shape(),
                    .axes = repeated_axes_,
                    .operands = {dy, x_, mean, scale},
                    .results = {parameter(norm_.dweight), parameter(norm_.dbias)}});
  }

  Runner& runner_;
  const Norming& norm_;
  DType dtype_;
  bool centred_;
  View x_;
  View output_;
  Shape set_axes_;
  Shape repeated_axes_;
};

}  // namespace

void lower(Runner& runner, const Norming& norm) {
  if (norm.x.size() == 0) {
    runner.clear(norm.dweight);
    return runner.clear(norm.dbias);
  }
  Norm loops(runner, norm);
  if (!norm.training) return loops.frozen();
  norm.dy ? loops.backward() : loops.forward();
}

}  // namespace outlive::detail::neural
