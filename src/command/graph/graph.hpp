#pragma once

#include <outlive/graph.hpp>

#include "command/graph/wire.hpp"
#include "command/program.hpp"

namespace outlive::detail {

// Whole commands of an expanded program.
struct Excerpt {
  const Program& source;
  std::span<const std::byte> commands;
};

// The least order that keeps the results: by byte range, and without most edges that others imply.
Order find_order(std::span<const Excerpt> excerpts);

// The order in which each command waits for the one before it.
Order serial_order(std::span<const Excerpt> excerpts);

using OrderOf = Order (*)(std::span<const Excerpt>);

Graph make_graph(std::span<const Excerpt> excerpts, bool derived, OrderOf order_of = find_order);

// The two halves of that, for an order that is already known.
Program graph_command(std::span<const std::byte> edges, std::span<const Excerpt> excerpts,
                      bool derived);
Graph graph_of(Program command);

// Refuses a Graph that refers to nothing.
const Program& whole_of(const Graph& graph, std::string_view operation);

}  // namespace outlive::detail
