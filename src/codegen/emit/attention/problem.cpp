#include "codegen/emit/attention/problem.hpp"

#include "math/attention.hpp"

namespace outlive::detail::codegen {
namespace {

const AttentionLaunch& launch_in(const Body& body) {
  return *body.ir[body.group.roots[0]].as<kind::Attention>().launch;
}

// In the order of AttentionArray.
constexpr std::array array_names{"query_lengths",
                                 "key_lengths",
                                 "query_starts",
                                 "key_starts",
                                 "pages",
                                 "mask_range",
                                 "q",
                                 "k",
                                 "v",
                                 "result",
                                 "statistics",
                                 "cotangent",
                                 "delta",
                                 "q_gradient",
                                 "k_gradient",
                                 "v_gradient",
                                 "span_sums"};

}  // namespace

AttentionBody::AttentionBody(Body& body)
    : AttentionLaunch(launch_in(body)), body_(body), id_(body.group.roots[0]) {
  write_mask();
  body.line(
      text("constexpr attention::Form form{{.heads = {}, .group = {}, .features = {}, "
           ".value_features = {}, "
           ".causal = {}, .from_end = {}, .window = {}, .page_size = {}, .packed = {}, .masked = "
           "{}, .key_mask = {}}};",
           heads, group, features, value_features, how.causal, how.from_end, how.window, page_size,
           packed(), mask.has_value(), key_mask));
  body.open(text("const attention::Problem<{}, form, decltype(mask)> problem", type_name(dtype)));
  body.line(
      text(".mask = mask, .sequences = int({}), .query_tokens = int({}), .key_tokens = int({}),",
           body.code(sequences), body.code(query_tokens), body.code(key_tokens)));
  body.line(text(".scale = {}, .slope = {},",
                 literal_of(Tensor(how.scale).cast(accumulator_of(dtype))),
                 literal_of(Tensor(math::attention_slope(how.scale)))));
  for (std::size_t i = 0; i < array_names.size(); ++i) {
    if (const std::string value = field(static_cast<AttentionArray>(i)); !value.empty())
      body.line(text(".{} = {},", array_names[i], value));
  }
  body.close(";");
}

std::optional<Id> AttentionBody::node_of(AttentionArray array) const {
  if (inputs.contains(array)) return body_.ir[id_].inputs[inputs.at(array).which];
  if (!results.contains(array)) return std::nullopt;
  const Id result = id_ + 1 + static_cast<Id>(results.at(array).which);
  return body_.fused.homes.contains(result) ? std::optional(result) : std::nullopt;
}

const Window& AttentionBody::window_of(AttentionArray array) const {
  return (inputs.contains(array) ? inputs : results).at(array).window;
}

std::string AttentionBody::tensor_map(AttentionArray array, std::int64_t tokens,
                                      std::int64_t columns) const {
  return body_.tensor_map(body_.ir[id_].inputs[inputs.at(array).which], /*written=*/false,
                          {window_of(array), {1, 1, tokens, columns}});
}

void AttentionBody::write_mask() const {
  const DType sum = accumulator_of(dtype);
  body_.open(text(
      "const auto mask = [&](const I sequence, const I head, const I query, const I key) -> {}",
      type_name(sum)));
  if (!mask) {
    body_.line("return 0;");
  } else {
    const Id id = body_.ir[id_].inputs[*mask];
    const std::string value = body_.value(
        id, ravel({Expr::variable("sequence", sequences), Expr::variable("head", heads),
                   Expr::variable("query", query_tokens), Expr::variable("key", key_tokens)},
                  {sequences, heads, query_tokens, key_tokens}));
    body_.line(body_.ir[id].dtype == DType::boolean
                   ? text("return {} ? 0 : -math::infinity<{}>();", value, type_name(sum))
                   : text("return math::unscaled_bias({}, {});", value,
                          literal_of(Tensor(1 / how.scale).cast(sum))));
  }
  body_.close(";");
}

std::string AttentionBody::field(AttentionArray array) const {
  const std::optional<Id> id = node_of(array);
  if (!id) return "";
  const auto& [shape, strides, offset] = window_of(array);
  std::string first = body_.pointer(*id, results.contains(array));
  // A later pass only reads these, through the field that the forward pass writes through.
  if ((array == AttentionArray::statistics || array == AttentionArray::span_sums) &&
      inputs.contains(array))
    first = text("const_cast<{}*>({})", type_name(accumulator_of(dtype)), first);
  if (offset != 0) first += text(" + ({})", body_.code(offset));
  if (array < AttentionArray::q) return first;
  return text("{{{}, {}, {}, {}}}", first, body_.code(strides[0]), body_.code(strides[1]),
              body_.code(strides[2]));
}

Part attention_pass(Body body) {
  const AttentionLaunch& launch = launch_in(body);
  if (launch.pass == AttentionLaunch::Pass::merge_spans)
    return merged_attention_spans(std::move(body));
  switch (launch.kernel) {
    case AttentionLaunch::Kernel::tiled: return tiled_attention(std::move(body));
    case AttentionLaunch::Kernel::single_query: return single_query_attention(std::move(body));
    case AttentionLaunch::Kernel::mma: return mma_forward_attention(std::move(body));
    case AttentionLaunch::Kernel::wgmma:
      return launch.pass == AttentionLaunch::Pass::forward
                 ? hopper_forward_attention(std::move(body))
                 : hopper_attention_gradients(std::move(body));
    case AttentionLaunch::Kernel::plain: break;
    case AttentionLaunch::Kernel::cpu: return cpu_attention(std::move(body));
    case AttentionLaunch::Kernel::cpu_exact: return exact_cpu_attention(std::move(body));
  }
  return plain_attention(std::move(body));
}

}  // namespace outlive::detail::codegen
