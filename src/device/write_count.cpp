#include "device/write_count.hpp"

#include "core/internals.hpp"
#include "device/block.hpp"

namespace outlive::detail {

std::optional<std::uint64_t> write_count(const View& view) {
  const auto& block = static_cast<const Block&>(*Internals::allocation(view));
  const bool exposed =
      block.shareable || block.foreign || block.mapped || block.placement == Placement::managed;
  if (exposed && !read_only(block.placement)) return std::nullopt;
  return block.writes_submitted.load();
}

}  // namespace outlive::detail
