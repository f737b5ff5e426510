// Only the operands change. The order between commands, and every check that they passed, still
// hold, because no two operands may come to share memory that either writes.

#include <algorithm>
#include <unordered_map>

#include "command/graph/graph.hpp"
#include "command/managed.hpp"
#include "core/format.hpp"
#include "core/range_map.hpp"

namespace outlive {
namespace detail {
namespace {

using Pair = std::pair<View, View>;

// The most that a kernel's parameter or a tensor map asks of an address.
constexpr std::int64_t checked_alignment = 16;

void check_pair(const Pair& pair, const Driver* owner) {
  const auto& [from, to] = pair;
  if (!from.valid() || !to.valid()) refuse("rebind: a view refers to no memory");
  if (!from.contiguous() || !to.contiguous()) refuse("rebind: both views must be contiguous");
  if (from.dtype() != to.dtype() || from.size() != to.size()) {
    refuse("rebind: from is {} of {}, but to is {} of {}", from.shape(), from.dtype(), to.shape(),
           to.dtype());
  }
  require_same_owner("rebind", "to", *Internals::allocation(to)->owner, owner);
  if (Internals::allocation(from)->checked) refuse("rebind: from is part of a sparse pattern");
}

// Finds pairs by the bytes of one of their sides.
class PairFinder {
 public:
  PairFinder(std::span<const Pair> pairs, View Pair::* side) {
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const View& view = pairs[i].*side;
      pieces_[Internals::allocation(view).get()].update(
          hull(view), [&](Indices& indices) { indices.push_back(i); });
    }
  }

  // Calls `visit(index)`, once or more, for each pair that the operand meets.
  void for_each(const Operand& operand, const auto& visit) const {
    const auto found = pieces_.find(&operand.allocation());
    if (found == pieces_.end()) return;
    found->second.any_of(operand.hull, [&](Range /*piece*/, const Indices& indices) {
      std::ranges::for_each(indices, visit);
      return false;
    });
  }

 private:
  using Indices = std::vector<std::size_t>;

  std::unordered_map<const Allocation*, RangeMap<Indices>> pieces_;
};

void move(Operand& operand, const Pair& pair) {
  const auto& [from, to] = pair;
  if (operand.hull.begin < hull(from).begin || operand.hull.end > hull(from).end) {
    refuse("rebind: {} lies only partly in from", operand.title());
  }
  if (writes(operand.access) && to.sealed()) {
    refuse("rebind: {} is written, but to is sealed", operand.title());
  }
  if (operand.opcode == Opcode::prefetch || operand.opcode == Opcode::advise) {
    require_managed("rebind", to);
  }
  const View& view = operand.view;
  const std::int64_t offset =
      Internals::offset(view) - Internals::offset(from) + Internals::offset(to);
  const std::int64_t bits = Internals::offset(view) | checked_alignment;
  if (const std::int64_t alignment = bits & -bits; offset % alignment != 0) {
    refuse("rebind: {} was aligned to {} bytes, and would no longer be", operand.title(),
           alignment);
  }
  operand.view = Internals::make_view(Internals::allocation(to), offset, view.dtype(), view.shape(),
                                      view.strides());
  operand.hull = hull(operand.view);
}

// The operands that come to meet a pair's `to`.
struct Tenants {
  bool moved = false;  // By this pair.
  bool written = false;
  const Operand* intruder = nullptr;
};

void move_all(std::span<Operand> operands, std::span<const Pair> pairs) {
  const PairFinder by_from(pairs, &Pair::first);
  const PairFinder by_to(pairs, &Pair::second);
  std::vector<Tenants> tenants(pairs.size());
  for (Operand& operand : operands) {
    std::optional<std::size_t> mover;
    by_from.for_each(operand, [&](std::size_t pair) {
      if (std::exchange(mover, pair).value_or(pair) != pair)
        refuse("rebind: {} lies in two of the views to move from", operand.title());
    });
    if (mover) move(operand, pairs[*mover]);
    by_to.for_each(operand, [&](std::size_t pair) {
      tenants[pair].moved |= mover == pair;
      tenants[pair].written |= writes(operand.access);
      if (mover != pair) tenants[pair].intruder = &operand;
    });
  }
  for (std::size_t pair = 0; pair < pairs.size(); ++pair) {
    const auto [moved, written, intruder] = tenants[pair];
    if (!moved && pairs[pair].first.size() > 0) refuse("rebind: the graph does not use from");
    if (intruder != nullptr && written)
      refuse("rebind: to overlaps {}, and the graph would write there", intruder->title());
  }
}

}  // namespace
}  // namespace detail

Graph Graph::rebind(const std::vector<std::pair<View, View>>& pairs) const {
  const detail::Program& old = detail::whole_of(*this, "rebind");
  for (const detail::Pair& pair : pairs) detail::check_pair(pair, old.owner());

  const detail::WireGraph graph(detail::Step::first_of(old.bytes()).fields());
  detail::Program whole =
      detail::graph_command(graph.edges, {{{old, graph.commands}}}, /*derived=*/true);
  detail::move_all(whole.operands(), pairs);
  return detail::graph_of(std::move(whole));
}

}  // namespace outlive
