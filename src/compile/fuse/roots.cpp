#include "compile/fuse/roots.hpp"

#include <set>

namespace outlive::detail::compiler {
namespace {

// The most that is computed again: for each copy of a broadcast element, for each of several
// users, and at all. The last also bounds every recursion over nodes.
constexpr int max_repeated_cost = 8;
constexpr int max_shared_cost = 64;
constexpr int max_cost = 200;
constexpr std::size_t max_sources = 12;

int own_cost(const Node& node) {
  if (node.kind == Kind::literal || node.kind == Kind::index) return 0;
  if (node.kind == Kind::draw || node.kind == Kind::search || node.kind == Kind::segments)
    return max_shared_cost + 1;
  if (node.kind != Kind::map) return 1;
  static const std::set<std::string> functions{"power", "exp", "expm1", "log", "log1p",
                                               "tanh",  "sin", "cos",   "erf"};
  const int cost = functions.contains(node.name)                  ? 9
                   : node.name == "divide" || node.name == "sqrt" ? 4
                                                                  : 1;
  return node.dtype == DType::f64 && cost > 1 ? 2 * cost : cost;
}

class Finder {
 public:
  explicit Finder(Lowered& lowered) : lowered_(lowered), ir_(lowered.ir) {}

  Roots run() && {
    for (const Id output : lowered_.outputs) roots_.outputs.push_back(claim(output));
    for (const auto& [target, value] : lowered_.updates)
      roots_.updates.push_back(value == target ? std::nullopt : claim(value));
    facts_.resize(ir_.size());
    for (const Id id : claimed_) facts_[id].live = facts_[id].root = true;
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
    int uses = 0;
    int cost = 0;
    std::vector<Id> sources;  // The roots and leaves that it is computed from.
  };

  std::optional<Id> claim(Id id) {
    const Node& node = ir_[id];
    if (node.size == 0) return std::nullopt;
    if (node.kind <= Kind::view || claimed_.contains(id))
      id = ir_.add_distinct({Kind::copy, node.dtype, node.size, {id}});
    claimed_.insert(id);
    return id;
  }

  void note_uses(Id id) {
    const Node& node = ir_[id];
    const bool is_view = node.kind == Kind::view;
    for (const Id input : std::set(node.inputs.begin(), node.inputs.end())) {
      Facts& facts = facts_[input];
      facts.live = true;
      facts.uses += is_view ? facts_[id].uses : 1;
      facts.repeated |= (is_view && facts_[id].repeated) ||
                        ((is_view || node.kind == Kind::gather) && node.size > ir_[input].size);
    }
    for (const Id held : node.held) facts_[held].root = true;
    for (Id i = 0; node.call && i < node.call->required; ++i) facts_[id + 1 + i].live = true;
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
    if (node.kind == Kind::fold && node.numbers[1] == 0)
      facts.cost = static_cast<int>(node.numbers[0]) * (facts.cost + 1);
    facts.cost += own_cost(node);
    facts.sources.assign(sources.begin(), sources.end());

    std::int64_t read = 0;
    for (const Id source : sources)
      read += std::min(ir_[source].size, node.size) * element_size(ir_[source].dtype);
    const bool costly = facts.cost > max_cost || sources.size() > max_sources;
    const bool worth_keeping =
        (facts.repeated && facts.cost > max_repeated_cost) ||
        (facts.uses > 1 && (facts.cost > max_shared_cost || 2 * read > 3 * node.bytes()));
    // One element of each row, as in cross-entropy, is best picked by the kernel that reduces them.
    const bool picks = node.kind == Kind::gather && std::ranges::any_of(sources, [&](Id source) {
                         return ir_[source].kind == Kind::rows && ir_[source].size == node.size;
                       });
    facts.root |= node.is_joint() || node.kind == Kind::copy || costly || picks ||
                  (worth_keeping && node.kind != Kind::view);
    if (!facts.root) return;

    root_ = &roots_.all[id];
    root_->cost = facts.cost;
    root_->period = domain(ir_, id);
    seen_.clear();
    const bool by_element = node.kind < Kind::product;
    visit_inputs(id, by_element ? std::optional(element(domain(ir_, id))) : std::nullopt);
  }

  void visit(Id id, std::optional<Expr> at) {
    if (at && at->unwieldy()) at.reset();
    if (!seen_.emplace(id, at ? at->code() : "").second) return;
    if (!in_memory(id)) return visit_inputs(id, at);
    root_->accesses.push_back({id, std::move(at)});
  }

  void visit_inputs(Id id, const std::optional<Expr>& at) {
    const Node& node = ir_[id];
    if (at) {
      for (const Expr& place : node.places) root_->period = place.at(*at).period(root_->period);
    }
    if (node.kind == Kind::view)
      return visit(node.inputs[0], at ? std::optional(node.places[0].at(*at)) : at);
    if (node.kind == Kind::gather && at) {
      const Expr index = Expr::variable(text("index{}", seen_.size()), node.numbers[1]);
      visit(node.inputs[0], node.places[0].at(*at) + index * node.numbers[0]);
      return visit(node.inputs[1], at);
    }
    const bool aligned = node.kind <= Kind::map || node.is_reduction();
    for (const Id input : node.inputs) visit(input, aligned ? at : std::nullopt);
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

Roots find_roots(Lowered& lowered) { return Finder(lowered).run(); }

}  // namespace outlive::detail::compiler
