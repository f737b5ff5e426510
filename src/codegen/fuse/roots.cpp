#include "codegen/fuse/roots.hpp"

#include <set>

namespace outlive::detail::codegen {
namespace {

// The most that is computed again: for each copy of a broadcast element, for each of several
// users, and at all. The last also bounds every recursion over nodes.
constexpr int max_repeated_cost = 8;
constexpr int max_shared_cost = 64;
constexpr int max_cost = 200;
constexpr std::size_t max_sources = 12;

class Finder {
 public:
  explicit Finder(Lowered& lowered) : lowered_(lowered), ir_(lowered.ir) {}

  Roots run() && {
    for (const Id output : lowered_.outputs) roots_.outputs.push_back(claim(output));
    for (const auto& [target, value] : lowered_.updates)
      roots_.updates.push_back(value == target ? std::nullopt : claim(value));
    facts_.resize(ir_.size());
    for (const Id id : claimed_) facts_[id].live = facts_[id].root = true;
    for (const auto& [name, id] : lowered_.device_symbols) facts_[id].live = facts_[id].root = true;
    for (const Id id : lowered_.checks) facts_[id].live = true;
    for (Id id = ir_.size(); id-- > 0;) {
      if (facts_[id].live) note_uses(id);
    }
    for (Id id = 0; id < ir_.size(); ++id) {
      if (facts_[id].live && !ir_[id].is_leaf()) decide(id);
    }
    return std::move(roots_);
  }

 private:
  struct Facts {
    bool live = false;
    bool root = false;
    bool repeated = false;  // A user reads its elements several times each.
    bool padded = false;    // A Select takes only some of its elements.
    int uses = 0;
    int cost = 0;
    std::vector<Id> sources;  // The roots and leaves that it is computed from.
  };

  std::optional<Id> claim(Id id) {
    const Node& node = ir_[id];
    if (node.size == 0) return std::nullopt;
    if (node.is_leaf() || node.is<kind::Literal, kind::Index, kind::View>() ||
        claimed_.contains(id))
      id = ir_.add_distinct({kind::Copy{}, node.dtype, node.size, {id}});
    claimed_.insert(id);
    return id;
  }

  void note_uses(Id id) {
    const Node& node = ir_[id];
    const bool is_view = node.is<kind::View>();
    // Each half of a concatenation is also computed under the other, which costs less than a store.
    const std::int64_t copies = facts_[id].padded ? 2 : 1;
    if (node.is<kind::Select>()) facts_[node.inputs[0]].padded = true;
    // What is worth keeping takes less memory before it is widened.
    const bool widens = node.is<kind::Convert>() && node.bytes() > ir_[node.inputs[0]].bytes();
    for (const Id input : std::set(node.inputs.begin(), node.inputs.end())) {
      Facts& facts = facts_[input];
      facts.live = true;
      facts.uses += is_view || widens ? facts_[id].uses : 1;
      facts.repeated |=
          (is_view && facts_[id].repeated) || ((is_view || node.is<kind::Gather>()) &&
                                               node.size.most() > copies * ir_[input].size.most());
    }
    for (const Id held : node.held) facts_[held].root = true;
    if (const auto* call = node.if_is<kind::Call>()) {
      for (Id i = 0; i < call->required; ++i) facts_[id + 1 + i].live = true;
    }
  }

  bool in_memory(Id id) const { return facts_[id].root || ir_[id].is_leaf(); }

