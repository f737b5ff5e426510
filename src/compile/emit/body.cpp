#include "compile/emit/body.hpp"

#include <cmath>
#include <cstring>

namespace outlive::detail::compiler {
namespace {

std::string literal_of(const Tensor& element) {
  const std::string type = type_name(element.dtype());
  if (!is_float(element.dtype())) {
    const auto value = element.item<std::int64_t>();
    return value == INT64_MIN ? "(-9223372036854775807LL - 1)" : text("{}({})", type, value);
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, element.bytes().data(), element.bytes().size());
  if (element.bytes().size() == 2) return text("{}{{{:#x}}}", type, bits);
  const bool wide = element.dtype() == DType::f64;
  const auto value = element.item<double>();
  return std::isfinite(value) ? text("({:#a}{})", value, wide ? "" : "f")
                              : text("math::bit_cast<{}>({:#x}{})", type, bits, wide ? "ULL" : "U");
}

std::string joined(const std::vector<std::string>& parts, const char* between) {
  std::string all;
  for (const std::string& part : parts) {
    if (!part.empty()) all += (all.empty() ? "" : between) + part;
  }
  return all;
}

// In `describe`; empty for what is no work.
std::string work_of(const Node& node) {
  std::string combining = node.name == "add" ? "sum" : node.name;
  switch (node.kind) {
    case Kind::map: return node.name == "same" ? "" : node.name;
    case Kind::select: return "pad";
    case Kind::draw: return "uniform";
    case Kind::gather: return "gather";
    case Kind::fold: return combining;
    case Kind::search: return "search";
    case Kind::segments: return "scatter";
    case Kind::rows: return combining + " of rows";
    case Kind::columns: return combining + " of columns";
    default: return "";
  }
}

}  // namespace

std::string type_name(DType dtype) {
  return dtype == DType::boolean ? "bool" : std::string(to_string(dtype));
}

Body::Body(const Fused& of, const Group& part, const Target& on)
    : fused(of), ir(of.ir()), group(part), target(on) {}

void Body::line(const std::string& statement) {
  code_.append(2 * scopes_.size(), ' ').append(statement) += '\n';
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

Expr Body::variable(const std::string& expression, std::int64_t extent) {
  return extent == 1 ? 0 : Expr::variable(let("I", expression), extent);
}

Expr Body::loop(std::int64_t extent) {
  const std::string name = fresh('j');
  reach_ = std::max(reach_, extent);
  open(text("for (I {0} = 0; {0} < {1}; ++{0})", name, extent));
  return Expr::variable(name, extent);
}

std::string Body::all_inside(std::initializer_list<std::pair<Expr, std::int64_t>> places) {
  std::vector<std::string> tests;
  for (const auto& [place, extent] : places) {
    code(place);
    tests.push_back(place.is_inside(extent));
  }
  return joined(tests, " && ");
}

bool Body::is_own(Id id) const {
  return std::ranges::binary_search(group.roots, id) ||
         (!ir[id].is_leaf() && !fused.roots.all.contains(id));
}

std::string Body::value(Id id, const Expr& at) {
  if (const auto found = bound_.find(id); found != bound_.end()) return found->second;
  if (at.unwieldy()) return value(id, named(at));
  const std::string key = text("{}@{}", id, at.code());
  for (const auto& scope : scopes_) {
    if (const auto found = scope.find(key); found != scope.end()) return found->second;
  }
  const std::string name = is_own(id) ? compute(id, at) : load(id, at);
  return scopes_.back()[key] = name;
}

std::string Body::pointer(Id id, bool written) {
  id = fused.storage(id);
  auto found = std::ranges::find(pointers_, id, &Part::Pointer::node);
  if (found == pointers_.end()) found = pointers_.insert(found, {id});
  (written ? found->written : found->read) = true;
  return text("p{}", found - pointers_.begin());
}

std::string Body::load(Id id, const Expr& at) {
  const Node& node = ir[id];
  const std::string type = type_name(node.dtype);
  const std::int64_t count = std::min<std::int64_t>(lanes, 16 / element_size(node.dtype));
  if (count == 1 || !at.steps_by(count) || node.size % count != 0)
    return let(type, text("{}[{}]", pointer(id, /*written=*/false), code(at)));
  const std::int64_t lane = at.constant() % count;
  return text("{}.at[{}]",
              let("auto", text("load<{}>({} + ({}))", count, pointer(id, /*written=*/false),
                               code(at - lane))),
              lane);
}

// Arithmetic gives one NaN. No op tells NaNs apart but those that move bits, so only they and the
// stores see to that.
std::string Body::canonical(Id id, const std::string& name) {
  const Id base = ir.base(id);
  const Node& node = ir[base];
  const bool arithmetic = node.kind == Kind::map || node.kind >= Kind::fold;
  if (!target.exact() || !is_float(node.dtype) || !arithmetic || !is_own(base)) return name;
  return let(type_name(node.dtype), text("canonical({})", name));
}

std::string Body::moved(Id id, const Expr& at) { return canonical(id, value(id, at)); }

std::string Body::compute(Id id, const Expr& at) {
  const Node& node = ir[id];
  const std::string type = type_name(node.dtype);
  const std::vector<std::int64_t>& numbers = node.numbers;
  computed_.insert(id);
  switch (node.kind) {
    case Kind::literal: return literal_of(node.tensor);
    case Kind::index: return let(type, code(node.places[0].at(at)));
    case Kind::view: return value(node.inputs[0], node.places[0].at(at));
    case Kind::copy: return moved(node.inputs[0], at);
    case Kind::select: return selection(node, at);
    case Kind::fold: return folding(node, at);
    case Kind::segments: return scattering(node, at);
    case Kind::map: {
      std::vector<std::string> operands;
      operands.reserve(node.inputs.size());
      for (const Id input : node.inputs) operands.push_back(value(input, at));
      return let(type,
                 text("op::{}{}({})", node.name, node.name == "convert" ? "<" + type + ">" : "",
                      joined(operands, ", ")));
    }
    case Kind::draw: {
      const std::string seed = value(node.inputs[0], 0);
      const std::string offset = value(node.inputs[0], 1);
      return let(type, text("draw<{}>({}, {}, {})", type, seed, offset, code(at)));
    }
    case Kind::gather: {
      const Expr index = variable(
          text("I(inside<i64, u64>({}, {}))", value(node.inputs[1], at), numbers[1]), numbers[1]);
      return moved(node.inputs[0], node.places[0].at(at) + index * numbers[0]);
    }
    case Kind::search:
      return let(
          type, text("count_below({} + ({}), {}, i64({}) << {})",
                     pointer(node.inputs[0], /*written=*/false), code(at / numbers[1] * numbers[0]),
                     numbers[0], code(at % numbers[1]), numbers[2]));
    default: raise(ErrorKind::compile_error, "compile: a kernel reads a result before it has it");
  }
}

std::string Body::selection(const Node& node, const Expr& at) {
  std::vector<std::string> tests;
  tests.reserve(node.places.size());
  for (std::size_t i = 0; i < node.places.size(); ++i)
    tests.push_back(all_inside({{node.places[i].at(at), node.numbers[i]}}));
  if (std::ranges::count(tests, "false") > 0) return moved(node.inputs[1], at);
  const std::string test = joined(tests, " && ");
  std::string inner = moved(node.inputs[0], at);
  if (test.empty()) return inner;
  const std::string outer = moved(node.inputs[1], at);
  return let(type_name(node.dtype), text("{} ? {} : {}", test, inner, outer));
}

std::string Body::identity(const Node& node) {
  const double beyond = node.name == "maximum" ? -HUGE_VAL : HUGE_VAL;
  if (node.dtype == DType::boolean) return beyond > 0 ? "true" : "false";
  return literal_of(Tensor(node.name == "add" ? -0.0 : beyond).cast(node.dtype));
}

std::string Body::combine(const Node& node, const std::string& a, const std::string& b) {
  return let(type_name(node.dtype), text("op::{}({}, {})", node.name, a, b));
}

std::string Body::pairwise(const Node& node, std::vector<std::string> terms) {
  for (std::size_t step = 1; step < terms.size(); step *= 2) {
    for (std::size_t i = 0; i + step < terms.size(); i += 2 * step)
      terms[i] = combine(node, terms[i], terms[i + step]);
  }
  return terms.front();
}

std::string Body::folding(const Node& node, const Expr& at) {
  const std::int64_t count = node.numbers[0];
  const bool in_order = node.numbers[1] != 0;
  if (in_order && count > 16) {
    const std::string sum = fresh('v');
    line(text("{} {} = 0;", type_name(node.dtype), sum));
    line("UNROLL(8)");
    const Expr term = loop(count);
    line(text("{} += {};", sum, value(node.inputs[0], term * node.size + at)));
    close();
    return sum;
  }
  std::vector<std::string> terms(count);
  for (std::int64_t i = 0; i < count; ++i) terms[i] = value(node.inputs[0], at + i * node.size);
  if (!in_order) return pairwise(node, terms);
  for (std::int64_t i = 1; i < count; ++i) terms[0] = combine(node, terms[0], terms[i]);
  return terms[0];
}

std::string Body::scattering(const Node& node, const Expr& at) {
  const std::int64_t per_batch = node.numbers[0];
  const std::int64_t bounds = node.numbers[1];
  const std::int64_t inner = node.numbers[3];
  const Expr outer = at / (inner * (bounds - 1));
  const Expr batch = outer / node.numbers[4];
  const Expr bound = batch * bounds + at / inner % (bounds - 1);
  const std::string first = value(node.inputs[2], bound);
  const std::string last = value(node.inputs[2], bound + 1);
  const std::string sum = fresh('v');
  const std::string turn = fresh('j');
  line(text("{} {} = 0;", type_name(node.dtype), sum));
  line("UNROLL(8)");
  open(text("for (I {0} = I({1}); {0} < I({2}); ++{0})", turn, first, last));
  const std::string key =
      value(node.inputs[1], batch * per_batch + Expr::variable(turn, per_batch));
  const Expr position =
      variable(text("I({} & {})", key, (std::int64_t{1} << node.numbers[2]) - 1), per_batch);
  const std::string update =
      value(node.inputs[0], (outer * per_batch + position) * inner + at % inner);
  line(text("{0} = op::{1}({0}, {2});", sum, node.name, update));
  close();
  return sum;
}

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
  line((condition.empty() ? "" : text("if ({}) ", condition)) +
       (values.size() == 1 ? text("{}[{}] = {};", to, code(at), kept[0])
                           : text("store<{}>({} + ({}), {{{}}});", kept.size(), to, code(at),
                                  joined(kept, ", "))));
}

void Body::store_row(const Expr& row, const std::string& condition) {
  for (const Id id : group.roots) {
    if (ir[id].kind == Kind::columns || group.per_element(ir[id])) continue;
    bind(id, value(id, row));
    if (fused.homes.contains(id)) store(id, row, {bound_[id]}, condition);
  }
}

void Body::store_elements(const std::function<Expr(std::int64_t)>& at, std::int64_t count,
                          const std::function<std::string(std::int64_t)>& condition,
                          const std::function<void(std::int64_t)>& before) {
  const std::vector<Id> roots = stored([&](const Node& node) { return group.per_element(node); });
  std::vector<std::vector<std::string>> values(roots.size());
  for (std::int64_t lane = 0; lane < count; ++lane) {
    if (before) before(lane);
    for (std::size_t i = 0; i < roots.size(); ++i) values[i].push_back(value(roots[i], at(lane)));
  }
  const bool together = at(0).steps_by(count) && at(0).constant() % count == 0 &&
                        at(count - 1) == at(0) + (count - 1) &&
                        condition(0) == condition(count - 1);
  for (std::size_t i = 0; i < roots.size(); ++i) {
    if (together) store(roots[i], at(0), values[i], condition(0));
    for (std::int64_t lane = 0; lane < count && !together; ++lane)
      store(roots[i], at(lane), {values[i][lane]}, condition(lane));
  }
}

std::vector<std::vector<Id>> Body::rounds() const {
  std::vector<std::vector<Id>> all;
  std::map<Id, std::size_t> ready;  // After so many.
  for (const Id id : group.roots) {
    std::size_t round = 0;
    for (const Access& access : fused.roots.all.at(id).accesses)
      round = std::max(round, ready[access.source]);
    if (ir[id].kind == Kind::rows) {
      all.resize(std::max(all.size(), round + 1));
      all[round++].push_back(id);
    }
    ready[id] = round;
  }
  return all;
}

Part Body::finish(Function geometry, const std::string& title) && {
  std::string parameters = "(const unsigned block, char* shared";
  for (const Part::Pointer& each : pointers_) {
    const std::string type = (each.written ? "" : "const ") + type_name(ir[each.node].dtype) + '*';
    parameters += text(", {} __restrict__ p{}", type, geometry.pointer_types.size());
    geometry.pointer_types.push_back(type);
    reach_ = std::max(reach_, ir[each.node].size);
  }
  const int bits = std::max(reach_, group.size) < INT32_MAX - (1 << 16) ? 32 : 64;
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

Part merge_pass(Body body) {
  const Id id = body.group.roots[0];
  const Node& node = body.ir[id];
  const std::int64_t threads = body.target.on_gpu() ? 256 : 1;
  const std::string from = body.pointer(node.inputs[0], /*written=*/false);
  const std::string to = body.pointer(id, /*written=*/true);
  body.line(text("merge_runs<{}, {}, {}, {}>({}, {}, block);", node.size, node.numbers[0],
                 node.numbers[1], node.numbers[2], from, to));
  return std::move(body).finish({.blocks = ceiling(node.size, 256), .threads = threads},
                                text("a pass of the sort of {} indices", node.size));
}

}  // namespace outlive::detail::compiler
