// Kernels that write where their data tells them to.

#include <numeric>

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {
namespace {

// Calls `write` with the first of `body.lanes` elements of the group's domain. A thread of a GPU
// has so many, and a task of the CPU a run of such.
Function for_each_element(Body& body, const std::function<void(const Expr&)>& write) {
  const bool on_gpu = body.target.on_gpu();
  const std::int64_t each = on_gpu ? 256 : 1024;
  const Extent size = body.group.size / body.lanes;
  const Extent blocks = ceiling(size, each);
  const Expr first = body.variable("block", blocks) * each;
  const Expr at = first + (on_gpu ? body.variable("threadIdx.x", each) : body.loop(each));
  const std::string exists = body.all_inside({{at, size}});
  body.open(text("if ({})", exists.empty() ? "true" : exists));
  write(body.variable(body.code(at), size) * body.lanes);
  body.close();
  if (!on_gpu) body.close();
  return {.blocks = blocks, .threads = on_gpu ? each : 1};
}

// How many neighbours a thread stores at once. A small store is quicker with more threads.
std::int64_t lanes_of_store(const Body& body, const Node& node) {
  constexpr std::int64_t enough_threads = 1 << 15;
  const kind::Gather& where = node.as<kind::Store>().where;
  const Extent& size = body.group.size;
  if (!body.target.on_gpu()) return 1;
  const std::int64_t most = std::min<std::int64_t>(
      16 / element_size(node.dtype), power_of_two_from(ceiling(size.most(), enough_threads)));
  // Those of a run of `stride` share their index.
  return std::gcd(most, std::gcd(multiple_of(where.stride), multiple_of(size)));
}

}  // namespace

Part merge_pass(Body body) {
  const Id id = body.group.roots[0];
  const Node& node = body.ir[id];
  const auto& merge = node.as<kind::Merge>();
  const std::string from = body.pointer(node.inputs[0], /*written=*/false);
  const std::string to = body.pointer(id, /*written=*/true);
  Function geometry = for_each_element(body, [&](const Expr& at) {
    body.line(text("{0}[merged_place<{1}, {2}>({3}, {4}, {5})] = {3}[{5}];", to, merge.run,
                   merge.fan, from, body.code(merge.per_batch), body.code(at)));
  });
  return std::move(body).finish(std::move(geometry),
                                text("a pass of the sort of {} indices", node.size));
}

Part store_pass(Body body) {
  const Id id = body.group.roots[0];
  const Node& node = body.ir[id];
  const kind::Gather& where = node.as<kind::Store>().where;
  body.pointer(id, /*written=*/false);  // What it does not overwrite stays.
  body.lanes = lanes_of_store(body, node);
  Function geometry = for_each_element(body, [&](const Expr& at) {
    const Expr place = body.picked(where, node.inputs[1], at);
    std::vector<std::string> updates(body.lanes);
    for (std::int64_t lane = 0; lane < body.lanes; ++lane)
      updates[lane] = body.moved(node.inputs[2], at + lane);
    body.store(id, place, updates);
  });
  const std::string title = text("{} of {}", body.group.title(), node.size);
  return std::move(body).finish(std::move(geometry), title);
}

}  // namespace outlive::detail::codegen
