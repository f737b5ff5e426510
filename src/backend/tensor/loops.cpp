#include "backend/tensor/loops.hpp"

#include <algorithm>
#include <cstdlib>

namespace outlive::detail::tensors {
namespace {

static_assert(Nest::max_rank == max_rank);
static_assert(static_cast<int>(Operation::min) == static_cast<int>(tensor::Operation::min));

// Over `axes` of `shape`, innermost first. Neighbours that all views step through evenly are
// joined.
Nest nest_of(const Shape& shape, const Shape& axes, const std::vector<View>& views, int width) {
  Nest nest{.width = width};
  const auto stride = [&](std::size_t view, std::int64_t axis) {
    return views[view].strides()[axis] * element_size(views[view].dtype());
  };
  for (const std::int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    const int last = nest.rank - 1;
    bool joins = last >= 0;
    for (std::size_t view = 0; joins && view < views.size(); ++view) {
      joins = stride(view, axis) == nest.strides[view][last] * nest.extents[last];
    }
    if (joins) {
      nest.extents[last] *= shape[axis];
      continue;
    }
    for (std::size_t view = 0; view < views.size(); ++view) {
      nest.strides[view][nest.rank] = stride(view, axis);
    }
    nest.extents[nest.rank++] = shape[axis];
  }
  if (nest.rank == 0) nest.extents[nest.rank++] = 1;
  nest.length = nest.extents[0];
  nest.extents[0] = (nest.length + width - 1) / width;
  nest.count = 1;
  for (int axis = 0; axis < nest.rank; ++axis) nest.count *= nest.extents[axis];
  return nest;
}

}  // namespace

Factor factor_of(const Scalar& scalar) {
  const auto value = scalar.to<std::complex<double>>();
  return {value.real(), value.imag(), value == 0.0, value == 1.0};
}

Shape innermost_first(const View& view) {
  const auto key = [&](std::int64_t axis) {
    return std::pair(view.strides()[axis] == 0, std::abs(view.strides()[axis]));
  };
  Shape axes;
  for (std::int64_t axis = std::ssize(view.shape()); axis-- > 0;) {
    axes.push_back(axis);
    for (std::size_t at = axes.size() - 1; at > 0 && key(axes[at]) < key(axes[at - 1]); --at) {
      std::swap(axes[at], axes[at - 1]);
    }
  }
  return axes;
}

MapLoops loops_of(const Map& map, int width) {
  MapLoops loops{.to = address(map.to)};
  std::vector<View> views{map.to};
  for (const Map::Term& term : map.terms) {
    views.push_back(term.view);
    loops.terms[loops.term_count++] = {address(term.view), factor_of(term.factor),
                                       static_cast<Operation>(term.operation)};
  }
  loops.nest = nest_of(map.to.shape(), innermost_first(map.to), views, width);
  return loops;
}

FoldLoops loops_of(const Fold& fold, int width) {
  const View& from = fold.inputs.front();
  FoldLoops loops{.to = address(fold.to),
                  .inputs = {address(from), address(fold.inputs.back())},
                  .alpha = factor_of(fold.alpha),
                  .beta = factor_of(fold.beta)};
  std::vector<View> views{fold.to};
  if (from.size() == 0) {
    loops.kept = nest_of(fold.to.shape(), innermost_first(fold.to), views, width);
    return loops;
  }
  views.insert(views.end(), fold.inputs.begin(), fold.inputs.end());
  Shape kept;
  Shape reduced;
  for (const std::int64_t axis : innermost_first(from)) {
    if (from.shape()[axis] == 1) continue;
    (fold.to.shape()[axis] == 1 ? reduced : kept).push_back(axis);
    if (kept.empty()) loops.runs_are_reduced = true;
  }
  loops.kept = nest_of(from.shape(), kept, views, loops.runs_are_reduced ? 1 : width);
  loops.reduced = nest_of(from.shape(), reduced, views, loops.runs_are_reduced ? width : 1);
  return loops;
}

}  // namespace outlive::detail::tensors
