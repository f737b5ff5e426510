#include "codegen/lower/channels_last.hpp"

namespace outlive::detail::codegen {
namespace {

// A generated kernel reorders an image of so many channels as well as a tiled transposition would.
constexpr std::int64_t max_interleaved_channels = 4;

Shape to_channels_last() { return {0, 2, 3, 1}; }

// An image of `shape` that lies with its channels last, in the order of that shape.
Id channels_first(Ir& ir, Id image, const Extents& shape) {
  return ir.view(image, permuted(permuted(shape, to_channels_last()).shape, {0, 3, 1, 2}));
}

bool permutes(const detail::Node& node, const Shape& order) {
  const auto* op = std::get_if<ops::Permute>(&node.op->kind);
  return op != nullptr && op->order == order;
}

bool sums_pixels(const ops::Sum& op) {
  return op.reduced.axes.size() == 2 && op.reduced.has(2) && op.reduced.has(3);
}

// Whether each window is a run of pixels in each row, and shares none with another.
bool has_separate_windows(const ops::Convolution& op) {
  const ops::Windows& windows = op.windows;
  const auto holds = [&](std::size_t axis) {
    return windows.padding[axis] == 0 && windows.dilation[axis] == 1 &&
           windows.window[axis] <= windows.stride[axis];
  };
  return op.groups == 1 && holds(0) && holds(1);
}

}  // namespace

ChannelsLast::ChannelsLast(const Schedule& schedule, Lowering& lowering)
    : lowering_(lowering),
      ir_(lowering.ir),
      may_keep_(schedule.recording.nodes.size(), true),
      only_transposed_(may_keep_) {
  const auto& tape = schedule.recording.nodes;
  const auto is_result = [&](NodeIndex index) {
    may_keep_[index] = false;
    only_transposed_[index] = false;
  };
  std::ranges::for_each(schedule.outputs, is_result);
  for (const auto& [target, value] : schedule.updates) is_result(value);
  for (std::size_t left = schedule.nodes.size(); left-- > 0;) {
    const NodeIndex user = schedule.nodes[left];
    for (std::size_t which = 0; const NodeIndex input : tape[user].inputs) {
      if (tape[input].type.shape.size() != 4 || !reads_it_so(tape, user, which))
        may_keep_[input] = false;
      if (!permutes(tape[user], {0, 2, 1})) only_transposed_[input] = false;
      ++which;
    }
  }
}

// Whether the node does well with that input's channels last. Its own users have been judged.
bool ChannelsLast::reads_it_so(const std::deque<detail::Node>& tape, NodeIndex user,
                               std::size_t which) const {
  const detail::Node& node = tape[user];
  const Extents& image = tape[node.inputs[which]].type.shape;
  return std::visit(
      [&]<class Op>(const Op& op) -> bool {
        if constexpr (OneOf<Op, ops::Elementwise, ops::Convert, ops::Pool, ops::Custom>) {
          return may_keep_[user];
        } else if constexpr (OneOf<Op, ops::Convolution>) {
          return which == 0 && may_keep_[user] &&
                 prefers_channels_last(lowering_.target, op, node.type.dtype);
        } else if constexpr (OneOf<Op, ops::Sum>) {
          return sums_pixels(op);
        } else if constexpr (OneOf<Op, ops::Reshape>) {  // As where patches become tokens.
          return only_transposed_[user] &&
                 node.type.shape == Extents{image[0], image[1], image[2] * image[3]};
        } else {
          return permutes(node, to_channels_last());
        }
      },
      node.op->kind);
}

std::optional<Id> ChannelsLast::kept_input(const Site& site, std::size_t which) const {
  const auto found = kept_.find(site.node().inputs[which]);
  return found == kept_.end() ? std::nullopt : std::optional(found->second);
}

Id ChannelsLast::reordered(const Site& site, std::size_t which) const {
  if (const auto kept = kept_input(site, which)) return *kept;
  return ir_.view(site.in(which), permuted(site.shape(which), to_channels_last()));
}

// The input in its own shape, as a view of an array whose channels are last.
Id ChannelsLast::reordered_in_memory(const Site& site, std::size_t which) const {
  return channels_first(ir_, with_channels(site, which, site.shape(which)[1]), site.shape(which));
}

Id ChannelsLast::keep(const Site& site, Id image) {
  kept_[site.index] = image;
  return channels_first(ir_, image, site.node().type.shape);
}

Id ChannelsLast::elementwise(const Site& site, const Compute& compute) {
  const bool keeps = std::ranges::any_of(site.node().inputs,
                                         [&](NodeIndex input) { return kept_.contains(input); });
  std::vector<Id> inputs(site.input_count());
  for (std::size_t i = 0; i < inputs.size(); ++i)
    inputs[i] = keeps ? reordered(site, i) : site.in(i);
  const Id result = compute(std::move(inputs));
  return keeps ? keep(site, result) : result;
}

Id ChannelsLast::first_input(const Site& site) {
  if (const auto kept = kept_input(site, 0)) kept_[site.index] = *kept;
  return site.in(0);
}

std::optional<Id> ChannelsLast::convolution(const Site& site, const ops::Convolution& op) {
  if (!may_keep_[site.index] || !prefers_channels_last(lowering_.target, op, site.dtype()))
    return std::nullopt;
  // A row of the product is a window. Its terms must lie in runs: a pixel's channels in an image
  // that is kept, and the rows of a patch in one that is not.
  const bool is_kept = kept_input(site, 0).has_value();
  const Shape& window = op.windows.window;
  const bool lies_in_rows =
      has_separate_windows(op) && (is_kept ? count_of(window) == 1 : window[1] > 1);
  const bool unfolds = gains_by_unfolding(site, op);
  const bool skips_pixels = is_kept && count_of(op.windows.stride) > 1;
  if (lies_in_rows && !(unfolds && skips_pixels)) return keep(site, as_product(site, op));
  if (unfolds) return keep(site, as_unfolded_product(site, op));

  // The command itself transposes an image that it is given with its channels first.
  const bool reorders = is_kept || site.shape(0)[1].most() <= max_interleaved_channels;
  const Id image = reorders ? reordered_in_memory(site, 0) : site.in(0);
  return keep(site, channels_last_convolution(lowering_, op, image, reordered_in_memory(site, 1)));
}

// cuDNN is faster for a large convolution, unless the image has very few channels.
bool ChannelsLast::gains_by_unfolding(const Site& site, const ops::Convolution& op) const {
  return op.groups == 1 && lowering_.target.has_tensor_cores(site.dtype()) &&
         (site.shape(0)[1].most() <= max_interleaved_channels ||
          (kept_input(site, 0) && op.multiply_adds() <= 0x1p30));
}

// The input with its channels last, and with zeros after them up to so many.
Id ChannelsLast::with_channels(const Site& site, std::size_t which, const Extent& channels) const {
  const Extents own = permuted(site.shape(which), to_channels_last()).shape;
  const Id x = reordered(site, which);
  if (own[3] == channels) return ir_[x].is<kind::View>() ? ir_.copy(x) : x;
  const Extents shape = with_extent(own, 3, channels);
  return ir_.copy(
      placed(ir_, x, {3, 0, own[3]}, shape, ir_.literal(ir_[x].dtype, 0, count_of(shape))));
}

// The kernel unfolds the image as it copies it, which takes runs of 4 channels at least.
Id ChannelsLast::as_unfolded_product(const Site& site, const ops::Convolution& op) {
  const Extent channels = ceiling(site.shape(0)[1], 4) * 4;
  const Id image = with_channels(site, 0, channels);
  const Id weight = with_channels(site, 1, channels);
  const Extents shape{site.shape(0)[0], count_of(op.windows.output), count_of(op.windows.window),
                      channels};
  const std::vector<Expr> at = unravel(element(count_of(shape)), shape);
  const Id unfolded = under_windows(
      ir_, channels_first(ir_, image, with_extent(site.shape(0), 1, channels)), op.windows,
      at[0] * channels + at[3], at[1], at[2], ir_.literal(site.dtype(), 0, count_of(shape)));
  const Extent terms = count_of(shape, 2);
  const Extent outputs = site.shape(1)[0];
  return tiled_product(lowering_,
                       {.a = unfolded,
                        .b = ir_.view(weight, permuted({outputs, terms}, {1, 0})),
                        .batch = 1,
                        .m = count_of(shape, 0, 2),
                        .k = terms,
                        .n = outputs},
                       {image, weight}, "it gains by fusing");
}

Id ChannelsLast::as_product(const Site& site, const ops::Convolution& op) {
  const ops::Windows& windows = op.windows;
  const Extent batch = site.shape(0)[0];
  const Extent channels = site.shape(0)[1];
  const std::int64_t width = windows.input[1];
  const std::int64_t area = count_of(windows.input);
  const Window patches{
      {batch, windows.output[0], windows.output[1], channels, windows.window[0], windows.window[1]},
      {channels * area, windows.stride[0] * width, windows.stride[1], area, width, 1}};
  const Extent terms = channels * count_of(windows.window);
  const Extent outputs = site.shape(1)[0];
  return multiply(lowering_, {.a = ir_.view(site.in(0), patches),
                              .b = ir_.view(site.in(1), permuted({outputs, terms}, {1, 0})),
                              .batch = 1,
                              .m = batch * count_of(windows.output),
                              .k = terms,
                              .n = outputs});
}

std::optional<Id> ChannelsLast::pool(const Site& site, const ops::Pool& op) {
  if (!kept_input(site, 0)) return std::nullopt;
  return keep(site,
              codegen::pool(lowering_, op, site.in(0), site.shape(0), /*channels_last=*/true));
}

std::optional<Id> ChannelsLast::sum(const Site& site, const ops::Sum& op) {
  const auto kept = kept_input(site, 0);
  if (!kept || !sums_pixels(op)) return std::nullopt;
  const Extents& shape = site.shape(0);
  return reduce(lowering_, Primitive::add, *kept, {shape[0], shape[2] * shape[3], shape[1]}, {{1}});
}

}  // namespace outlive::detail::codegen
