// Checks the operands of attention, and records it as a Composite.

#include "autodiff/functions/attention.hpp"

#include "autodiff/functions/composing.hpp"
#include "autodiff/ops/all.hpp"

namespace outlive {
namespace detail {
namespace {

using ops::AttentionOperand;

constexpr std::array<std::pair<AttentionOperand, std::optional<Value> AttentionOptions::*>, 6>
    optional_operands{{{AttentionOperand::mask, &AttentionOptions::mask},
                       {AttentionOperand::query_lengths, &AttentionOptions::query_lengths},
                       {AttentionOperand::key_lengths, &AttentionOptions::key_lengths},
                       {AttentionOperand::query_starts, &AttentionOptions::query_starts},
                       {AttentionOperand::key_starts, &AttentionOptions::key_starts},
                       {AttentionOperand::pages, &AttentionOptions::pages}}};

void require_shapes(const Value& q, const Value& k, const Value& v,
                    const AttentionOptions& options) {
  const bool paged = options.pages.has_value();
  if (paged && k.rank() != 4)
    refuse("attention: paged keys must be [pages, heads, tokens of a page, features], not {}",
           k.extents());
  if (options.query_starts && q.rank() != 3)
    refuse("attention: packed queries must be [heads, tokens, features], not {}", q.extents());
  if (q.rank() < 3 || (!paged && k.rank() != q.rank()) || v.rank() != k.rank() ||
      leading(k.extents(), 1) != leading(v.extents(), 1) ||
      (!paged && leading(q.extents(), 3) != leading(k.extents(), 3)) ||
      (paged && length_of(k, 0) == 0) || length_of(k, -1) != length_of(q, -1) ||
      length_of(k, -3) == 0 || length_of(k, -2) == 0 ||
      !divides(length_of(k, -3), length_of(q, -3))) {
    refuse("attention: q {}, k {} and v {} do not go together", q.extents(), k.extents(),
           v.extents());
  }
}

void require_options(const AttentionOptions& options) {
  if (options.window && *options.window < 1)
    refuse("attention: the window is {}, but must be at least 1", *options.window);
  if (options.key_starts.has_value() != (options.query_starts && !options.pages))
    refuse("attention: key_starts goes with query_starts, and never with pages");
  if (options.query_starts && options.mask)
    refuse("attention: packed sequences take no mask; use lengths, `causal` or a window");
  if (options.pages && !options.key_lengths) refuse("attention: pages need key_lengths");
}

// With all the axes of the scores.
Value checked_mask(const Value& mask, const Extents& scores) {
  if (mask.dtype() != DType::boolean && !is_float(mask.dtype())) {
    refuse(
        "attention: the mask is of {}, but must be boolean, where false hides a key, or of floats, "
        "which are added to the scores. For a tokenizer's ones and zeros of [batch, keys], pass "
        "reshape(not_equal(mask, 0), {{batch, 1, 1, keys}})",
        mask.dtype());
  }
  if (common_shape("attention", mask.extents(), scores) != scores)
    refuse("attention: the mask {} does not broadcast to the scores {}", mask.extents(), scores);
  Extents shape = mask.extents();
  while (shape.size() < scores.size()) shape = preceded(1, shape);
  return reshape(mask, shape);
}

void require_integers(std::string_view name, const Value& x, const Extents& shape) {
  if (!integer_dtypes.contains(x.dtype()) || x.extents() != shape)
    refuse("attention: {} must be integers of {}, not {}", name, shape, type_of(x).title());
}

Value checked_starts(std::string_view name, const Value& starts, const Extent& sequences,
                     const Extent& tokens) {
  require_integers(name, starts, {sequences + 1});
  const Value all = bounded("attention: a start of a sequence", starts, tokens);
  const Value begins = slice(all, 0, 0, sequences);
  const Value lengths = bounded("attention: the step from one start to the next",
                                slice(all, 0, 1, sequences + 1) - begins, tokens);
  return minimum(concatenate({bounded("attention: the first start", slice(all, 0, 0, 1), 0),
                              begins + lengths}),
                 number_beside(all, tokens));
}

// The axes along which there is a length for each sequence.
Extents sequences_of(const Value& q, const AttentionOptions& options) {
  if (!options.query_starts) return leading(q.extents(), 3);
  const Value& starts = *options.query_starts;
  if (starts.rank() != 1 || length_of(starts, 0).least() < 2 || length_of(q, -2) == 0) {
    refuse("attention: packed queries need at least one token and two starts, not {} and {}",
           q.extents(), starts.extents());
  }
  return {length_of(starts, 0) - 1};
}

// With a scale, a mask of full rank, and integers that are i64 and within their bounds.
AttentionOptions checked(const Value& q, const Value& k, AttentionOptions options) {
  const Extents sequences = sequences_of(q, options);
  const Extent& queries = length_of(q, -2);
  Extent keys = length_of(k, -2);
  if (const auto& pages = options.pages) {
    if (pages->rank() == 0 || length_of(*pages, -1) == 0)
      refuse("attention: each sequence needs a row of pages, but they are {}", pages->extents());
    require_integers("pages", *pages, followed(sequences, {length_of(*pages, -1)}));
    keys = keys * length_of(*pages, -1);
  }
  if (!options.scale) options.scale = 1 / math::sqrt(static_cast<double>(q.extent(-1)));
  if (!options.causal && !options.window) options.corner = Corner::top_left;
  if (auto& mask = options.mask)
    mask = checked_mask(*mask, followed(leading(q.extents(), 1), {keys}));
  if (auto& lengths = options.query_lengths) {
    require_integers("query_lengths", *lengths, sequences);
    lengths = bounded("attention: one of query_lengths", *lengths, queries);
  }
  if (auto& lengths = options.key_lengths) {
    require_integers("key_lengths", *lengths, sequences);
    lengths = bounded("attention: one of key_lengths", *lengths, keys);
  }
  if (auto& starts = options.query_starts)
    starts = checked_starts("query_starts", *starts, sequences[0], queries);
  if (auto& starts = options.key_starts)
    starts = checked_starts("key_starts", *starts, sequences[0], keys);
  if (auto& pages = options.pages; pages && options.key_lengths) {
    const Value first = arange(k, length_of(*pages, -1));
    const Value used = first * number_beside(first, length_of(k, -2)) <
                       reshape(*options.key_lengths, followed(sequences, {1}));
    pages = bounded("attention: a page", where(used, *pages, 0), length_of(k, 0) - 1);
  }
  return options;
}

// Whether kernels can be made for it. Their scores stay unscaled, which needs a moderate scale.
bool is_fusable(const Value& q, const Value& k, const Value& v, const AttentionOptions& options) {
  const auto is_small = [](const Extent& extent) { return extent.most() < 1 << 30; };
  const auto is_constant = [&](const Extent& extent) { return extent.fixed() && is_small(extent); };
  return options.scale >= 0x1p-40 && options.scale <= 0x1p40 && count_of(q.extents()) != 0 &&
         count_of(v.extents()) != 0 && is_small(count_of(leading(q.extents(), 1))) &&
         is_small(count_of(leading(k.extents(), 1))) &&
         (!options.pages || (is_constant(length_of(k, -2)) &&
                             is_small(length_of(k, -2) * length_of(*options.pages, -1)))) &&
         std::ranges::all_of(
             std::array{length_of(q, -3), length_of(k, -3), length_of(k, -1), length_of(v, -1)},
             is_constant);
}

// Under a mask `exact` adds the cotangent of q before that of k, wherever the first product reads q
// with no cast or reshape between. This gives q, as a node that a derivative reaches before k.
Value in_exacts_order(const Value& q, const Value& k) {
  if (q.dtype() != accumulator_of(q.dtype()) || length_of(q, -3) != length_of(k, -3)) return q;
  return with_derivative(q, {q, k}, [](const Pullback& pullback) {
    return pullback.which == 0 ? pullback.cotangent : Value();
  });
}

Value composite(Values operands, AttentionOptions options) {
  ops::Attention how{.scale = options.scale.value_or(1),
                     .causal = options.causal,
                     .from_end = options.corner == Corner::bottom_right,
                     .window = std::min<std::int64_t>(options.window.value_or(0), 1 << 30)};
  for (const auto& [operand, member] : optional_operands) {
    const std::optional<Value>& given = options.*member;
    if (!given) continue;
    how.others.push_back(operand);
    operands.push_back(*given);
  }
  const Open tape = tape_of(operands, "attention");
  const auto own = [&](const Value& x) {
    return is_float(x.dtype()) ? detail::apply(tape, ops::Identity(), {&x, 1}) : x;
  };
  for (Value& operand : std::span(operands).subspan(1)) operand = own(operand);
  operands[0] = own(options.mask ? in_exacts_order(operands[0], operands[1]) : operands[0]);
  if (options.mask) options.mask = operands[3];
  Value result = (how.is_dense() ? dense_attention : attention_in_sequences)(
      operands[0], operands[1], operands[2], options);
  if (!is_fusable(operands[0], operands[1], operands[2], options)) return result;
  return detail::apply(tape, ops::Composite{ops::Composite::Function::attention, std::move(how)},
                       chained(Values{result}, operands));
}

}  // namespace

Value ops::Attention::recorded(std::span<const Value> operands) const {
  AttentionOptions options{.causal = causal,
                           .scale = scale,
                           .corner = from_end ? Corner::bottom_right : Corner::top_left};
  if (window != 0) options.window = window;
  for (const auto& [operand, member] : optional_operands) {
    if (has(operand)) options.*member = operands[input(operand) - 1];
  }
  return composite(part_of(operands, 0, 3), options);
}

}  // namespace detail

Value attention(const Value& q, const Value& k, const Value& v, const AttentionOptions& options) {
  detail::require_one_dtype("attention", q, k);
  detail::require_one_dtype("attention", q, v);
  detail::require_options(options);
  detail::require_shapes(q, k, v, options);
  return detail::composite({q, k, v}, detail::checked(q, k, options));
}

}  // namespace outlive
