// The code for one element of each kind of node.

#include <cmath>
#include <cstring>

#include "autodiff/sums.hpp"
#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {

std::string literal_of(const Tensor& element) {
  const std::string type = type_name(element.dtype());
  if (!is_float(element.dtype())) {
    const auto value = element.item<std::int64_t>();
    return value == INT64_MIN ? type + "(-9223372036854775807LL - 1)" : text("{}({})", type, value);
  }
  std::uint64_t bits = 0;
  std::memcpy(&bits, element.bytes().data(), element.bytes().size());
  if (element.bytes().size() == 2) return text("{}{{{:#x}}}", type, bits);
  const bool wide = element.dtype() == DType::f64;
  const auto value = element.item<double>();
  return std::isfinite(value) ? text("({:#a}{})", value, wide ? "" : "f")
                              : text("math::bit_cast<{}>({:#x}{})", type, bits, wide ? "ULL" : "U");
}

struct Body::Element {
  Body& body;
  Id id;
  const Expr& at;
  const Node& node = body.ir[id];
  std::string type = type_name(node.dtype);

  std::string operator()(const kind::Literal& literal) const { return literal_of(literal.element); }
  std::string operator()(const kind::Index& index) const {
    return body.let(type, body.code(index.place.at(at)));
  }
  std::string operator()(const kind::View& view) const { return input(0, view.place.at(at)); }
  std::string operator()(const kind::Copy& /*copy*/) const {
    return body.moved(node.inputs[0], at);
  }

  std::string operator()(const kind::Select& select) const {
    std::vector<std::string> tests;
    tests.reserve(select.guards.size());
    for (const auto& [place, extent] : select.guards)
      tests.push_back(body.all_inside({{place.at(at), extent}}));
    if (std::ranges::count(tests, "false") > 0) return body.moved(node.inputs[1], at);
    const std::string test = joined(tests, " && ");
    std::string inner = body.moved(node.inputs[0], at);
    if (test.empty()) return inner;
    const std::string outer = body.moved(node.inputs[1], at);
    return body.let(type, text("{} ? {} : {}", test, inner, outer));
  }

  std::string operator()(const kind::Map& map) const {
    std::vector<std::string> operands(node.inputs.size());
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = input(i, at);
    return body.let(type, text("op::{}({})", map.function, joined(operands, ", ")));
  }

  std::string operator()(const kind::Gelu& gelu) const {
    return body.let(type, text("gelu_tanh{}({})", gelu.slope ? "_slope" : "", input(0, at)));
  }

  std::string operator()(const kind::Convert& /*convert*/) const {
    return body.let(type, text("op::convert<{}>({})", type, input(0, at)));
  }

  std::string operator()(const kind::Bitcast& /*bitcast*/) const {
    return body.let(type, text("op::bitcast<{}>({})", type, body.moved(node.inputs[0], at)));
  }

  std::string operator()(const kind::After& /*after*/) const { return input(0, at); }

  std::string operator()(const kind::Draw& draw) const {
    const std::string seed = input(0, at / draw.each * 2);
    const std::string offset = input(0, at / draw.each * 2 + 1);
    return body.let(type,
                    text("draw<{}>({}, {}, {})", type, seed, offset, body.code(at % draw.each)));
  }

  std::string operator()(const kind::Gather& gather) const {
    return body.moved(node.inputs[0], body.picked(gather, node.inputs[1], at));
  }

  std::string operator()(const kind::Fold& fold) const {
    if (fold.in_order && (!fold.count.fixed() || fold.count.value() > 16)) {
      const std::string sum = body.fresh('v');
      body.line(text("{} {} = 0;", type, sum));
      body.line("UNROLL(8)");
      const Expr term = body.loop(fold.count);
      body.line(text("{} += {};", sum, input(0, term * node.size + at)));
      body.close();
      return sum;
    }
    std::vector<std::string> terms(fold.count.most());
    for (std::int64_t i = 0; i < std::ssize(terms); ++i) {
      terms[i] = input(0, Expr(i).inside(fold.count) * node.size + at);
      if (const std::string exists = body.all_inside({{i, fold.count}}); !exists.empty())
        terms[i] = body.let(type, text("{} ? {} : {}", exists, terms[i], identity(node)));
    }
    if (!fold.in_order) return body.pairwise(node, terms);
    for (std::size_t i = 1; i < terms.size(); ++i)
      terms[0] = body.combine(node, terms[0], terms[i]);
    return terms[0];
  }

