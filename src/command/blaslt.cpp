#include "command/blaslt.hpp"

#include <algorithm>

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

using blaslt::Activation;

struct Named {
  const char* name;
  const View& view;
};

bool may_give(DType input, DType output) {
  if (is_fp8(input))
    return DTypeSet{DType::f32, DType::f16, DType::bf16, DType::f8e4m3, DType::f8e5m2}.contains(
        output);
  return output == input || output == accumulator_of(input);
}

void require_matrices(const Recorder& recorder, Named a, Named b, std::size_t most) {
  if (a.view.rank() < 2 || a.view.rank() > most || b.view.rank() != a.view.rank()) {
    refuse("{}: {} {} and {} {} must both have 2 axes{}", recorder.name(), a.name, a.view.shape(),
           b.name, b.view.shape(), most == 3 ? ", or both 3" : "");
  }
}

// What all three share. The names are those of the command's own a, b and d.
void check_product(const Recorder& recorder, const FusedProduct& product, const char* a,
                   const char* b, const char* d) {
  const std::string_view name = recorder.name();
  const DType input = product.a.dtype();
  recorder.require_served(input);
  recorder.require_known("Activation", product.activation, Activation::gelu_tanh);
  if ((product.b.dtype() != input && !(is_fp8(input) && is_fp8(product.b.dtype()))) ||
      !may_give(input, product.d.dtype())) {
    refuse("{}: the dtypes do not go together: {} is {}, {} is {} and {} is {}", name, a, input, b,
           product.b.dtype(), d, product.d.dtype());
  }
  const std::size_t last = product.a.rank() - 1;
  Shape shape = product.a.shape();
  if (shape[last] != product.b.shape()[last - 1] ||
      (last == 2 && shape[0] != product.b.shape()[0])) {
    refuse("{}: {} {} cannot be multiplied by {} {}", name, a, shape, b, product.b.shape());
  }
  shape[last] = product.b.shape()[last];
  recorder.require(d, product.d, product.d.dtype(), shape);
  if (std::max(std::ranges::max(shape), product.a.shape()[last]) > INT32_MAX) {
    raise(ErrorKind::unsupported, "{}: the extents of {} {} and {} {} must be under 2^31", name, a,
          product.a.shape(), b, product.b.shape());
  }

  const DType side = is_fp8(product.d.dtype()) ? DType::bf16 : product.d.dtype();
  if (product.c) recorder.require("c", *product.c, side, shape);
  if (product.bias) recorder.require("bias", *product.bias, side, {shape[last]});
  if (product.dbias) recorder.require("dbias", *product.dbias, side, {shape[last]});
  if (!product.aux) return;
  if (product.activation == Activation::identity)
    refuse("{}: there is an aux, but no activation", name);
  const bool mask = product.activation == Activation::relu;
  if (mask) shape[last] = (shape[last] + 7) / 8;
  recorder.require("aux", *product.aux, mask ? DType::u8 : side, shape);
}

void check_scale(const char* name, const std::optional<View>& scale, Named of) {
  if (!scale) return;
  if (!is_fp8(of.view.dtype()))
    refuse("matmul: {} is for an fp8 {}, not for {}", name, of.name, of.view.dtype());
  if (scale->size() != 1 || scale->dtype() != DType::f32) {
    refuse("matmul: {} must be one element of f32, not {} of {}", name, scale->shape(),
           scale->dtype());
  }
}

}  // namespace

FusedProduct::FusedProduct(const blaslt::Matmul& command) : Matmul(command) {
  if (beta == 0) c.reset();
  if (!c) beta = 0;
}

FusedProduct::FusedProduct(const blaslt::InputGradient& command)
    : Matmul{.a = command.dy,
             .b = command.weight.transpose(),
             .d = command.dx,
             .activation = command.activation,
             .aux = command.aux,
             .beta = 0,
             .allow_tf32 = command.allow_tf32},
      pass(Pass::input_gradient),
      dbias(command.dbias) {}

FusedProduct::FusedProduct(const blaslt::WeightGradient& command)
    : Matmul{.a = command.x.transpose(),
             .b = command.dy,
             .d = command.dweight,
             .beta = command.beta,
             .allow_tf32 = command.allow_tf32},
      pass(Pass::weight_gradient),
      dbias(command.dbias) {
  if (beta != 0) c = d;
}

void Definition<blaslt::Matmul>::check(const Recorder& recorder, const blaslt::Matmul& command) {
  require_matrices(recorder, {"a", command.a}, {"b", command.b}, 3);
  check_product(recorder, command, "a", "b", "d");
  check_scale("scales.a", command.scales.a, {"a", command.a});
  check_scale("scales.b", command.scales.b, {"b", command.b});
  check_scale("scales.d", command.scales.d, {"d", command.d});
  check_scale("d_max", command.d_max, {"d", command.d});
}

void Definition<blaslt::InputGradient>::check(const Recorder& recorder,
                                              const blaslt::InputGradient& command) {
  require_matrices(recorder, {"dy", command.dy}, {"weight", command.weight}, 2);
  check_product(recorder, command, "dy", "weight^T", "dx");
  if (command.activation != Activation::identity && !command.aux) {
    refuse("{}: an activation needs the aux that its Matmul wrote", recorder.name());
  }
}

void Definition<blaslt::WeightGradient>::check(const Recorder& recorder,
                                               const blaslt::WeightGradient& command) {
  require_matrices(recorder, {"x", command.x}, {"dy", command.dy}, 2);
  check_product(recorder, command, "x^T", "dy", "dweight");
}

// With a beta of 0, c is no operand: nothing waits for it, and it may be stale.
void record(Program& program, const blaslt::Matmul& command) {
  record_defined<blaslt::Matmul>(program, FusedProduct(command));
}
void record(Program& program, const blaslt::InputGradient& command) {
  record_defined(program, command);
}
void record(Program& program, const blaslt::WeightGradient& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
