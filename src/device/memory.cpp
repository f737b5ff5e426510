#include "device/memory.hpp"

#include "backend/platform.hpp"

namespace outlive::detail {

Memory::Memory(const DeviceInfo& device, const DeviceOptions& options, Inventory& inventory)
    : host_(Pool::arena_size(options.pinned_limit)),
      device_(inventory, {options.memory_limit.value()},
              [&source = platform(device.backend), ordinal = device.ordinal](const Slab& slab) {
                return source.allocate(ordinal, slab.size);
              }),
      pinned_(
          inventory, {options.pinned_limit},
          [this](const Slab& slab) {
            File memory = File::in_memory("outlive-pinned", slab.size);
            host_.map(slab.offset, slab.size, memory, 0, Protection::read_write);
            return memory;
          },
          [this](const Slab& slab) {
            // A forked child keeps the mapping, so that it can read a HostBuffer.
            host_.discard(slab.offset, slab.size);
            host_.unmap(slab.offset, slab.size);
          }),
      // Hints apply to whole pages, so no two buffers share one. On a GPU the file goes unused,
      // and the arena is one allocation, which can have no gaps.
      managed_(inventory, {options.managed_limit, options.managed_limit, 64 << 10, /*gap=*/0},
               [](const Slab& slab) { return File::in_memory("outlive-managed", slab.size); }) {}

std::shared_ptr<Block> Memory::take(std::shared_ptr<Driver> owner, Placement placement,
                                    std::int64_t bytes, const Origin& origin) {
  const auto lease = pool(placement).take(placement, bytes, origin);
  if (!lease) return nullptr;
  auto block = std::make_shared<Block>(
      Allocation{{std::move(owner), lease->piece.slab}, lease->piece.offset, bytes, placement},
      pool(placement), *lease);
  block->shareable = origin.alone && !origin.memory;
  block->foreign = origin.memory != nullptr;
  return block;
}

}  // namespace outlive::detail
