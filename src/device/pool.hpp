#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>

#include <outlive/health.hpp>

#include "backend/platform.hpp"
#include "device/heap.hpp"
#include "device/inventory.hpp"

namespace outlive::detail {

// Where a piece of memory comes from.
struct Origin {
  bool alone = false;  // It gets a slab of its own, which goes when the piece does.
  std::shared_ptr<const File> memory{};  // For that slab, if it is another device's.
  bool internal = false;  // It is the runtime's own, and shares no slab with a user's buffer.
};

// A caching allocator for one arena. It takes slabs from the system, lists them in the inventory,
// and keeps them until `trim`. Any thread may call. No lock is held while the system is asked, so
// giving a piece back never waits for a driver.
class Pool {
 public:
  // Makes the memory of a slab, or throws `out_of_memory`.
  using Source = std::function<File(const Slab&)>;

  // Undoes what the source did besides returning a file.
  using Cleanup = std::function<void(const Slab&)>;

  struct Lease {
    Heap::Piece piece;
    std::size_t heap = 0;
    std::shared_ptr<const File> memory{};  // Only of a piece that is alone in its slab.
  };

  struct Extent {
    std::int64_t limit;
    std::int64_t arena = arena_size(limit);
    std::int64_t alignment = 256;  // What cudaMalloc gives, and so what libraries are tuned for.

    // Addresses that stay unmapped on each side of a slab, so that a kernel faults where it runs
    // out of one.
    std::int64_t gap = slab_granule;
  };

  Pool(Inventory& inventory, Extent extent, Source source, Cleanup cleanup = {});

  // The addresses that a pool with this limit needs. The margin is for the gaps, and for the
  // holes that freed slabs leave.
  static std::int64_t arena_size(std::int64_t limit);

  // Nothing if neither the cache nor a new slab has room.
  std::optional<Lease> take(Placement placement, std::int64_t bytes, const Origin& origin = {});
  void give(const Lease& lease);

  // Releases unused slabs. Their memory is free once all workers have reached the version that this
  // returns; 0 if none has gone since the last call.
  std::uint64_t trim();

  // The same for a caller that will not wait, so the next `trim` still returns that version.
  void release_unused() {
    release_unused_if([](std::uint64_t /*slab*/) { return true; });
  }

  MemoryUse statistics() const;
  std::int64_t limit() const { return extent_.limit; }

 private:
  struct Held {
    Slab slab;
    std::size_t heap;
  };

  std::optional<Lease> take_alone(Placement placement, std::int64_t bytes,
                                  std::shared_ptr<const File> memory);
  std::optional<Heap::Piece> add_slab(Placement placement, std::int64_t size,
                                      std::shared_ptr<const File>& memory);
  std::optional<Lease> grow(Placement placement, std::size_t heap, std::int64_t slab_size,
                            std::int64_t size);
  void release_unused_if(const std::function<bool(std::uint64_t)>& wanted);
  Lease count(const Lease& lease);
  void remove(std::uint64_t name, const Slab& slab);
  void release(const Slab& slab);

  OwnerProcess owner_process_;
  Inventory& inventory_;
  Extent extent_;
  Source source_;
  Cleanup cleanup_;
  mutable std::mutex mutex_;
  Heap addresses_;
  std::array<Heap, 6> heaps_;  // For users, read-only or internal; and each small or large.
  std::array<std::int64_t, 6> heap_sizes_{};
  std::map<std::uint64_t, Held> slabs_;
  MemoryUse statistics_;
  std::atomic<std::uint64_t> last_removal_{0};  // Since the last trim.
};

}  // namespace outlive::detail
