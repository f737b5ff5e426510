#include "command/graph/graph.hpp"

#include <algorithm>

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive {
namespace detail {

Graph make_graph(std::span<const Excerpt> excerpts, bool derived, OrderOf order_of) {
  std::vector<std::uint32_t> edges;
  for (const std::vector<std::uint32_t>& earlier : order_of(excerpts)) {
    edges.push_back(static_cast<std::uint32_t>(earlier.size()));
    edges.insert(edges.end(), earlier.begin(), earlier.end());
  }
  return graph_of(graph_command(std::as_bytes(std::span(edges)), excerpts, derived));
}

Program graph_command(std::span<const std::byte> edges, std::span<const Excerpt> excerpts,
                      bool derived) {
  Program whole;
  Recorder recorder(whole, Opcode::graph);
  recorder.value(derived);
  recorder.value(static_cast<std::uint32_t>(edges.size()));
  recorder.append(edges.data(), edges.size());
  for (const auto& [source, commands] : excerpts) recorder.nest(source, commands);
  recorder.commit();
  return whole;
}

Graph graph_of(Program command) {
  Graph graph;
  Internals::packed(graph) = std::make_shared<const Packed>(std::move(command));
  return graph;
}

const Program& whole_of(const Graph& graph, std::string_view operation) {
  if (!graph.valid()) refuse("{}: the Graph is empty: Device::record makes one", operation);
  return Internals::packed(graph)->whole();
}

void record(Program& program, const Graph& command) {
  whole_of(command, "graph");
  Packed::include(Internals::packed(command), program);
}

}  // namespace detail

std::int64_t Graph::size() const {
  const auto whole = detail::Step::first_of(detail::whole_of(*this, "size").bytes());
  return std::ssize(detail::steps_of(detail::WireGraph(whole.fields()).commands));
}

}  // namespace outlive
