#include "backend/cuda/scratch.hpp"

#include <atomic>
#include <bit>
#include <map>
#include <mutex>

#include "backend/capture.hpp"
#include "backend/keeper.hpp"

namespace outlive::detail::cuda {
namespace {

using Pieces = std::vector<std::shared_ptr<Shelf::Piece>>;

constexpr std::size_t most_kept_in_pool = std::size_t{1} << 30;
constexpr std::size_t most_kept_for_stream = most_kept_in_pool / 8;

std::atomic<bool> lacks_pools{false};

// Only one thread at a time uses a stream, and so its pieces.
Pieces& pieces_of(CUstream stream) {
  static auto& mutex = *new std::mutex;  // Threads may outlive static objects.
  static auto& pieces = *new std::map<CUstream, Pieces>;
  const std::scoped_lock lock(mutex);
  return pieces[stream];
}

// The next use of a piece is on the same stream, so it comes after the last.
std::shared_ptr<Shelf::Piece> lend_for_stream(CUstream stream, std::size_t size) {
  Pieces& pieces = pieces_of(stream);
  std::size_t idle_bytes = 0;
  for (const auto& piece : pieces) {
    if (piece->lent) continue;
    if (piece->size >= size) return piece;
    idle_bytes += piece->size;
  }
  if (idle_bytes > most_kept_for_stream) {
    check(driver().cuStreamSynchronize(stream), "free workspaces");
    std::erase_if(pieces, [](const auto& piece) { return !piece->lent; });
  }
  const std::size_t ample = size < most_kept_for_stream ? std::bit_ceil(size) : size;
  return pieces.emplace_back(std::make_shared<Shelf::Piece>(ample));
}

}  // namespace

std::shared_ptr<Shelf::Piece> Shelf::lend(std::size_t size) {
  if (size > max_size) throw NotCapturable();
  std::erase_if(pieces_, [](const auto& piece) { return piece.expired(); });
  std::shared_ptr<Piece> best;
  for (const auto& each : pieces_) {
    auto piece = each.lock();
    // A small command does not keep a large piece alive.
    const bool suits = !piece->lent && piece->size >= size && piece->size <= 4 * size + (1 << 20);
    if (suits && (!best || piece->size < best->size)) best = std::move(piece);
  }
  if (!best) pieces_.push_back(best = std::make_shared<Piece>(size));
  best->lent = true;
  Keeper::current->keep(best);
  return best;
}

// By default the pool gives all its memory back at each synchronisation, and may make one stream
// wait for another in order to reuse some.
void Temporary::set_up(int ordinal) {
  if (attribute(ordinal, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) {
    lacks_pools = true;
    return;
  }
  CUmemoryPool pool = nullptr;
  cuuint64_t kept = most_kept_in_pool;
  int no = 0;
  check(driver().cuDeviceGetDefaultMemPool(&pool, device_at(ordinal)), "find the memory pool");
  check(driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept),
        "set up the memory pool");
  check(
      driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, &no),
      "set up the memory pool");
}

void Temporary::forget(CUstream stream) {
  if (lacks_pools) pieces_of(stream).clear();
}

Temporary::Temporary(CUstream stream, std::size_t size) : stream_(stream) {
  if (size == 0) return;
  if (Shelf::current != nullptr) {
    piece_ = Shelf::current->lend(size);
  } else if (lacks_pools) {
    piece_ = lend_for_stream(stream, size);
    piece_->lent = true;
  } else {
    check(api_.cuMemAllocAsync(&address_, size, stream), "allocate a workspace");
  }
}

Temporary::~Temporary() {
  if (piece_) piece_->lent = false;
  if (address_ != 0) api_.cuMemFreeAsync(address_, stream_);
}

}  // namespace outlive::detail::cuda
