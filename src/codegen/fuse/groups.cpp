// Each root in turn joins the kernels that it reads, and those that read what it reads, wherever
// every thread would then use only what it has computed itself.

#include "codegen/fuse/groups.hpp"

namespace outlive::detail::codegen {
namespace {

using Form = Group::Form;

// Past these a kernel runs out of registers, and takes long to compile.
constexpr int max_group_cost = 600;
constexpr std::size_t max_buffers = 32;
constexpr std::int64_t max_columns_both_ways = 1024;

constexpr std::size_t max_siblings = 6;

// A product with so many results has tiles for the whole card, and those are this wide at least.
constexpr std::int64_t min_large_product = 1 << 20;
constexpr std::int64_t max_run = 128;

// Its epilogue may have an instruction for each so many terms. A short product is bound by memory,
// and saves as much as one of the second length.
constexpr std::int64_t terms_for_each_instruction = 12;
constexpr std::int64_t min_hiding_terms = 768;

// Whether it is such a product, and its epilogue reads its tiles from shared memory.
bool stages_wide_tiles(const Node& node) {
  const auto* product = node.if_is<kind::Product>();
  return product != nullptr && product->kernel == kind::Product::Kernel::wgmma &&
         product->parts == 1 && node.size.most() >= min_large_product;
}

bool combines_columns(const Node& node, const Extent& columns) {
  return stages_wide_tiles(node) && node.as<kind::Product>().batch == 1 &&
         node.as<kind::Product>().n == columns && multiple_of(columns) % 8 == 0;
}

// The shortest aligned run of a product's row that has both an element and the place that it reads,
// or 0 if its tiles may not have both.
std::int64_t run_with(const Node& node, const Expr& place) {
  if (!stages_wide_tiles(node)) return 0;
  for (std::int64_t run = 2; run <= max_run; run *= 2) {
    if (multiple_of(node.as<kind::Product>().n) % run == 0 &&
        place / run == element(node.size) / run)
      return run;
  }
  return 0;
}

Form form_of(const Node& node) {
  return node.is<kind::Product>()              ? Form::product
         : node.is<kind::Merge>()              ? Form::merge
         : node.is<kind::Store>()              ? Form::store
         : node.is<kind::Attention>()          ? Form::attention
         : node.is<kind::Call, kind::Result>() ? Form::call
                                               : Form::sweep;
}

// Sets `shared` to the one of the two that is not 0, unless they disagree.
template <class Number>
bool agree(const Number& a, const Number& b, Number& shared) {
  shared = a == 0 ? b : a;
  return a == b || a == 0 || b == 0;
}

class Fuser {
 public:
  Fuser(const Ir& ir, const Roots& roots) : ir_(ir), roots_(roots) {}

  Grouping run() && {
    for (const auto& [id, root] : roots_.all) {
      if (ir_[id].is<kind::Result>()) {
        groups_[group_of_[id] = group_of_[ir_[id].inputs[0]]].roots.push_back(id);
        continue;
      }
      start(id, root);
      if (form_of(ir_[id]) == Form::sweep) join_neighbours(id, root);
    }
    offers_columns_ = true;
    for (std::size_t index = 0; index < groups_.size(); ++index) offer_columns(index);
    return std::move(grouping_);
  }

 private:
  void start(Id id, const Root& root) {
    const Node& node = ir_[id];
    const std::size_t index = group_of_[id] = groups_.size();
    Group group{.form = form_of(node), .roots = {id}, .size = domain(ir_, id)};
    if (const auto* rows = node.if_is<kind::Rows>()) {
      group.columns = rows->columns;
      group.reduces_rows = true;
    } else if (const auto* columns = node.if_is<kind::Columns>()) {
      group.columns = columns->columns;
      group.band = columns->band;
    }
    groups_.push_back(std::move(group));
    for (const Access& access : root.accesses) {
      if (ir_[access.source].is_leaf()) continue;
      groups_[index].before.insert(group_of_[access.source]);
      groups_[group_of_[access.source]].after.insert(index);
    }
  }

  void join_neighbours(Id id, const Root& root) {
    std::set<Id, std::greater<>> producers;
    std::set<Id, std::greater<>> siblings;
    for (const auto& [source, place] : root.accesses) {
      if (!place) continue;
      if (!ir_[source].is_leaf()) producers.insert(source);
      if (ir_[source].size != domain(ir_, id) || *place != element(ir_[source].size)) continue;
      std::vector<Id>& readers = readers_[source];
      const auto latest = std::span(readers).last(std::min(readers.size(), max_siblings));
      siblings.insert(latest.begin(), latest.end());
      readers.push_back(id);
    }
    for (const Id producer : producers) {
      if (!would_hold_up(id, producer, producers)) try_merging(group_of_[producer], group_of_[id]);
    }
    for (const Id sibling : siblings) {
      const std::size_t other = group_of_[sibling];
      if (groups_[other].form == Form::sweep && groups_[group_of_[id]].form == Form::sweep)
        try_merging(other, group_of_[id]);
    }
  }

  // Sums of columns cost the least beside sums of rows that read the same. So a product takes only
  // those that have found none.
  void offer_columns(std::size_t index) {
    if (groups_[index].form != Form::sweep || groups_[index].band == 0 ||
        groups_[index].reduces_rows)
      return;
    for (const std::size_t other : std::set(groups_[index].before)) {
      const auto suits = [&](Id id) { return combines_columns(ir_[id], groups_[index].columns); };
      if (std::ranges::any_of(groups_[other].roots, suits)) try_merging(other, index);
      if (groups_[index].roots.empty()) return;
    }
  }

