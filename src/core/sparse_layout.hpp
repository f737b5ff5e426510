#pragma once

#include <cstdint>

#include <outlive/dtype.hpp>

#include "core/layout.hpp"
#include "core/sparse_places.hpp"

namespace outlive::detail {

// Describes a pattern's one array of indices, which holds the arrays of `Places` in turn.
struct SparseLayout {
  std::uint64_t id = 0;  // Equal only where offsets and columns are. An address can be reused.
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t entries = 0;
  std::int64_t values = 0;  // More than the entries if some share a place.
  bool wide = false;
  bool canonical = true;
  bool full_diagonal = false;

  Shape shape() const { return {rows, columns}; }
  DType index_dtype() const { return wide ? DType::i64 : DType::i32; }
  bool has_duplicates() const { return values != entries; }

  // Each array is aligned as if it had been allocated alone.
  std::int64_t columns_start() const { return round_up(rows + 1, 64); }
  std::int64_t sources_start() const { return columns_start() + round_up(entries, 64); }
  std::int64_t runs_start() const { return sources_start() + (canonical ? 0 : values); }
  std::int64_t length() const { return runs_start() + (has_duplicates() ? entries + 1 : 0); }

  Places places(const void* indices) const {
    const auto from = [&](std::int64_t start) {
      return IndexArray{static_cast<const char*>(indices) + start * (wide ? 8 : 4), wide};
    };
    return {.rows = rows,
            .entries = entries,
            .offsets = from(0),
            .columns = from(columns_start()),
            .sources = canonical ? IndexArray() : from(sources_start()),
            .runs = has_duplicates() ? from(runs_start()) : IndexArray()};
  }

  // The same places with one value each. It describes the start of the same array.
  SparseLayout as_canonical() const {
    SparseLayout result = *this;
    result.values = entries;
    result.canonical = true;
    return result;
  }
};

}  // namespace outlive::detail
