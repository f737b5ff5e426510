#include "codegen/lower/fused_attention.hpp"

#include "codegen/kernels/attention/tilings.cuh"
#include "math/attention.hpp"

namespace outlive::detail::codegen {
namespace {

using Array = AttentionArray;
using Operand = ops::AttentionOperand;
using Pass = AttentionLaunch::Pass;

bool has_sums(Array array) {
  return array == Array::statistics || array == Array::delta || array == Array::span_sums;
}

// Whether a kernel can take 16 bytes at a time from each row.
bool is_aligned(const Window& window, DType dtype) {
  const auto fits = [&](const Extent& elements) {
    return known_to_host(elements) && multiple_of(elements) * element_size(dtype) % 16 == 0;
  };
  return fits(window.offset) && fits(window.shape[3]) &&
         std::ranges::all_of(std::span(window.strides).first(3), [&](const Extent& stride) {
           return stride.least() > 0 && fits(stride);
         });
}

}  // namespace

FusedAttention::FusedAttention(Lowering& lowering, const ops::Attention& how, const Site& site,
                               Choice choose)
    : lowering_(lowering), ir_(lowering.ir), site_(site), choose_(std::move(choose)) {
  const Extents q = shape_of(Array::q);
  const Extents v = shape_of(Array::v);
  const bool paged = how.has(Operand::pages);
  const auto last_of = [&](Operand operand) {
    return std::span(site.shape(how.input(operand))).back();
  };
  shared_ = {
      {.how = how,
       .dtype = site.dtype(),
       .heads = q[1].value(),
       .group = q[1].value() / v[1].value(),
       .features = q[3].value(),
       .value_features = v[3].value(),
       .page_size = paged ? v[2].value() : 0,
       .sequences = how.has(Operand::query_starts) ? last_of(Operand::query_starts) - 1 : q[0],
       .query_tokens = q[2],
       .key_tokens = paged ? v[2] * last_of(Operand::pages) : v[2]}};
  take(shared_, Array::q, site.in(1));
  take(shared_, Array::k, site.in(2));
  take(shared_, Array::v, site.in(3));
  for (const auto& [operand, array] : {std::pair(Operand::query_lengths, Array::query_lengths),
                                       std::pair(Operand::key_lengths, Array::key_lengths),
                                       std::pair(Operand::query_starts, Array::query_starts),
                                       std::pair(Operand::key_starts, Array::key_starts),
                                       std::pair(Operand::pages, Array::pages)}) {
    if (how.has(operand)) take(shared_, array, site.in(how.input(operand)));
  }
  if (how.has(Operand::mask)) take_mask(how.input(Operand::mask));
  if (choose_(shared_) == AttentionLaunch::Kernel::mma) split_long_contexts();
}

// A few queries would leave most of the card idle, and the longest context would hold up the rest.
void FusedAttention::split_long_contexts() {
  constexpr std::int64_t most_sums = 1 << 26;
  const Target& target = lowering_.target;
  const std::int64_t blocks = ceiling(shared_.key_tokens.most(), math::attention_block);
  const std::int64_t tiles = shared_.sequences.most() * (shared_.heads / shared_.group) *
                             ceiling(shared_.usual_queries() * shared_.group, 64);
  const std::int64_t room = 3L * target.device.multiprocessors / tiles;
  if (room == 0 && shared_.usual_queries() > AttentionLaunch::few_queries) return;
  // A second launch takes as long as two blocks of keys.
  shared_.split = target.exact() || blocks <= 2
                      ? 1
                      : std::clamp<std::int64_t>(room, 1, std::min<std::int64_t>(blocks, 16));
  if (shared_.spans() == 1 || count_of(shape_of(Array::span_sums)).most() > most_sums)
    shared_.split = 0;
}

Extents FusedAttention::shape_of(Array array) const {
  const auto of_input = [&](std::size_t input) {
    const Extents& shape = site_.shape(input);
    const std::size_t heads = shape.size() - 3;
    return Extents{count_of(shape, 0, heads), shape[heads], shape[heads + 1], shape[heads + 2]};
  };
  switch (array) {
    case Array::q:
    case Array::q_gradient: return of_input(1);
    case Array::k:
    case Array::k_gradient: return of_input(2);
    case Array::v:
    case Array::v_gradient: return of_input(3);
    case Array::statistics: return with_extent(of_input(1), 3, 2);
    case Array::delta: return with_extent(of_input(1), 3, 1);
    case Array::span_sums:
      return with_extent(of_input(1), 3, shared_.spans() * (shared_.value_features + 2));
    default: return with_extent(of_input(1), 3, of_input(3)[3]);
  }
}

Extents FusedAttention::shape_in(const Draft& draft, Array array) const {
  const bool of_keys = array == Array::k || array == Array::v || array == Array::k_gradient ||
                       array == Array::v_gradient;
  return of_keys ? with_extent(shape_of(array), 1, draft.heads / draft.group) : shape_of(array);
}

// In place if the features are neighbours, and a copy would be no better aligned.
void FusedAttention::take(Draft& draft, Array array, Id x) const {
  Window window = all_of({ir_[x].size});
  if (array < Array::q) {
    x = ir_.copy(ir_.convert(x, DType::i32));
  } else {
    const DType dtype = ir_[x].dtype;
    window = all_of(shape_in(draft, array));
    const std::optional<Window> own = ir_.window(x, window.shape);
    const bool stays = own && own->strides[3] == 1 && !ir_[ir_.base(x)].is<kind::Literal>() &&
                       (is_aligned(*own, dtype) || !is_aligned(window, dtype));
    if (stays) window = *own;
    x = stays ? ir_.base(x) : ir_.copy(x);
    draft.aligned = draft.aligned && (has_sums(array) || is_aligned(window, dtype));
  }
  const std::size_t which =
      draft.inputs.contains(array) ? draft.inputs[array].which : draft.ids.size();
  draft.inputs[array] = {which, window};
  draft.ids.resize(std::max(draft.ids.size(), which + 1));
  draft.ids[which] = x;
}

void FusedAttention::take_mask(std::size_t input) {
  const Extents& shape = site_.shape(input);
  const std::size_t last = shape.size() - 1;
  Id mask = site_.in(input);
  if (ir_[mask].dtype != DType::boolean) mask = ir_.convert(mask, accumulator_of(shared_.dtype));
  const auto spread_to = [&](const Extents& whole) {
    return ir_.view(mask, ops::Broadcast{whole}.window(shape));
  };
  const Extents scores = with_extent(site_.shape(1), last, shared_.key_tokens);
  shared_.key_mask = shape[last - 1] == 1;
  if (shared_.key_mask && shared_.key_tokens.most() > math::attention_block) {
    const Extents keys = with_extent(with_extent(scores, last - 1, 1), last - 2, shape[last - 2]);
    take(shared_, Array::mask_range,
         mask_range(spread_to(keys), {shared_.sequences, shape[last - 2], shared_.key_tokens}));
  }
  shared_.mask = shared_.ids.size();
  shared_.ids.push_back(spread_to(scores));
}

// Of a mask of [sequences, heads, keys]. With it a mask for padding costs no more than lengths do.
Id FusedAttention::mask_range(Id mask, const Extents& shape) const {
  const Extent size = count_of(shape);
  const DType dtype = ir_[mask].dtype;
  const auto is = [&](double number) {
    return ir_.map(Primitive::equal, {mask, ir_.literal(dtype, number, size)}, DType::boolean);
  };
  const Id clear = is(dtype == DType::boolean ? 1 : 0);
  const Id hidden = is(dtype == DType::boolean ? 0 : -math::infinity<double>());
  const auto extreme = [&](Primitive combine, Id skipped, const Extent& otherwise, int past) {
    const Id places = ir_.map(Primitive::where, {skipped, ir_.number(size, otherwise),
                                                 ir_.index(size, element(size) % shape[2] + past)});
    return reduce(lowering_, combine, places, shape, {{1, 2}});
  };
  const std::array ends{extreme(Primitive::minimum, clear, shape[2], 0),
                        extreme(Primitive::maximum, hidden, 0, 1)};
  return concatenated(ir_, ends, {2 * shape[0]}, 0);
}

FusedAttention::Arrays FusedAttention::launch(Draft draft, Pass pass,
                                              std::initializer_list<Array> results) const {
  draft.pass = pass;
  for (const Array array : results) {
    // The heads of a token lie together, which is how the next product reads them.
    const Extents shape = shape_in(draft, array);
    const Window window =
        has_sums(array) ? all_of(shape)
                        : permuted(permuted(shape, calls::swap_heads()).shape, calls::swap_heads());
    draft.results.insert({array, {draft.results.size(), window}});
  }
  const std::optional<AttentionLaunch::Kernel> kernel = choose_(draft);
  if (!kernel) return {};
  draft.kernel = *kernel;
  Node node{kind::Attention{std::make_shared<const AttentionLaunch>(draft)}, DType::u8, 0,
            draft.ids};
  for (const auto& [array, place] : draft.inputs) node.held.push_back(draft.ids[place.which]);
  const Id id = ir_.add(std::move(node));
  Arrays made;
  for (const Array array : results) {
    made[array] = ir_.add({kind::Result{static_cast<std::int64_t>(draft.results[array].which)},
                           has_sums(array) ? accumulator_of(draft.dtype) : draft.dtype,
                           count_of(shape_in(draft, array)),
                           {id}});
  }
  for (auto& [array, result] : made) result = ir_.view(result, draft.results[array].window);
  return made;
}

FusedAttention::Arrays FusedAttention::forward() const {
  if (shared_.split == 0) return launch(shared_, Pass::forward, {Array::result, Array::statistics});
  Draft draft = shared_;
  take(draft, Array::span_sums,
       launch(shared_, Pass::forward, {Array::span_sums}).at(Array::span_sums));
  return launch(draft, Pass::merge_spans, {Array::result, Array::statistics});
}

std::optional<Id> FusedAttention::result() const {
  const Arrays made = forward();
  return made.empty() ? std::nullopt : std::optional(made.at(Array::result));
}

// A block sums a tile of keys over all heads of their group. Where such tiles are too few for the
// card, each of several copies of the keys serves a part of the group. Causal tiles differ in
// length, so it takes more of them to keep all multiprocessors busy.
std::int64_t FusedAttention::key_copies(Draft draft) const {
  const Target& target = lowering_.target;
  draft.pass = Pass::key_gradients;
  if (target.exact() || choose_(draft) != AttentionLaunch::Kernel::wgmma) return 1;
  const std::int64_t tiles = draft.key_tiles(generated::attention::GradientTiling::rows).most() *
                             draft.heads / draft.group;
  const std::int64_t enough = (draft.how.causal ? 7L : 3L) * target.device.multiprocessors / 4;
  constexpr std::int64_t short_walk = 1024;  // It takes no longer than the two further launches.
  std::int64_t copies = 1;
  for (std::int64_t more = 2; more <= draft.group; ++more) {
    if (tiles * copies >= enough || draft.usual_queries() * draft.group / copies <= short_walk)
      break;
    if (draft.group % more == 0) copies = more;
  }
  return copies;
}

FusedAttention::Arrays FusedAttention::key_gradients(Draft draft) const {
  const std::initializer_list<Array> results{Array::k_gradient, Array::v_gradient};
  const std::int64_t copies = key_copies(draft);
  if (copies == 1) return launch(draft, Pass::key_gradients, results);
  const auto by_copies = [&](Array array, std::int64_t count) {
    const Extents shape = shape_of(array);
    return Extents{shape[0], shape[1], count, shape[2], shape[3]};
  };
  draft.group /= copies;
  for (const auto& [array, x] :
       {std::pair(Array::k, site_.in(2)), std::pair(Array::v, site_.in(3))}) {
    take(draft, array,
         ir_.view(x, ops::Broadcast{by_copies(array, copies)}.window(by_copies(array, 1))));
  }
  Arrays made = launch(draft, Pass::key_gradients, results);
  for (auto& [array, parts] : made) {
    parts = ir_.convert(
        reduce(lowering_, Primitive::add, ir_.widen(parts), by_copies(array, copies), {{2}}),
        draft.dtype);
  }
  return made;
}

std::optional<Id> FusedAttention::gradient(std::size_t operand) const {
  const Arrays first = forward();
  if (first.empty()) return std::nullopt;
  const Id cotangent = site_.in(shared_.how.input(Operand::cotangent));
  const Id products =
      ir_.map(Primitive::multiply, {ir_.widen(first.at(Array::result)), ir_.widen(cotangent)});
  Draft draft = shared_;
  draft.split = 0;
  take(draft, Array::statistics, first.at(Array::statistics));
  take(draft, Array::cotangent, cotangent);
  take(draft, Array::delta,
       reduce(lowering_, Primitive::add, products, shape_of(Array::result), {{3}}));
  const Arrays made = operand == 0 ? launch(draft, Pass::query_gradient, {Array::q_gradient})
                                   : key_gradients(draft);
  constexpr std::array gradients{Array::q_gradient, Array::k_gradient, Array::v_gradient};
  return made.empty() ? std::nullopt : std::optional(made.at(gradients[operand]));
}

}  // namespace outlive::detail::codegen