  // As an epilogue, a sum of small products would keep them from running side by side, and an
  // update would keep its product waiting for all that read the old contents.
  bool would_hold_up(Id id, Id producer, const auto& producers) {
    const std::size_t group = group_of_[producer];
    if (groups_[group].form != Form::product) return false;
    return std::ranges::any_of(groups_[group_of_[id]].roots,
                               [&](Id each) { return updates_.contains(each); }) ||
           std::ranges::any_of(producers, [&](Id other) {
             return other != producer && ir_[other].is<kind::Product>() &&
                    !stages_wide_tiles(ir_[producer]) && !grouping_.leads(group_of_[other], group);
           });
  }

  // Only a few warps run the epilogue of a large product, so it is no place for a scatter's loops,
  // or for more arithmetic than the tensor cores' own time hides.
  bool overburdens(const Group& sweep, const Group& product) const {
    const auto own =
        std::ranges::find_if(product.roots, [&](Id id) { return stages_wide_tiles(ir_[id]); });
    if (own == product.roots.end()) return false;
    const std::int64_t terms = std::max(ir_[*own].as<kind::Product>().k.most(), min_hiding_terms);
    return std::ranges::any_of(sweep.roots, [&](Id id) {
      const Root& root = roots_.all.at(id);
      return root.cost * terms_for_each_instruction > terms ||
             std::ranges::any_of(root.accesses, [&](const Access& access) {
               return ir_[access.source].is<kind::Search>();
             });
    });
  }

  std::optional<Group> merged(const Group& a, const Group& b) const {
    const bool a_is_smaller = a.size.most() < b.size.most();
    Group both{.form = std::max(a.form, b.form),
               .size = a_is_smaller ? b.size : a.size,
               .reduces_rows = a.reduces_rows || b.reduces_rows};
    if (both.form > Form::product || std::min(a.form, b.form) != Form::sweep ||
        !agree(a.columns, b.columns, both.columns) || !agree(a.band, b.band, both.band) ||
        (both.form == Form::product && both.columns != 0 && !offers_columns_) ||
        (both.reduces_rows && both.band != 0 && both.columns.most() > max_columns_both_ways)) {
      return std::nullopt;
    }
    if (both.form == Form::product && (overburdens(a, b) || overburdens(b, a))) return std::nullopt;
    const Group& smaller = a_is_smaller ? a : b;
    if (a.size != b.size &&
        (smaller.columns != 0 || !both.reduces_rows || smaller.size * both.columns != both.size)) {
      return std::nullopt;
    }
    std::ranges::merge(a.roots, b.roots, std::back_inserter(both.roots));
    return keeps_to_itself(both) ? std::optional(both) : std::nullopt;
  }

  // It also notes the group's `run`.
  bool keeps_to_itself(Group& group) const {
    const auto per_row = [&](Id id) {
      return ir_[id].is<kind::Rows>() || domain(ir_, id) != group.size;
    };
    int cost = 0;
    std::set<Id> buffers(group.roots.begin(), group.roots.end());
    for (const Id id : group.roots) {
      const Root& root = roots_.all.at(id);
      const Expr own = element(domain(ir_, id));
      const bool over_rows = domain(ir_, id) != group.size;
      cost += root.cost;
      for (const auto& [source, place] : root.accesses) {
        buffers.insert(source);
        if (!std::ranges::binary_search(group.roots, source)) continue;
        if (!place || ir_[source].is<kind::Columns>() || (over_rows && !per_row(source)))
          return false;
        if (*place == (per_row(source) && !over_rows ? own / group.columns : own)) continue;
        const std::int64_t run = run_with(ir_[source], *place);
        if (run == 0) return false;
        group.run = std::max(group.run, run);
      }
    }
    return cost <= max_group_cost && buffers.size() <= max_buffers;
  }

  void try_merging(std::size_t kept, std::size_t gone) {
    if (kept == gone) return;
    std::optional<Group> both = merged(groups_[kept], groups_[gone]);
    if (!both || grouping_.leads_around(kept, gone) || grouping_.leads_around(gone, kept)) return;
    for (const std::size_t index : {kept, gone}) {
      const Group old = std::exchange(groups_[index], {});
      for (const auto& [mine, theirs] :
           {std::pair(&Group::before, &Group::after), std::pair(&Group::after, &Group::before)}) {
        for (const std::size_t other : old.*mine) {
          if (other == kept || other == gone) continue;
          ((*both).*mine).insert(other);
          (groups_[other].*theirs).erase(gone);
          (groups_[other].*theirs).insert(kept);
        }
      }
    }
    for (const Id id : both->roots) group_of_[id] = kept;
    groups_[kept] = std::move(*both);
  }

  const Ir& ir_;
  const Roots& roots_;
  std::set<std::optional<Id>> updates_{roots_.updates.begin(), roots_.updates.end()};
  bool offers_columns_ = false;
  Grouping grouping_;
  std::vector<Group>& groups_ = grouping_.groups;
  std::map<Id, std::size_t>& group_of_ = grouping_.group_of;
  std::map<Id, std::vector<Id>> readers_;  // Those that read all of it, element by element.
};

}  // namespace

bool Grouping::leads(std::size_t from, std::size_t to) const {
  return groups[from].after.contains(to) || leads_around(from, to);
}

bool Grouping::leads_around(std::size_t from, std::size_t to) const {
  if (groups[to].before.size() == groups[to].before.count(from)) return false;
  std::set<std::size_t> seen{to};
  for (std::vector<std::size_t> open{from}; !open.empty();) {
    const std::size_t index = open.back();
    open.pop_back();
    if (index != from && groups[index].after.contains(to)) return true;
    for (const std::size_t next : groups[index].after) {
      if (seen.insert(next).second) open.push_back(next);
    }
  }
  return false;
}

Grouping fuse(const Ir& ir, const Roots& roots) { return Fuser(ir, roots).run(); }

}  // namespace outlive::detail::codegen
