#include "device/heap.hpp"

#include <iterator>

namespace outlive::detail {

std::optional<Heap::Piece> Heap::take(std::int64_t size,
                                      const std::function<bool(std::uint64_t)>& avoid) {
  auto best = by_size_.lower_bound({size, 0});
  while (avoid && best != by_size_.end() && avoid(by_offset_.at(best->second).slab)) ++best;
  if (best == by_size_.end()) return std::nullopt;
  const Piece found = remove(by_offset_.find(best->second));
  if (found.size > size) insert({found.offset + size, found.size - size, found.slab});
  return Piece{found.offset, size, found.slab};
}

void Heap::give(Piece piece) {
  const auto next = by_offset_.find(piece.offset + piece.size);
  if (next != by_offset_.end() && next->second.slab == piece.slab) piece.size += remove(next).size;
  if (const auto above = by_offset_.lower_bound(piece.offset); above != by_offset_.begin()) {
    const Piece below = std::prev(above)->second;
    if (below.offset + below.size == piece.offset && below.slab == piece.slab) {
      remove(std::prev(above));
      piece = {below.offset, below.size + piece.size, piece.slab};
    }
  }
  insert(piece);
}

bool Heap::take_whole(const Piece& piece) {
  const auto entry = by_offset_.find(piece.offset);
  if (entry == by_offset_.end() || entry->second.size != piece.size) return false;
  remove(entry);
  return true;
}

Heap::Piece Heap::remove(Entry entry) {
  const Piece piece = entry->second;
  by_size_.erase({piece.size, piece.offset});
  by_offset_.erase(entry);
  return piece;
}

void Heap::insert(const Piece& piece) {
  by_offset_.emplace(piece.offset, piece);
  by_size_.emplace(piece.size, piece.offset);
}

}  // namespace outlive::detail