  std::string operator()(const kind::Search& search) const {
    const auto [per_batch, extent, shift] = search.keys;
    return body.let(type, text("count_below({} + ({}), {}, i64({}) << {})",
                               body.pointer(node.inputs[0], /*written=*/false),
                               body.code(at / (extent + 1) * per_batch), body.code(per_batch),
                               body.code(at % (extent + 1)), shift));
  }

  // Neighbours that have the same updates share one loop over them.
  std::string operator()(const kind::Segments& segments) const {
    const auto [per_batch, extent, shift] = segments.keys;
    const Extent& inner = segments.inner;
    const bool shared =
        multiple_of(inner) % body.lanes == 0 && at.steady_remainder(body.lanes) == 0;
    const Expr outer = at / (inner * extent);
    const Expr batch = outer / segments.between;
    const Expr bound = batch * (extent + 1) + at / inner % extent;
    const std::string first = input(2, bound);
    const std::string last = input(2, bound + 1);
    std::vector<std::string> sums(shared ? body.lanes : 1);
    for (std::int64_t lane = 0; lane < std::ssize(sums); ++lane) {
      sums[lane] = body.fresh('v');
      body.line(text("{} {} = {};", type, sums[lane],
                     segments.combine == Primitive::add ? "0" : identity(node)));
      body.provide(id, at + lane, sums[lane]);
    }
    const std::string turn = body.fresh('j');
    body.line(text("UNROLL({})", sums.size() > 1 ? 4 : 8));
    body.open(text("for (I {0} = I({1}); {0} < I({2}); ++{0})", turn, first, last));
    const std::string key = input(1, batch * per_batch + Expr::variable(turn, per_batch));
    const Expr position =
        body.variable(text("I({} & {})", key, (std::int64_t{1} << shift) - 1), per_batch);
    for (std::int64_t lane = 0; lane < std::ssize(sums); ++lane) {
      const std::string update =
          input(0, (outer * per_batch + position) * inner + (at + lane) % inner);
      body.line(text("{0} = op::{1}({0}, {2});", sums[lane], segments.combine, update));
    }
    body.close();
    return sums[0];
  }

  // These are loaded, or else bound by the code that makes the threads work together.
  template <OneOf<kind::Given, kind::Constant, kind::Rows, kind::Columns, kind::Product,
                  kind::Merge, kind::Store, kind::Attention, kind::Call, kind::Result>
                Other>
  std::string operator()(const Other& /*kind*/) const {
    raise(ErrorKind::compile_error, "compile: a kernel reads a result before it has it");
  }

  std::string input(std::size_t which, const Expr& place) const {
    return body.value(node.inputs[which], place);
  }
};

std::string Body::compute(Id id, const Expr& at) {
  computed_.insert(id);
  return std::visit(Element{*this, id, at}, ir[id].kind);
}

Expr Body::picked(const kind::Gather& where, Id indices, const Expr& at) {
  const std::string index = value(indices, at);
  return where.place.at(at) +
         variable(text("I(inside<i64, u64>({}, {}))", index, code(where.extent)), where.extent) *
             where.stride;
}

std::string Body::identity(const Node& node) {
  return literal_of(identity_of(node.combine(), node.dtype));
}

std::string Body::combine(const Node& node, const std::string& a, const std::string& b) {
  return let(type_name(node.dtype), text("op::{}({}, {})", node.combine(), a, b));
}

std::string Body::pairwise(const Node& node, std::vector<std::string> terms) {
  for (std::size_t step = 1; step < terms.size(); step *= 2) {
    for (std::size_t i = 0; i + step < terms.size(); i += 2 * step)
      terms[i] = combine(node, terms[i], terms[i + step]);
  }
  return terms.front();
}

}  // namespace outlive::detail::codegen
