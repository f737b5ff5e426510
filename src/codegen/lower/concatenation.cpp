// Padding and concatenation choose for each element where it comes from, so they fuse like views.

#include "codegen/lower/lowering.hpp"

namespace outlive::detail::codegen {
namespace {

// Each element of a concatenation looks at so many parts; more take several stages.
constexpr std::size_t max_joined = 4;

}  // namespace

Id placed(Ir& ir, Id x, const ops::Run& run, const Extents& shape, Id otherwise) {
  if (run.count == 0) return otherwise;
  std::vector<Expr> at = unravel(element(count_of(shape)), shape);
  const Expr from_first = at[run.axis] - run.begin;
  const Extent span = run.count * run.step;
  at[run.axis] = from_first.inside(span) / run.step;
  return ir.guarded(x, ravel(at, with_extent(shape, run.axis, run.count)),
                    {{from_first, span}, {from_first.inside(span) % run.step, 1}}, otherwise);
}

Id concatenated(Ir& ir, std::span<const Id> parts, Extents shape, std::size_t axis) {
  if (parts.size() > max_joined) {
    std::vector<Id> groups;
    const std::size_t each = (parts.size() + max_joined - 1) / max_joined;
    for (; !parts.empty(); parts = parts.subspan(std::min(each, parts.size()))) {
      const auto group = parts.first(std::min(each, parts.size()));
      groups.push_back(ir.copy(concatenated(ir, group, shape, axis)));
    }
    return concatenated(ir, groups, shape, axis);
  }
  const Extent others = count_of(with_extent(shape, axis, 1));
  shape[axis] = 0;
  for (const Id part : parts) shape[axis] = shape[axis] + ir[part].size / others;
  Id whole = ir.literal(ir[parts[0]].dtype, 0, count_of(shape));
  Extent begin = 0;
  for (const Id part : parts) {
    whole = placed(ir, part, {axis, begin, ir[part].size / others}, shape, whole);
    begin = begin + ir[part].size / others;
  }
  return whole;
}

}  // namespace outlive::detail::codegen
