// Which work goes to a library, and as which command.

#include "codegen/lower/lowering.hpp"
#include "core/opcode.hpp"

namespace outlive::detail::codegen {
namespace {

using calls::swap_heads;

// Libraries count elements in 32 bits, and on the host.
bool is_countable(const Extents& shape) {
  return count_of(shape) != 0 && count_of(shape).most() <= INT32_MAX &&
         known_to_host(count_of(shape));
}

class Caller {
 public:
  Caller(Lowering& lowering, Opcode opcode, const std::string& what, std::string reason)
      : ir_(lowering.ir), reason_(std::move(reason)) {
    const std::string_view provider = row(opcode).on(lowering.target.device.backend).provider;
    title_ = text("{} {}, by {}", row(opcode).name, what, provider.substr(0, provider.find(',')));
  }

  // In place if it lies in memory with a stride of 1 along one of its last `packed` axes.
  void operand(Id x, const Extents& shape, std::size_t packed) {
    std::optional<Window> window = ir_.window(x, shape);
    const auto is_forward = [](const Extent& stride) {
      return stride.least() > 0 && known_to_host(stride);
    };
    const auto suits = [&] {
      const auto last = std::span(window->strides).last(packed);
      return std::ranges::count(last, Extent(1)) > 0 &&
             std::ranges::all_of(window->strides, is_forward) && known_to_host(window->offset) &&
             !ir_[ir_.base(x)].is<kind::Literal>();
    };
    if (window && suits()) {
      inputs_.push_back(ir_.base(x));
    } else {
      inputs_.push_back(ir_.copy(x));
      window = all_of(shape);
    }
    operands_.push_back(*window);
  }

  std::vector<Id> finish(calls::Command command, const std::vector<ValueType>& results,
                         std::size_t required) {
    return add_call(ir_, {std::move(command), title_, reason_, operands_, results, required},
                    inputs_);
  }

