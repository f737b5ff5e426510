#include "codegen/emit/body.hpp"

#include <cctype>

namespace outlive::detail::codegen {
namespace {

// In `describe`; empty for what is no work.
std::string work_of(const Node& node) {
  if (const auto* map = node.if_is<kind::Map>())
    return map->function == Primitive::same ? "" : std::string(to_string(map->function));
  if (const auto* gelu = node.if_is<kind::Gelu>())
    return gelu->slope ? "gelu_tanh_slope" : "gelu_tanh";
  if (node.is<kind::Convert>()) return "convert";
  if (node.is<kind::Bitcast>()) return "bitcast";
  if (node.is<kind::Select>()) return "pad";
  if (node.is<kind::Draw>()) return "uniform";
  if (node.is<kind::Gather>()) return "gather";
  if (node.is<kind::Store>()) return "store";
  if (node.is<kind::Search>()) return "search";
  if (node.is<kind::Segments>()) return "scatter";
  if (!node.is<kind::Fold>() && !node.is_reduction()) return "";
  return text("{}{}", node.combine() == Primitive::add ? "sum" : to_string(node.combine()),
              node.is<kind::Rows>()      ? " of rows"
              : node.is<kind::Columns>() ? " of columns"
                                         : "");
}

// Whether it rounds an f32 to 16 bits.
bool halves(const Ir& ir, const Node& node) {
  return node.is<kind::Convert>() && ir[node.inputs[0]].dtype == DType::f32 &&
         is_float(node.dtype) && element_size(node.dtype) == 2;
}

std::string key_of(Id id, const Expr& at) { return text("{}@{}", id, at.code()); }

bool names_symbol(const std::string& code, const std::string& name) {
  const std::string variable = text("{}{}", symbol_prefix, name);
  for (auto at = code.find(variable); at != std::string::npos; at = code.find(variable, at + 1)) {
    const auto next = static_cast<unsigned char>(code[at + variable.size()]);
    if (std::isalnum(next) == 0 && next != '_') return true;
  }
  return false;
}

}  // namespace

std::string joined(const std::vector<std::string>& parts, const char* between) {
  std::string all;
  for (const std::string& part : parts) {
    if (!part.empty()) all += (all.empty() ? "" : between) + part;
  }
  return all;
}

std::string type_name(DType dtype) {
  return dtype == DType::boolean ? "bool" : std::string(to_string(dtype));
}

Body::Body(const Fused& of, const Group& part, const Target& on)
    : fused(of), ir(of.ir()), group(part), target(on) {}

void Body::line(const std::string& statement) {
  code_.append(2 * scopes_.size(), ' ').append(statement) += '\n';
}

void Body::line_if(const std::string& condition, const std::string& statement) {
  line(condition.empty() ? statement : text("if ({}) {}", condition, statement));
}

void Body::open(const std::string& head) {
  line(head + " {");
  scopes_.emplace_back();
}

void Body::close(const std::string& tail) {
  scopes_.pop_back();
  line("}" + tail);
}

std::string Body::fresh(char prefix) { return prefix + std::to_string(names_++); }

std::string Body::let(const std::string& type, const std::string& expression) {
  const std::string key = type + ' ' + expression;
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  const std::string name = fresh(type == "I" ? 'j' : 'v');
  line(text("const {} {} = {};", type, name, expression));
  return scopes_.back()[key] = name;
}

std::string Body::code(const Expr& expr) {
  reach_ = std::max(reach_, expr.reach());
  return expr.code();
}

Expr Body::named(const Expr& expr) {
  return expr.terms().empty() ? expr : variable(code(expr), expr.high() + 1);
}

Expr Body::variable(const std::string& expression, const Extent& extent) {
  return extent == 1 ? 0 : Expr::variable(let("I", expression), extent);
}

Expr Body::loop(const Extent& extent) {
  const std::string name = fresh('j');
  open(text("for (I {0} = 0; {0} < {1}; ++{0})", name, code(extent)));
  return Expr::variable(name, extent);
}

std::string Body::all_inside(std::initializer_list<std::pair<Expr, Extent>> places) {
  std::vector<std::string> tests;
  for (const auto& [place, extent] : places) {
    code(place);
    code(extent);
    tests.push_back(place.is_inside(extent));
  }
  return joined(tests, " && ");
}

bool Body::is_own(Id id) const {
  return std::ranges::binary_search(group.roots, id) ||
         (!ir[id].is_leaf() && !fused.roots.all.contains(id));
}

void Body::bind(Id root, const std::string& name) {
  bind(root, [name](const Expr& /*at*/) { return name; });
}

void Body::bind(Id root, std::function<std::string(const Expr&)> value_at) {
  bound_[root] = std::move(value_at);
}

std::string Body::value(Id id, const Expr& at) {
  if (const auto found = bound_.find(id); found != bound_.end()) return found->second(at);
  if (at.unwieldy()) return value(id, named(at));
  const std::string key = key_of(id, at);
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  const std::string name = is_own(id) ? compute(id, at) : load(id, at);
  return scopes_.back()[key] = name;
}

void Body::provide(Id id, const Expr& at, std::string name) {
  scopes_.back()[key_of(id, at)] = std::move(name);
}

std::size_t Body::pointer_number(Id id, bool written) {
  id = fused.storage(id);
  auto found = std::ranges::find_if(
      pointers_, [&](const Part::Pointer& each) { return each.node == id && !each.map; });
  if (found == pointers_.end()) found = pointers_.insert(found, {id});
  (written ? found->written : found->read) = true;
  return found - pointers_.begin();
}

std::string Body::pointer(Id id, bool written) { return text("p{}", pointer_number(id, written)); }

void Body::prefetch(Id id, Prefetch part) {
  part.pointer = pointer_number(id, /*written=*/false);
  prefetches_.push_back(part);
}

// Such as a bias, which the weights that passed since the last run have pushed out of the cache.
void Body::prefetch_small_arrays() {
  constexpr std::int64_t max_bytes = 64 << 10;
  for (std::size_t i = 0; i < pointers_.size(); ++i) {
    const Node& node = ir[pointers_[i].node];
    if (node.is_leaf() && !pointers_[i].map && node.size.fixed() && node.bytes() >= 16 &&
        node.bytes() <= max_bytes && std::ranges::count(prefetches_, i, &Prefetch::pointer) == 0)
      prefetches_.push_back({i, node.bytes() / 16 * 16});
  }
}

std::string Body::tensor_map(Id id, bool written, Part::TensorMap map) {
  pointers_.push_back({fused.storage(id), !written, written, std::move(map)});
  return text("p{}", pointers_.size() - 1);
}

std::string Body::load(Id id, const Expr& at) {
  const Node& node = ir[id];
  const std::string type = type_name(node.dtype);
  const std::int64_t count = std::min<std::int64_t>(lanes, 16 / element_size(node.dtype));
  const std::optional<std::int64_t> lane = at.steady_remainder(count);
  if (count == 1 || !lane || multiple_of(node.size) % count != 0)
    return let(type, text("{}[{}]", pointer(id, /*written=*/false), code(at)));
  return text("{}.at[{}]",
              let("auto", text("load<{}>({} + ({}))", count, pointer(id, /*written=*/false),
                               code(at - *lane))),
              *lane);
}

// Arithmetic gives one NaN. No op tells NaNs apart but those that move bits, so only they and the
// stores see to that.
std::string Body::canonical(Id id, const std::string& name) {
  Id base = ir.base(id);
  while (ir[base].is<kind::After>()) base = ir.base(ir[base].inputs[0]);
  const Node& node = ir[base];
  const bool arithmetic =
      node.is<kind::Map, kind::Convert, kind::Fold, kind::Segments, kind::Product>() ||
      node.is_reduction();
  if (!target.exact() || !is_float(node.dtype) || !arithmetic || !is_own(base)) return name;
  return let(type_name(node.dtype), text("canonical({})", name));
}

std::string Body::moved(Id id, const Expr& at) { return canonical(id, value(id, at)); }

std::vector<Id> Body::stored(const std::function<bool(const Node&)>& wanted) const {
  std::vector<Id> found;
  for (const Id id : group.roots) {
    if (fused.homes.contains(id) && wanted(ir[id])) found.push_back(id);
  }
  return found;
}

void Body::store(Id root, const Expr& at, const std::vector<std::string>& values,
                 const std::string& condition) {
  std::vector<std::string> kept;
  kept.reserve(values.size());
  for (const std::string& each : values) kept.push_back(canonical(root, each));
  const std::string to = pointer(root, /*written=*/true);
  line_if(condition, values.size() == 1 ? text("{}[{}] = {};", to, code(at), kept[0])
                                        : text("store<{}>({} + ({}), {{{}}});", kept.size(), to,
                                               code(at), joined(kept, ", ")));
}

void Body::store_row(const Expr& row, const std::string& condition) {
  for (const Id id : group.roots) {
    if (ir[id].is<kind::Columns>() || group.per_element(ir[id])) continue;
    bind(id, value(id, row));
    if (fused.homes.contains(id)) store(id, row, {value(id, row)}, condition);
  }
}

void Body::store_elements(const std::function<Expr(std::int64_t)>& at, std::int64_t count,
                          const std::function<std::string(std::int64_t)>& condition,
                          const std::function<void(std::int64_t)>& before) {
  const std::vector<Id> roots = stored([&](const Node& node) { return group.per_element(node); });
  std::vector<std::vector<std::string>> values(roots.size());
  std::vector<std::vector<std::string>> unrounded(roots.size());
  for (std::int64_t lane = 0; lane < count; ++lane) {
    if (before) before(lane);
    for (std::size_t i = 0; i < roots.size(); ++i) {
      values[i].push_back(value(roots[i], at(lane)));
      if (target.on_gpu() && count % 2 == 0 && halves(ir, ir[roots[i]]))
        unrounded[i].push_back(value(ir[roots[i]].inputs[0], at(lane)));
    }
  }
  const bool together = at(0).steady_remainder(count) == 0 &&
                        at(count - 1) == at(0) + (count - 1) &&
                        condition(0) == condition(count - 1);
  for (std::size_t i = 0; i < roots.size(); ++i) {
    if (!together) {
      for (std::int64_t lane = 0; lane < count; ++lane)
        store(roots[i], at(lane), {values[i][lane]}, condition(lane));
    } else if (unrounded[i].empty()) {
      store(roots[i], at(0), values[i], condition(0));
    } else {
      line_if(condition(0),
              text("store_rounded<{}, {}>({} + ({}), {{{}}});", count, target.exact(),
                   pointer(roots[i], /*written=*/true), code(at(0)), joined(unrounded[i], ", ")));
    }
  }
}

std::vector<std::vector<Id>> Body::rounds() const {
  std::vector<std::vector<Id>> all;
  std::map<Id, std::size_t> ready;  // After so many.
  for (const Id id : group.roots) {
    std::size_t round = 0;
    for (const Access& access : fused.roots.all.at(id).accesses)
      round = std::max(round, ready[access.source]);
    if (ir[id].is<kind::Rows>()) {
      all.resize(std::max(all.size(), round + 1));
      all[round++].push_back(id);
    }
    ready[id] = round;
  }
  return all;
}

// Statements that load those which the code names.
std::string Body::device_symbols_read() {
  std::string statements;
  for (const auto& [name, id] : fused.lowered.device_symbols) {
    if (!names_symbol(code_, name)) continue;
    statements +=
        text("  const I {}{} = I({}[0]);\n", symbol_prefix, name, pointer(id, /*written=*/false));
  }
  return statements;
}

Part Body::finish(Function geometry, const std::string& title) && {
  // The host cannot count the blocks of a size that the device gives, so a few take turns.
  if (!known_to_host(geometry.blocks)) {
    code_ = text("  for (; block < {}; block += gridDim.x) {{\n{}{}  }}\n", code(geometry.blocks),
                 code_, target.on_gpu() ? "  __syncthreads();\n" : "");
  }
  code_.insert(0, device_symbols_read());
  if (target.may_start_early()) prefetch_small_arrays();
  geometry.prefetches = std::move(prefetches_);
  std::string parameters = "(unsigned block, char* shared";
  for (const Part::Pointer& each : pointers_) {
    const std::string type =
        each.map ? std::string(tensor_map_type)
                 : (each.written ? "" : "const ") + type_name(ir[each.node].dtype) + '*';
    parameters +=
        text(", {} {}p{}", type, each.map ? "" : "UNALIASED ", geometry.pointer_types.size());
    geometry.pointer_types.push_back(type);
    reach_ = std::max(reach_, ir[each.node].size.most());
  }
  const int bits = std::max(reach_, group.size.most()) < INT32_MAX - (1 << 16) ? 32 : 64;
  for (const auto& symbol : fused.lowered.host_symbols) {
    if (!names_symbol(code_, symbol.first)) continue;
    geometry.symbols.insert(symbol);
    parameters += text(", const i{} {}{}", bits, symbol_prefix, symbol.first);
  }
  geometry.code =
      text("{0}) {{\n  using I = i{1};\n  using U = u{1};\n{2}}}\n", parameters, bits, code_);

  computed_.insert(group.roots.begin(), group.roots.end());
  std::vector<std::pair<std::string, int>> tally;
  for (const Id id : computed_) {
    const std::string work = work_of(ir[id]);
    const auto found = std::ranges::find(tally, work, &decltype(tally)::value_type::first);
    ++(found == tally.end() ? tally.emplace_back(work, 0) : *found).second;
  }
  std::vector<std::string> works;
  works.reserve(tally.size());
  for (const auto& [work, count] : tally)
    works.push_back(count > 1 && !work.empty() ? text("{} {}", count, work) : work);
  return {std::move(geometry), std::move(pointers_), joined({title, joined(works, ", ")}, ": ")};
}

}  // namespace outlive::detail::codegen
