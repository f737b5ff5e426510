// Kernels that write where their data tells them to.

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {
namespace {

// Calls `write` with an element of the group's domain. A thread of a GPU has one, and a task of the
// CPU a run of them.
Function for_each_element(Body& body, const std::function<void(const Expr&)>& write) {
  const bool on_gpu = body.target.on_gpu();
  const std::int64_t each = on_gpu ? 256 : 1024;
  const Extent& size = body.group.size;
  const Extent blocks = ceiling(size, each);
  const Expr first = body.variable("block", blocks) * each;
  const Expr at = first + (on_gpu ? body.variable("threadIdx.x", each) : body.loop(each));
  const std::string exists = body.all_inside({{at, size}});
  body.open(text("if ({})", exists.empty() ? "true" : exists));
  write(body.variable(body.code(at), size));
  body.close();
  if (!on_gpu) body.close();
  return {.blocks = blocks, .threads = on_gpu ? each : 1};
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
  Function geometry = for_each_element(body, [&](const Expr& at) {
    const Expr place = body.picked(where, node.inputs[1], at);
    body.store(id, place, {body.moved(node.inputs[2], at)});
  });
  const std::string title = text("{} of {}", body.group.title(), node.size);
  return std::move(body).finish(std::move(geometry), title);
}

}  // namespace outlive::detail::codegen