 private:
  Ir& ir_;
  std::string title_;
  std::string reason_;
  std::vector<Id> inputs_;
  std::vector<Window> operands_;
};

// As [batch, heads, tokens, features].
Extents in_heads(const Extents& shape) {
  const std::size_t heads = shape.size() - 3;
  return {count_of(shape, 0, heads), shape[heads], shape[heads + 1], shape[heads + 2]};
}

ValueType by_tokens(DType dtype, const Extents& shape) {
  return {dtype, permuted(shape, swap_heads()).shape};
}

Id by_heads(Ir& ir, Id x, const Extents& shape) {
  return ir.view(x, permuted(permuted(shape, swap_heads()).shape, swap_heads()));
}

Extents result_of(const Attending& attending) {
  return with_extent(in_heads(attending.shapes[0]), 3, in_heads(attending.shapes[2])[3]);
}

Caller attention_caller(Lowering& lowering, Opcode opcode, const Attending& attending) {
  Caller caller(
      lowering, opcode,
      text("of {}, {} and {}{}, scale {}", attending.shapes[0], attending.shapes[1],
           attending.shapes[2], attending.how.causal ? ", causal" : "", attending.how.scale),
      "its fused kernel never stores the scores");
  for (std::size_t i = 0; i < 3; ++i)
    caller.operand(attending.operands[i], in_heads(attending.shapes[i]), 1);
  return caller;
}

bool library_convolves(const Target& target, const ops::Convolution& op, DType dtype) {
  return std::ranges::all_of(op.shapes, is_countable) &&
         why_generated(target, Library::dnn, dtype, op.multiply_adds()).empty();
}

Id call_convolution(Lowering& lowering, const ops::Convolution& op, Id first, Id second,
                    bool channels_last) {
  const DType dtype = lowering.ir[first].dtype;
  constexpr std::array opcodes{Opcode::convolution_input_gradient,
                               Opcode::convolution_weight_gradient, Opcode::convolution};
  Caller caller(lowering, opcodes[op.computed],
                text("{}{} by {}, {}{}", dtype, op.shapes[0], op.shapes[1], op.attributes(),
                     channels_last ? ", channels last" : ""),
                "it is large");
  const std::size_t packed = channels_last ? 3 : 1;
  caller.operand(first, op.shapes[op.computed == ops::Convolution::image ? 1 : 0], packed);
  caller.operand(second, op.shapes[op.computed == ops::Convolution::result ? 1 : 2], packed);
  using Computed = calls::Convolution::Computed;
  constexpr std::array computed{Computed::image, Computed::weight, Computed::result};
  const calls::Convolution command{.computed = computed[op.computed],
                                   .padding = op.windows.padding,
                                   .stride = op.windows.stride,
                                   .dilation = op.windows.dilation,
                                   .groups = op.groups,
                                   .allow_tf32 = lowering.target.options.allow_tf32,
                                   .channels_last = channels_last};
  const Extents& shape = op.shapes[op.computed];
  return caller.finish(
      command, {{dtype, channels_last ? permuted(shape, {0, 2, 3, 1}).shape : shape}}, 1)[0];
}

}  // namespace

std::string why_generated(const Target& target, Library library, DType dtype, double steps) {
  if (target.exact()) return "no library has the order of `exact`";
  // Up to here our kernel is as fast as one without tensor cores, and takes its neighbours in.
  const bool tensor_cores = target.on_gpu() && (dtype != DType::f32 || target.options.allow_tf32);
  if (steps <= (tensor_cores ? 0x1p23 : 0x1p28)) return "it is small, and so gains by fusing";
  return target.obstacle(library);
}

std::vector<Id> library_product(Lowering& lowering, const Product& product,
                                const Epilogue& epilogue) {
  const auto [a, b, batch, m, k, n] = product;
  const DType dtype = lowering.ir[a].dtype;
  const auto shape = [count = batch](const Extent& rows, const Extent& columns) {
    return count == 1 ? Extents{rows, columns} : Extents{count, rows, columns};
  };
  // A few rows take as long as a whole tile of ours, and a library has kernels for them.
  const auto rows = static_cast<double>(std::min(m.most(), n.most()));
  const double weight =
      lowering.target.on_gpu() ? (rows < 16 ? 1024 / rows : 1) : (rows == 1 ? 128 : 1);
  const double steps = product.steps() * weight;
  if (std::max({batch.most(), m.most(), k.most(), n.most()}) > INT32_MAX ||
      !known_to_host(batch * m * k * n) ||
      !why_generated(lowering.target, Library::blaslt, dtype, steps).empty()) {
    return {};
  }
  Caller caller(lowering, Opcode::matmul,
                text("{}{} by {}{}{}", dtype, shape(m, k), shape(k, n),
                     epilogue.bias ? " + bias" : "", epilogue.gelu ? ", gelu_tanh" : ""),
                "it is large");
  caller.operand(a, shape(m, k), 2);
  caller.operand(b, shape(k, n), 2);
  if (epilogue.bias) caller.operand(*epilogue.bias, {n}, 1);
  return caller.finish(calls::Matmul{epilogue.gelu, lowering.target.options.allow_tf32},
                       std::vector<ValueType>(epilogue.gelu ? 2 : 1, {dtype, shape(m, n)}), 1);
}

std::optional<Id> library_convolution(Lowering& lowering, const ops::Convolution& op, Id first,
                                      Id second) {
  if (!library_convolves(lowering.target, op, lowering.ir[first].dtype)) return std::nullopt;
  return call_convolution(lowering, op, first, second, /*channels_last=*/false);
}

bool prefers_channels_last(const Target& target, const ops::Convolution& op, DType dtype) {
  return target.on_gpu() && element_size(dtype) == 2 && op.computed == ops::Convolution::result &&
         op.windows.window.size() == 2 && library_convolves(target, op, dtype);
}

Id channels_last_convolution(Lowering& lowering, const ops::Convolution& op, Id image, Id weight) {
  return call_convolution(lowering, op, image, weight, /*channels_last=*/true);
}

std::vector<Id> library_attention(Lowering& lowering, const Attending& attending) {
  const Target& target = lowering.target;
  const DType dtype = lowering.ir[attending.operands[0]].dtype;
  // Where cuDNN's fused kernels serve; <outlive/dnn.hpp> has the rule.
  const auto suits = [](const Extents& given) {
    const Extents shape = in_heads(given);
    return is_countable(shape) && shape[0].most() <= 65535 && shape[1].most() <= 65535 &&
           shape[2].most() >= 2 && multiple_of(shape[3]) % 8 == 0 && shape[3].most() <= 128;
  };
  const Extents result = result_of(attending);
  if (!attending.how.is_dense() || !attending.how.others.empty() || target.exact() ||
      target.device.compute_capability.major < 8 || element_size(dtype) != 2 ||
      !std::ranges::all_of(attending.shapes, suits) || !suits(result) ||
      !target.obstacle(Library::dnn).empty()) {
    return {};
  }
  std::vector<Id> results =
      attention_caller(lowering, Opcode::attention, attending)
          .finish(calls::Attention{attending.how.scale, attending.how.causal},
                  {by_tokens(dtype, result), {DType::f32, {result[0], result[1], result[2]}}}, 1);
  results[0] = by_heads(lowering.ir, results[0], result);
  return results;
}

std::vector<Id> library_attention_backward(Lowering& lowering, const Attending& attending,
                                           std::span<const Id> forward, Id cotangent) {
  const Extents result = result_of(attending);
  Caller caller = attention_caller(lowering, Opcode::attention_backward, attending);
  caller.operand(forward[0], result, 1);
  caller.operand(forward[1], {result[0], result[1], result[2]}, 1);
  caller.operand(cotangent, result, 1);
  std::vector<ValueType> types;
  types.reserve(3);
  for (const Extents& shape : attending.shapes)
    types.push_back(by_tokens(lowering.ir[cotangent].dtype, in_heads(shape)));
  const calls::AttentionBackward command{
      .forward = {attending.how.scale, attending.how.causal},
      .allow_atomics = lowering.target.options.numerics == Numerics::fast};
  std::vector<Id> gradients = caller.finish(command, types, 3);
  for (std::size_t i = 0; i < 3; ++i)
    gradients[i] = by_heads(lowering.ir, gradients[i], in_heads(attending.shapes[i]));
  return gradients;
}

}  // namespace outlive::detail::codegen
