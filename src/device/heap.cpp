#include "device/heap.hpp"

#include <iterator>

namespace outlive::detail {

std::optional<Heap::Piece> Heap::take(std::int64_t size,
                                      const std::function<bool(std::uint64_t)>& avoid) {
  auto best = by_size_.lower_bound({size, 0});
  while (avoid && best != by_size_.end() && avoid(by_offset_.at(best->second).slab)) ++best;
  if (best == by_size_.end()) return std::nullopt;
  const auto entry = by_offset_.find(best->second);
  const Piece found = entry->second;
  if (found.size > size) {
    replace(entry, {found.offset + size, found.size - size, found.slab});
  } else {
    remove(entry);
  }
  return Piece{found.offset, size, found.slab};
}

void Heap::give(Piece piece) {
  const auto above = by_offset_.lower_bound(piece.offset);
  const auto below = above == by_offset_.begin() ? by_offset_.end() : std::prev(above);
  const auto touch = [](const Piece& first, const Piece& second) {
    return first.offset + first.size == second.offset && first.slab == second.slab;
  };
  const bool joins_above = above != by_offset_.end() && touch(piece, above->second);
  if (below != by_offset_.end() && touch(below->second, piece)) {
    if (joins_above) piece.size += remove(above).size;
    replace(below, {below->second.offset, below->second.size + piece.size, piece.slab});
  } else if (joins_above) {
    replace(above, {piece.offset, piece.size + above->second.size, piece.slab});
  } else {
    insert(piece);
  }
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

// It keeps the nodes of both trees, which saves a small array most of its cost.
void Heap::replace(Entry entry, const Piece& piece) {
  auto of_size = by_size_.extract({entry->second.size, entry->second.offset});
  of_size.value() = {piece.size, piece.offset};
  by_size_.insert(std::move(of_size));
  const auto next = std::next(entry);
  auto of_offset = by_offset_.extract(entry);
  of_offset.key() = piece.offset;
  of_offset.mapped() = piece;
  by_offset_.insert(next, std::move(of_offset));
}

void Heap::insert(const Piece& piece) {
  by_offset_.emplace(piece.offset, piece);
  by_size_.emplace(piece.size, piece.offset);
}

}  // namespace outlive::detail