  void decide(Id id) {
    const Node& node = ir_[id];
    Facts& facts = facts_[id];
    std::set<Id> sources;
    for (const Id input : std::set(node.inputs.begin(), node.inputs.end())) {
      if (in_memory(input)) {
        sources.insert(input);
      } else {
        sources.insert(facts_[input].sources.begin(), facts_[input].sources.end());
        facts.cost += facts_[input].cost;
      }
    }
    if (const auto* fold = node.if_is<kind::Fold>(); fold != nullptr && !fold->in_order)
      facts.cost = static_cast<int>(fold->count.most()) * (facts.cost + 1);
    facts.cost += own_cost(node);
    facts.sources.assign(sources.begin(), sources.end());

    std::int64_t read = 0;
    for (const Id source : sources)
      read += std::min(ir_[source].size.most(), node.size.most()) * element_size(ir_[source].dtype);
    const bool costly = facts.cost > max_cost || sources.size() > max_sources;
    const bool worth_keeping =
        (facts.repeated && facts.cost > max_repeated_cost) ||
        (facts.uses > 1 && (facts.cost > max_shared_cost || 2 * read > 3 * node.bytes()));
    // One element of each row, as in cross-entropy, is best picked by the kernel that reduces them.
    const bool picks = node.is<kind::Gather>() && std::ranges::any_of(sources, [&](Id source) {
                         return ir_[source].is<kind::Rows>() && ir_[source].size == node.size;
                       });
    // A product stores its sums rounded, in half the bytes.
    const bool rounds = node.is<kind::Convert>() && ir_[node.inputs[0]].is<kind::Product>() &&
                        facts_[node.inputs[0]].uses == 1 &&
                        node.bytes() < ir_[node.inputs[0]].bytes();
    facts.root |= rounds || node.is_standalone() || node.is_reduction() || node.is<kind::Copy>() ||
                  costly || picks || (worth_keeping && !node.is<kind::View>());
    if (facts.root) add_root(id);
  }

  void add_root(Id id) {
    const Node& node = ir_[id];
    root_ = &roots_.all[id];
    root_->cost = facts_[id].cost;
    root_->period = multiple_of(domain(ir_, id));
    seen_.clear();
    if (node.is<kind::Store>()) {
      // So a second access to the same array shows that the updates are read from it.
      root_->accesses.push_back({node.inputs[0], std::nullopt});
      for (const Id input : std::span(node.inputs).subspan(1)) visit(input, std::nullopt);
    } else {
      visit_inputs(id,
                   node.is_standalone() ? std::nullopt : std::optional(element(domain(ir_, id))));
    }
    // Any kernel may read a symbol that has been given by then.
    for (const auto& [name, symbol] : lowered_.device_symbols) {
      if (symbol < id && !node.is<kind::Call, kind::Result>()) visit(symbol, std::nullopt);
    }
  }

  void visit(Id id, std::optional<Expr> at) {
    if (at && at->unwieldy()) at.reset();
    if (!seen_.emplace(id, at ? at->code() : "").second) return;
    if (!in_memory(id)) return visit_inputs(id, at);
    root_->accesses.push_back({id, std::move(at)});
  }

  void visit_inputs(Id id, const std::optional<Expr>& at) {
    const Node& node = ir_[id];
    if (at) note_periods(node, *at);
    if (const auto* view = node.if_is<kind::View>())
      return visit(node.inputs[0], at ? std::optional(view->place.at(*at)) : at);
    if (const auto* gather = node.if_is<kind::Gather>(); gather != nullptr && at) {
      const Expr index = Expr::variable(text("index{}", seen_.size()), gather->extent);
      visit(node.inputs[0], gather->place.at(*at) + index * gather->stride);
      return visit(node.inputs[1], at);
    }
    if (node.is<kind::After>()) {
      visit(node.inputs[0], at);
      return visit(node.inputs[1], std::nullopt);
    }
    const bool aligned =
        node.is<kind::Copy, kind::Select, kind::Map, kind::Gelu, kind::Convert, kind::Bitcast>() ||
        node.is_reduction();
    for (const Id input : node.inputs) visit(input, aligned ? at : std::nullopt);
  }

  void note_periods(const Node& node, const Expr& at) {
    if (const Expr* place = node.place()) root_->period = place->at(at).period(root_->period);
    if (const auto* select = node.if_is<kind::Select>()) {
      for (const Guard& guard : select->guards)
        root_->period = guard.place.at(at).period(root_->period);
    }
  }

  Lowered& lowered_;
  Ir& ir_;
  Roots roots_;
  std::set<Id> claimed_;
  std::vector<Facts> facts_;

  Root* root_ = nullptr;
  std::set<std::pair<Id, std::string>> seen_;
};

}  // namespace

int own_cost(const Node& node) {
  if (node.is<kind::Literal, kind::Index>()) return 0;
  if (node.is<kind::Draw, kind::Search, kind::Segments>()) return max_shared_cost + 1;
  if (node.is<kind::Gelu>()) return 10;
  if (!node.is<kind::Map>()) return 1;
  const int cost = facts_of(node.as<kind::Map>().function).cost;
  return node.dtype == DType::f64 && cost > 1 ? 2 * cost : cost;
}

Roots find_roots(Lowered& lowered) { return Finder(lowered).run(); }

}  // namespace outlive::detail::codegen
