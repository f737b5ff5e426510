#include "device/pool.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "core/layout.hpp"
#include "device/brief_lock.hpp"

namespace outlive::detail {
namespace {

// Small pieces have slabs of their own, so that one of them cannot keep a large slab from being
// freed.
constexpr std::int64_t largest_small_piece = 1 << 20;

}  // namespace

Pool::Pool(Inventory& inventory, Extent extent, Source source, Cleanup cleanup)
    : inventory_(inventory),
      extent_(extent),
      source_(std::move(source)),
      cleanup_(std::move(cleanup)),
      statistics_{.limit = extent.limit} {
  if (extent.arena > extent.gap) addresses_.give({extent.gap, extent.arena - extent.gap, 0});
}

std::int64_t Pool::arena_size(std::int64_t limit) { return 6 * round_up(limit, slab_granule); }

std::optional<Pool::Lease> Pool::take(Placement placement, std::int64_t bytes,
                                      const Origin& origin) {
  if (origin.alone) return take_alone(placement, bytes, origin.memory);
  const std::int64_t size = round_up(std::max<std::int64_t>(bytes, 1), extent_.alignment);
  const std::size_t kind = read_only(placement) ? 1 : origin.internal ? 2 : 0;
  const std::size_t heap = 2 * kind + (size > largest_small_piece ? 1U : 0U);
  // Once workers are short of room, a slab that they refused is of no use, and none is to be larger
  // than it must.
  std::function<bool(std::uint64_t)> refused;
  if (inventory_.has_seen_refusal()) {
    refused = [this](std::uint64_t slab) { return inventory_.was_refused(slab); };
    release_unused_if(refused);
  }
  auto lock = lock_briefly(mutex_);
  if (const auto piece = heaps_[heap].take(size, refused)) return count({*piece, heap});

  // Each slab costs a descriptor, so slabs grow with the heap and their number stays logarithmic.
  const std::int64_t least = round_up(size, slab_granule);
  std::int64_t ample = refused ? 0 : heap_sizes_[heap] / 8;
  lock.unlock();
  for (; ample > least; ample /= 2) {
    if (auto lease = grow(placement, heap, round_up(ample, slab_granule), size)) return lease;
  }
  return grow(placement, heap, least, size);
}

std::optional<Pool::Lease> Pool::take_alone(Placement placement, std::int64_t bytes,
                                            std::shared_ptr<const File> memory) {
  const auto slab =
      add_slab(placement, round_up(std::max<std::int64_t>(bytes, 1), slab_granule), memory);
  if (!slab) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  return count({*slab, 0, std::move(memory)});
}

// Makes the memory too, unless it is given.
std::optional<Heap::Piece> Pool::add_slab(Placement placement, std::int64_t size,
                                          std::shared_ptr<const File>& memory) {
  std::unique_lock lock(mutex_);
  if (size > statistics_.limit - statistics_.reserved) return std::nullopt;
  const auto place = addresses_.take(size + extent_.gap);
  if (!place) return std::nullopt;
  statistics_.reserved += size;
  lock.unlock();

  const Slab slab{place->offset, size, placement};
  try {
    if (!memory) memory = std::make_shared<const File>(source_(slab));
  } catch (const Error& error) {
    release(slab);
    if (error.kind() != ErrorKind::out_of_memory) throw;
    return std::nullopt;
  }
  const std::uint64_t name =
      inventory_.add({{.kind = Request::Kind::map_slab, .slab = slab},
                      [memory](const Bases&) { return memory->duplicate(); }});
  lock.lock();
  ++statistics_.slabs_made;
  return Heap::Piece{slab.offset, size, name};
}

std::optional<Pool::Lease> Pool::grow(Placement placement, std::size_t heap, std::int64_t slab_size,
                                      std::int64_t size) {
  std::shared_ptr<const File> memory;
  const auto whole = add_slab(placement, slab_size, memory);
  if (!whole) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  slabs_.emplace(whole->slab, Held{{whole->offset, slab_size, placement}, heap});
  heap_sizes_[heap] += slab_size;
  if (slab_size > size) heaps_[heap].give({whole->offset + size, slab_size - size, whole->slab});
  return count({{whole->offset, size, whole->slab}, heap});
}

Pool::Lease Pool::count(const Lease& lease) {
  ++statistics_.allocations;
  statistics_.in_use += lease.piece.size;
  statistics_.peak_in_use = std::max(statistics_.peak_in_use, statistics_.in_use);
  return lease;
}

void Pool::give(const Lease& lease) {
  if (owner_process_.has_forked()) return;
  if (lease.memory) remove(lease.piece.slab, {lease.piece.offset, lease.piece.size});
  const auto lock = lock_briefly(mutex_);
  if (!lease.memory) heaps_[lease.heap].give(lease.piece);
  statistics_.in_use -= lease.piece.size;
}

std::uint64_t Pool::trim() {
  release_unused();
  return last_removal_.exchange(0);
}

void Pool::release_unused_if(const std::function<bool(std::uint64_t)>& wanted) {
  std::vector<std::pair<std::uint64_t, Slab>> unused;
  std::unique_lock lock(mutex_);
  std::erase_if(slabs_, [&](const auto& entry) {
    const auto& [slab, heap] = entry.second;
    if (!wanted(entry.first) || !heaps_[heap].take_whole({slab.offset, slab.size, entry.first}))
      return false;
    heap_sizes_[heap] -= slab.size;
    unused.emplace_back(entry.first, slab);
    return true;
  });
  lock.unlock();

  for (const auto& [name, slab] : unused) remove(name, slab);
}

void Pool::remove(std::uint64_t name, const Slab& slab) {
  // First, so that workers unmap these addresses before they map another slab there.
  last_removal_ = inventory_.remove(name);
  release(slab);
}

void Pool::release(const Slab& slab) {
  if (cleanup_) cleanup_(slab);
  const std::scoped_lock lock(mutex_);
  addresses_.give({slab.offset, slab.size + extent_.gap, 0});
  statistics_.reserved -= slab.size;
}

MemoryUse Pool::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

}  // namespace outlive::detail
