#include "codegen/emit/product/prefetch.hpp"

namespace outlive::detail::codegen {
namespace {

// A product with more of both is not bound by memory, nor by its latency.
constexpr std::int64_t max_uses = 256;
constexpr double max_steps = 0x1p30;

// A thread waits until memory has accepted its requests, so more would hold up the product. Of a
// weight that is too large to take whole, each block gets its first terms.
constexpr std::int64_t max_whole_bytes = 9 << 20;
constexpr std::int64_t first_bytes = 3 << 20;
constexpr std::int64_t max_outers = 16384;  // The blocks that start first take no more.

// Of a or b, if the plan is given that, and it lies in rows.
std::optional<Prefetch> start_of(const Ir& ir, const Problem& problem, std::size_t which) {
  const Id factor = problem.node.inputs[which];
  const Extents shape = which == 0 ? Extents{problem.m, problem.k} : Extents{problem.k, problem.n};
  if (problem.batch != 1 || !ir[ir.base(factor)].is_leaf() || !shape.fixed()) return std::nullopt;
  const std::optional<Window> window = ir.window(factor, shape);
  if (!window || !window->strides.fixed() || !window->offset.fixed()) return std::nullopt;
  const std::size_t inner = window->strides[1] == 1 ? 1 : 0;
  const std::int64_t size = element_size(ir[factor].dtype);
  Prefetch part{.bytes = shape[inner].value() * size / 16 * 16,
                .rows = shape[1 - inner].value(),
                .pitch = window->strides[1 - inner].value() * size,
                .offset = window->offset.value() * size};
  if (window->strides[inner] != 1 || part.bytes == 0 || (part.pitch | part.offset) % 16 != 0)
    return std::nullopt;
  if (part.rows * part.bytes > max_whole_bytes) {
    if (const bool along_k = inner == 1 - which; along_k) {
      part.rows = std::min(part.rows, max_outers);
      part.bytes = std::min(part.bytes, ceiling(first_bytes / part.rows, 256) * 256);
    } else {
      part.bytes = std::min(part.bytes, max_outers * size);
      part.rows = std::min(part.rows, first_bytes / part.bytes);
    }
  }
  if (part.bytes == part.pitch) part.bytes *= std::exchange(part.rows, 1);
  return part;
}

}  // namespace

void prefetch_weights(Body& body, const Problem& problem) {
  const double steps =
      static_cast<double>((problem.m * problem.n).most()) * static_cast<double>(problem.k.most());
  for (const std::size_t which : {0, 1}) {
    if ((which == 0 ? problem.n : problem.m).most() > max_uses && steps > max_steps) continue;
    if (const std::optional<Prefetch> part = start_of(body.ir, problem, which))
      body.prefetch(body.ir.base(problem.node.inputs[which]), *part);
  }
}

}  // namespace outlive::detail::codegen
