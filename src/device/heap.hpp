#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>

namespace outlive::detail {

// Best fit over free ranges. Neighbours merge only within one slab. O(log n); one thread at a time.
class Heap {
 public:
  struct Piece {
    std::int64_t offset = 0;
    std::int64_t size = 0;
    std::uint64_t slab = 0;
  };

  // It passes over each slab for which `avoid`, if there is one, returns true.
  std::optional<Piece> take(std::int64_t size,
                            const std::function<bool(std::uint64_t)>& avoid = {});
  void give(Piece piece);

  // Takes exactly `piece`, if it is one free range.
  bool take_whole(const Piece& piece);

 private:
  using Entry = std::map<std::int64_t, Piece>::iterator;

  Piece remove(Entry entry);
  void replace(Entry entry, const Piece& piece);
  void insert(const Piece& piece);

  std::map<std::int64_t, Piece> by_offset_;
  std::set<std::pair<std::int64_t, std::int64_t>> by_size_;  // With the offset.
};

}  // namespace outlive::detail
