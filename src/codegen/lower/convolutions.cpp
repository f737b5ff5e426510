// A convolution is a product, of an image that is unfolded in its indices.

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {
namespace {

// The three arrays of a convolution, as matrices for each group.
class Unfolding {
 public:
  Unfolding(Lowering& lowering, const ops::Convolution& op)
      : lowering_(lowering), ir_(lowering.ir), op_(op) {}

  Id result(Id image, Id weight) const {
    const auto [apart, together] = split_batch(image, windows_);
    const Extents shape{apart, groups_, channels_, places_, together, windows_};
    const Id unfolded = unfold(image, shape, {1, 2, 3, apart == 1 ? 4 : 0, 5});
    return applied({weight, unfolded, groups_, outputs_, channels_ * places_, windows_},
                   {weight, image});
  }

  Id weight(Id image, Id result) const {
    if (batch_ == 0) return ir_.literal(ir_[image].dtype, 0, count_of(op_.shapes[1]));
    const Id rows = ir_.view(result, permuted({batch_, groups_ * outputs_, windows_}, {1, 0, 2}));
    if (const auto served = weight_on_wgmma(image, rows)) return *served;
    const Id unfolded =
        unfold(image, {groups_, batch_, windows_, channels_, places_}, {0, 3, 4, 1, 2});
    return tiled_product(
        lowering_, {rows, unfolded, groups_, outputs_, batch_ * windows_, channels_ * places_},
        {result, image});
  }

  Id image(Id weight, Id result) const {
    const ops::Windows& windows = op_.windows;
    const std::int64_t area = count_of(windows.input);
    if (outputs_ == 0) return ir_.literal(ir_[weight].dtype, 0, count_of(op_.shapes[0]));
    const auto [apart, together] = split_batch(weight, area);
    const Extents shape{apart, groups_ * outputs_, places_, together, area};
    const std::vector<Expr> at = unravel(element(count_of(shape)), shape);
    const std::vector<Expr> pixel = unravel(at[4], windows.input);
    const std::vector<Expr> offset = unravel(at[2], windows.window);

    // The window that has the pixel at this place, if one starts there.
    std::vector<Guard> guards;
    Expr place = (at[0] + at[3]) * (groups_ * outputs_) + at[1];
    for (std::size_t axis = 0; axis < pixel.size(); ++axis) {
      const Expr start =
          pixel[axis] + windows.padding[axis] - offset[axis] * windows.dilation[axis];
      const std::int64_t span = windows.output[axis] * windows.stride[axis];
      guards.push_back({start, span});
      guards.push_back({start.inside(span) % windows.stride[axis], 1});
      place = place * windows.output[axis] + start.inside(span) / windows.stride[axis];
    }
    const Id covering =
        ir_.guarded(result, place, guards, ir_.literal(ir_[result].dtype, 0, count_of(shape)));
    Id rows = ir_.view(weight, permuted({groups_, outputs_, channels_, places_}, {0, 2, 1, 3}));
    // Tensor cores would wait for weights that are gathered one by one.
    if (places_ > 1 && on_tensor_cores(weight)) weight = rows = ir_.copy(rows);
    return applied({rows, covering, groups_, channels_, outputs_ * places_, area},
                   {weight, result});
  }

 private:
  // `axes` says where in `shape` the group, the channel, the place, the batch and the window are.
  Id unfold(Id image, const Extents& shape, const Shape& axes) const {
    const Id zeros = ir_.literal(ir_[image].dtype, 0, count_of(shape));
    if (count_of(shape) == 0) return zeros;
    const std::vector<Expr> at = unravel(element(count_of(shape)), shape);
    const Expr plane = (at[axes[3]] * groups_ + at[axes[0]]) * channels_ + at[axes[1]];
    return under_windows(ir_, image, op_.windows, plane, at[axes[4]], at[axes[2]], zeros);
  }

  bool on_tensor_cores(Id x) const { return lowering_.target.has_tensor_cores(ir_[x].dtype); }

  // For `wgmma` the image is unfolded in memory, which costs less than to gather it for each tile.
  bool suits_wgmma(const Extent& unfolded) const {
    constexpr std::int64_t max_elements = 128 << 20;
    return groups_ == 1 && (places_ == 1 || unfolded.most() <= max_elements);
  }

  // With a window of one place, `mma.sync` reads both factors as they lie, and needs no copy.
  std::optional<Id> weight_on_wgmma(Id image, Id rows) const {
    const Extent terms = batch_ * windows_;
    const std::int64_t columns = places_ * channels_;
    if (places_ == 1 || !on_tensor_cores(image) || !suits_wgmma(terms * columns))
      return std::nullopt;
    // Places come before channels, so this is not the forward pass's array, which would be kept.
    const Id unfolded = unfold(image, {1, places_, channels_, batch_, windows_}, {0, 2, 1, 3, 4});
    const Id turned = ir_.view(unfolded, permuted({columns, terms}, {1, 0}));
    const auto sums = on_wgmma(lowering_, {rows, turned, 1, outputs_, terms, columns});
    if (!sums) return std::nullopt;
    return ir_.view(*sums, permuted({outputs_, places_, channels_}, {0, 2, 1}));
  }

  // The number of products, and of images in each. If an image has its own, the result lies as it
  // is wanted and takes an epilogue. But it must nearly fill its tiles.
  std::pair<Extent, Extent> split_batch(Id x, std::int64_t pixels) const {
    const bool apart = on_tensor_cores(x) && 5 * ceiling(pixels, 64) * 64 <= 6 * pixels;
    return {apart ? batch_ : 1, apart ? 1 : batch_};
  }

  // The product for one image, whose second factor goes on through the batch as `split_batch` says.
  Id applied(const Product& each, std::array<Id, 2> sources) const {
    const auto [weights, unfolded, groups, m, k, n] = each;
    const auto [apart, together] = split_batch(weights, n.value());
    const Id repeated = ir_.view(weights, Window{{apart, groups * m * k}, {0, 1}});
    const Product product{repeated, unfolded, apart * groups, m, k, together * n};
    const auto served = suits_wgmma(batch_ * k * n) ? on_wgmma(lowering_, product) : std::nullopt;
    const Id sums = served ? *served : tiled_product(lowering_, product, sources);
    return ir_.view(sums, permuted({groups * m, together, apart * n}, {1, 0, 2}));
  }

  Lowering& lowering_;
  Ir& ir_;
  const ops::Convolution& op_;
  std::int64_t groups_ = op_.groups;
  Extent batch_ = op_.shapes[0][0];
  std::int64_t channels_ = op_.shapes[1][1].value();
  std::int64_t outputs_ = op_.shapes[1][0].value() / groups_;
  std::int64_t places_ = count_of(op_.windows.window);
  std::int64_t windows_ = count_of(op_.windows.output);
};

}  // namespace

Id convolve(Lowering& lowering, const ops::Convolution& op, Id first, Id second) {
  if (const auto served = library_convolution(lowering, op, first, second)) return *served;
  const Unfolding unfolding(lowering, op);
  return op.computed == ops::Convolution::result   ? unfolding.result(first, second)
         : op.computed == ops::Convolution::weight ? unfolding.weight(first, second)
                                                   : unfolding.image(first, second);
}

}  // namespace outlive::detail::codegen
