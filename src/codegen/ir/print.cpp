#include "codegen/ir/print.hpp"

#include "codegen/ir/attention.hpp"
#include "core/quoting.hpp"

namespace outlive::detail::codegen {
namespace {

std::string words(const SortedKeys& keys) {
  return text("per_batch={} extent={} shift={}", keys.per_batch, keys.extent, keys.shift);
}

std::string words(const kind::Given& given) {
  return text("given {} {}", quoted_in_hex(given.name), given.shape);
}
std::string words(const kind::Constant& /*constant*/) { return "constant"; }
std::string words(const kind::Literal& literal) {
  return is_float(literal.element.dtype())
             ? text("literal {}", literal.element.item<double>())
             : text("literal {}", literal.element.item<std::int64_t>());
}
std::string words(const kind::Index& index) { return text("index [{}]", index.place.code()); }
std::string words(const kind::View& view) { return text("view [{}]", view.place.code()); }
std::string words(const kind::Copy& /*copy*/) { return "copy"; }
std::string words(const kind::Map& map) { return std::string(to_string(map.function)); }
std::string words(const kind::Convert& /*convert*/) { return "convert"; }
std::string words(const kind::Gelu& gelu) { return gelu.slope ? "gelu_tanh_slope" : "gelu_tanh"; }
std::string words(const kind::Bitcast& /*bitcast*/) { return "bitcast"; }
std::string words(const kind::After& /*after*/) { return "after"; }
std::string words(const kind::Draw& draw) { return text("draw each={}", draw.each); }
std::string words(const kind::Search& search) { return "search " + words(search.keys); }
std::string words(const kind::Result& result) { return text("result {}", result.which); }

std::string words(const kind::Select& select) {
  std::string all = "select";
  for (const auto& [place, extent] : select.guards)
    all += text(" [{} in {}]", place.code(), extent);
  return all;
}

std::string words(const kind::Gather& gather) {
  return text("gather [{}] stride={} extent={}", gather.place.code(), gather.stride, gather.extent);
}

std::string words(const kind::Store& store) { return "store, as " + words(store.where); }

std::string words(const kind::Fold& fold) {
  return text("fold {} count={}{}", fold.combine, fold.count, fold.in_order ? " in_order" : "");
}

std::string words(const kind::Segments& segments) {
  return text("segments {} {} inner={} between={}", segments.combine, words(segments.keys),
              segments.inner, segments.between);
}

std::string words(const kind::Rows& rows) {
  return text("rows {} columns={}", rows.combine, rows.columns) + (rows.running ? " running" : "");
}

std::string words(const kind::Columns& columns) {
  return text("columns {} columns={} band={}", columns.combine, columns.columns, columns.band) +
         (columns.running ? " running" : "");
}

std::string words(const kind::Product& product) {
  constexpr std::array kernels{"", " emulated", " mma", " wgmma"};
  return text("product batch={} m={} k={} n={} parts={}{}{}", product.batch, product.m, product.k,
              product.n, product.parts,
              product.parts != 1 ? text(" of {}", product.part_length) : "",
              kernels.at(static_cast<std::size_t>(product.kernel)));
}

std::string words(const kind::Merge& merge) {
  return text("merge per_batch={} run={} fan={}", merge.per_batch, merge.run, merge.fan);
}

std::string words(const kind::Attention& attention) {
  std::string all = attention.launch->title();
  for (const auto& [array, place] : attention.launch->inputs)
    all += text(" {}+{}", place.window.strides, place.window.offset);
  return all;
}

std::string words(const kind::Call& call) {
  std::string all = "call " + quoted_in_hex(call.title);
  for (const Window& window : call.operands) all += text(" {}+{}", window.strides, window.offset);
  return all;
}

}  // namespace

std::string print(const Node& node) {
  std::string line = text("{}[{}] = {}", node.dtype, node.size,
                          std::visit([](const auto& kind) { return words(kind); }, node.kind));
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    line += text("{}%{}", i == 0 ? " (" : ", ", node.inputs[i]);
  return node.inputs.empty() ? line : line + ')';
}

std::string print(const Lowered& lowered, const std::map<Id, std::string>& notes) {
  const Ir& ir = lowered.ir;
  std::vector<bool> needed(ir.size());
  std::string ending;
  for (const auto& [id, note] : notes) needed[id] = true;
  for (const Id check : lowered.checks) needed[check] = true;
  for (const Id output : lowered.outputs) {
    needed[output] = true;
    ending += text("output %{}\n", output);
  }
  for (const auto& [given, value] : lowered.updates) {
    needed[given] = true;
    needed[value] = true;
    ending += text("update %{} to %{}\n", given, value);
  }
  for (Id id = ir.size(); id-- > 0;) {
    for (const Id input : ir[id].inputs) needed[input] = needed[input] || needed[id];
  }
  std::string all;
  for (Id id = 0; id < ir.size(); ++id) {
    if (!needed[id]) continue;
    all += text("%{}: {}{}\n", id, print(ir[id]), notes.contains(id) ? "  // " + notes.at(id) : "");
  }
  return all + ending;
}

}  // namespace outlive::detail::codegen
