#pragma once

#include <functional>

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {

// Keeps images as [batch, height, width, channels] from one convolution to the next. Tensor cores
// want that order, so cuDNN would otherwise transpose each operand and each result. In it, a
// convolution with a window of one pixel is also a plain product, which takes the work after it as
// its epilogue. So is a small one with any window, whose kernel unfolds the image as it reads.
//
// An image is kept so only if all that follow from it can read it so, up to where they stop being
// images. So nothing is ever transposed back, and a plan with gradients is left as it is. What a
// node becomes is still [batch, channels, height, width], as a view of what is kept.
class ChannelsLast {
 public:
  using Compute = std::function<Id(std::vector<Id>)>;

  ChannelsLast(const Schedule& schedule, Lowering& lowering);

  // For an op that takes each element by itself. `compute` gets the inputs, all in one order.
  Id elementwise(const Site& site, const Compute& compute);

  // For an op whose value is its first input.
  Id first_input(const Site& site);

  // These give nothing where the usual lowering is to serve.
  std::optional<Id> convolution(const Site& site, const ops::Convolution& op);
  std::optional<Id> pool(const Site& site, const ops::Pool& op);
  std::optional<Id> sum(const Site& site, const ops::Sum& op);

 private:
  bool reads_it_so(const std::deque<detail::Node>& tape, NodeIndex user, std::size_t which) const;
  std::optional<Id> kept_input(const Site& site, std::size_t which) const;
  Id reordered(const Site& site, std::size_t which) const;
  Id reordered_in_memory(const Site& site, std::size_t which) const;
  bool gains_by_unfolding(const Site& site, const ops::Convolution& op) const;
  Id with_channels(const Site& site, std::size_t which, const Extent& channels) const;
  Id as_unfolded_product(const Site& site, const ops::Convolution& op);
  Id as_product(const Site& site, const ops::Convolution& op);
  Id keep(const Site& site, Id image);

  Lowering& lowering_;
  Ir& ir_;
  Flags may_keep_;                // For each node of the tape, whether all its users allow it.
  Flags only_transposed_;         // Whether all its users exchange the last two of its three axes.
  std::map<NodeIndex, Id> kept_;  // The images, with their channels last.
};

}  // namespace outlive::detail::codegen
