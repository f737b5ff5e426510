#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include <outlive/health.hpp>

#include "device/heap.hpp"
#include "device/inventory.hpp"

namespace outlive::detail {

// A caching allocator for one arena, the device's or the host's. It takes slabs from the system,
// lists them in the inventory, and keeps them until `trim`. Any thread may call. No lock is held
// while the system is asked, so giving a piece back never waits for a driver.
class Pool {
 public:
  // Makes the memory of a slab, or throws `out_of_memory`.
  using Source = std::function<File(const Slab&)>;

  // Undoes what the source did besides returning a file.
  using Cleanup = std::function<void(const Slab&)>;

  struct Lease {
    Heap::Piece piece;
    std::size_t heap = 0;
  };

  Pool(Inventory& inventory, std::int64_t limit, Source source, Cleanup cleanup = {});

  // The addresses that a pool with this limit needs. Freed slabs leave holes, hence the margin.
  static std::int64_t arena_size(std::int64_t limit);

  // Nothing if neither the cache nor a new slab has room.
  std::optional<Lease> take(Placement placement, std::int64_t bytes);
  void give(const Lease& lease);

  // Releases unused slabs. Their memory is free once all workers have reached the version that this
  // returns; 0 if there were none.
  std::uint64_t trim();

  PoolStatistics statistics() const;

 private:
  struct Held {
    Slab slab;
    std::size_t heap;
  };

  std::optional<Lease> grow(Placement placement, std::size_t heap, std::int64_t slab_size,
                            std::int64_t size);
  Lease count(const Lease& lease);
  void release(const Slab& slab);

  Inventory& inventory_;
  Source source_;
  Cleanup cleanup_;
  mutable std::mutex mutex_;
  Heap addresses_;
  std::array<Heap, 4> heaps_;  // Writable or read-only, and small or large.
  std::array<std::int64_t, 4> heap_sizes_{};
  std::map<std::uint64_t, Held> slabs_;
  PoolStatistics statistics_;
};

}  // namespace outlive::detail
