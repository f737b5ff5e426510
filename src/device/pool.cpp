#include "device/pool.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/platform.hpp"
#include "core/layout.hpp"

namespace outlive::detail {
namespace {

// What cudaMalloc gives, and so what libraries and kernels are tuned for.
constexpr std::int64_t alignment = 256;

// Small pieces have slabs of their own, so that one of them cannot keep a large slab from being
// freed.
constexpr std::int64_t largest_small_piece = 1 << 20;

}  // namespace

Pool::Pool(Inventory& inventory, std::int64_t limit, Source source, Cleanup cleanup)
    : inventory_(inventory),
      source_(std::move(source)),
      cleanup_(std::move(cleanup)),
      statistics_{.limit = limit} {
  addresses_.give({0, arena_size(limit), 0});
}

std::int64_t Pool::arena_size(std::int64_t limit) { return 4 * round_up(limit, slab_granule); }

std::optional<Pool::Lease> Pool::take(Placement placement, std::int64_t bytes) {
  const std::int64_t size = round_up(std::max<std::int64_t>(bytes, 1), alignment);
  const std::size_t heap =
      (read_only(placement) ? 2U : 0U) + (size > largest_small_piece ? 1U : 0U);
  std::unique_lock lock(mutex_);
  if (const auto piece = heaps_[heap].take(size)) return count({*piece, heap});

  // Each slab costs a descriptor, so slabs grow with the heap and their number stays logarithmic.
  const std::int64_t least = round_up(size, slab_granule);
  std::int64_t ample = heap_sizes_[heap] / 8;
  lock.unlock();
  for (; ample > least; ample /= 2) {
    if (auto lease = grow(placement, heap, round_up(ample, slab_granule), size)) return lease;
  }
  return grow(placement, heap, least, size);
}

std::optional<Pool::Lease> Pool::grow(Placement placement, std::size_t heap, std::int64_t slab_size,
                                      std::int64_t size) {
  std::unique_lock lock(mutex_);
  if (slab_size > statistics_.limit - statistics_.reserved) return std::nullopt;
  const auto place = addresses_.take(slab_size);
  if (!place) return std::nullopt;
  statistics_.reserved += slab_size;
  lock.unlock();

  const Slab slab{place->offset, slab_size, placement};
  std::uint64_t name = 0;
  try {
    name = inventory_.add({{.kind = Request::Kind::map_slab, .slab = slab},
                           [memory = std::make_shared<File>(source_(slab))](const Bases&) {
                             return memory->duplicate();
                           }});
  } catch (const Error& error) {
    release(slab);
    if (error.kind() != ErrorKind::out_of_memory) throw;
    return std::nullopt;
  }

  lock.lock();
  slabs_.emplace(name, Held{slab, heap});
  heap_sizes_[heap] += slab_size;
  ++statistics_.slabs_made;
  if (slab_size > size) heaps_[heap].give({slab.offset + size, slab_size - size, name});
  return count({{slab.offset, size, name}, heap});
}

Pool::Lease Pool::count(const Lease& lease) {
  ++statistics_.allocations;
  statistics_.in_use += lease.piece.size;
  statistics_.peak_in_use = std::max(statistics_.peak_in_use, statistics_.in_use);
  return lease;
}

void Pool::give(const Lease& lease) {
  const std::scoped_lock lock(mutex_);
  heaps_[lease.heap].give(lease.piece);
  statistics_.in_use -= lease.piece.size;
}

std::uint64_t Pool::trim() {
  std::vector<std::pair<std::uint64_t, Slab>> unused;
  std::unique_lock lock(mutex_);
  std::erase_if(slabs_, [&](const auto& entry) {
    const auto& [slab, heap] = entry.second;
    if (!heaps_[heap].take_whole({slab.offset, slab.size, entry.first})) return false;
    heap_sizes_[heap] -= slab.size;
    unused.emplace_back(entry.first, slab);
    return true;
  });
  lock.unlock();

  std::uint64_t version = 0;
  for (const auto& [name, slab] : unused) {
    // First, so that workers unmap these addresses before they map another slab there.
    version = inventory_.remove(name);
    release(slab);
  }
  return version;
}

void Pool::release(const Slab& slab) {
  if (cleanup_) cleanup_(slab);
  const std::scoped_lock lock(mutex_);
  addresses_.give({slab.offset, slab.size, 0});
  statistics_.reserved -= slab.size;
}

PoolStatistics Pool::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

}  // namespace outlive::detail
