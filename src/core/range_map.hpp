#pragma once

#include <cstdint>
#include <iterator>
#include <map>

#include "core/region.hpp"

namespace outlive::detail {

// Values over disjoint byte ranges. Each call takes O(log n), plus the pieces that it meets.
template <class T>
class RangeMap {
 public:
  bool empty() const { return pieces_.empty(); }
  std::size_t size() const { return pieces_.size(); }
  void clear() { pieces_.clear(); }

  // Calls `visit(Range, const T&)` for each piece that meets `range`, until one returns true.
  template <class Visit>
  bool any_of(Range range, const Visit& visit) const {
    if (range.empty()) return false;
    auto piece = pieces_.upper_bound(range.begin);
    if (piece != pieces_.begin() && std::prev(piece)->second.end > range.begin) --piece;
    for (; piece != pieces_.end() && piece->first < range.end; ++piece) {
      if (visit(Range{piece->first, piece->second.end}, piece->second.value)) return true;
    }
    return false;
  }

  void erase(Range range) {
    if (range.empty()) return;
    const auto first = split(range.begin);
    pieces_.erase(first, split(range.end));
  }

  void assign(Range range, const T& value) {
    if (range.empty()) return;
    auto piece = split(range.begin);
    if (piece != pieces_.end() && piece->first == range.begin && piece->second.end == range.end) {
      piece->second.value = value;
    } else {
      pieces_.emplace_hint(pieces_.erase(piece, split(range.end)), range.begin,
                           Piece{range.end, value});
    }
  }

  // Calls `change(T&)` over all of `range`, first filling gaps with `T{}`.
  template <class Change>
  void update(Range range, const Change& change) {
    if (range.empty()) return;
    split(range.end);
    auto piece = split(range.begin);
    for (std::int64_t at = range.begin; at < range.end; at = piece++->second.end) {
      if (piece == pieces_.end() || piece->first > at) {
        const std::int64_t end =
            piece == pieces_.end() ? range.end : std::min(range.end, piece->first);
        piece = pieces_.emplace_hint(piece, at, Piece{end, T{}});
      }
      change(piece->second.value);
    }
  }

  // Makes one of pieces that touch and are the same, within `range` and at its ends.
  template <class Same>
  void join(Range range, const Same& same) {
    auto piece = pieces_.lower_bound(range.begin);
    if (piece != pieces_.begin()) --piece;
    while (piece != pieces_.end() && piece->second.end <= range.end) {
      const auto next = std::next(piece);
      if (next == pieces_.end() || next->first != piece->second.end ||
          !same(piece->second.value, next->second.value)) {
        piece = next;
        continue;
      }
      piece->second.end = next->second.end;
      pieces_.erase(next);
    }
  }

  template <class Predicate>
  void erase_if(const Predicate& predicate) {
    std::erase_if(pieces_, [&](const auto& piece) { return predicate(piece.second.value); });
  }

 private:
  struct Piece {
    std::int64_t end;
    T value;
  };

  // Makes sure that no piece straddles `at`, and returns the first piece from there on.
  auto split(std::int64_t at) {
    const auto next = pieces_.lower_bound(at);
    if (next == pieces_.begin() || std::prev(next)->second.end <= at) return next;
    Piece& left = std::prev(next)->second;
    const auto right = pieces_.emplace_hint(next, at, left);
    left.end = at;
    return right;
  }

  std::map<std::int64_t, Piece> pieces_;
};

}  // namespace outlive::detail
