#include "core/sparse_builder.hpp"

#include <algorithm>
#include <atomic>
#include <span>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

// Half the range, so that a kernel that counts in 32 bits can round up and step past the end.
constexpr std::int64_t most_for_narrow_indices = std::int64_t{1} << 30;

std::uint64_t next_id() {
  static std::atomic<std::uint64_t> count{0};
  return ++count;
}

bool opens_entry(std::span<const Cell> row, std::size_t i) {
  return i == 0 || row[i].column != row[i - 1].column;
}

// Each row's cells are sorted.
std::vector<std::byte> write_indices(const SparseLayout& layout,
                                     const std::vector<std::int64_t>& starts,
                                     std::span<const Cell> cells) {
  std::vector<std::byte> indices(checked_bytes(layout.index_dtype(), {layout.length()}));
  const auto put = [&](std::int64_t position, std::int64_t index) {
    if (layout.wide) return math::write(&indices[8 * position], index);
    math::write(&indices[4 * position], static_cast<std::int32_t>(index));
  };
  std::int64_t entry = 0;
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    const auto line = cells.subspan(starts[row], starts[row + 1] - starts[row]);
    for (std::int64_t i = 0; i < std::ssize(line); ++i) {
      if (!layout.canonical) put(layout.sources_start() + starts[row] + i, line[i].source);
      if (!opens_entry(line, i)) continue;
      if (layout.has_duplicates()) put(layout.runs_start() + entry, starts[row] + i);
      put(layout.columns_start() + entry++, line[i].column);
    }
    put(row + 1, entry);
  }
  if (layout.has_duplicates()) put(layout.runs_start() + entry, layout.values);
  return indices;
}

}  // namespace

HostPattern pack_pattern(const Shape& shape, bool wide, const std::vector<std::int64_t>& starts,
                         std::vector<Cell> cells) {
  SparseLayout layout{
      .id = next_id(), .rows = shape[0], .columns = shape[1], .values = std::ssize(cells)};
  layout.wide =
      wide || std::max({layout.rows, layout.columns, layout.values}) > most_for_narrow_indices;

  std::int64_t on_diagonal = 0;
  for (std::int64_t row = 0; row < layout.rows; ++row) {
    const auto line = std::span(cells).subspan(starts[row], starts[row + 1] - starts[row]);
    if (!std::ranges::is_sorted(line, std::less())) std::ranges::sort(line, std::less());
    for (std::size_t i = 0; i < line.size(); ++i) {
      if (!opens_entry(line, i)) continue;
      layout.canonical = layout.canonical && line[i].source == layout.entries;
      on_diagonal += line[i].column == row ? 1 : 0;
      ++layout.entries;
    }
  }
  layout.canonical = layout.canonical && !layout.has_duplicates();
  layout.full_diagonal = on_diagonal == layout.rows;
  return {layout, std::make_shared<std::vector<std::byte>>(write_indices(layout, starts, cells))};
}

HostPattern transposed_pattern(const HostPattern& pattern) {
  const SparseLayout& layout = pattern.layout;
  const Places places = pattern.places();
  return build_pattern(
      {layout.columns, layout.rows}, layout.wide, layout.values, [&](const auto& add) {
        for (std::int64_t row = 0; row < layout.rows; ++row) {
          for (auto entry = places.offsets[row]; entry < places.offsets[row + 1]; ++entry) {
            for (auto i = places.run(entry); i < places.run(entry + 1); ++i) {
              add(places.columns[entry], row, places.source(i));
            }
          }
        }
      });
}

HostPattern product_pattern(const HostPattern& a, const HostPattern& b) {
  if (a.layout.columns != b.layout.rows) {
    refuse("of_product: a is {}, so b must have {} rows, but is {}", a.layout.shape(),
           a.layout.columns, b.layout.shape());
  }
  const Places left = a.places();
  const Places right = b.places();
  std::vector<std::int64_t> starts{0};
  std::vector<Cell> cells;
  std::vector<bool> taken(b.layout.columns);
  std::vector<std::int64_t> line;
  for (std::int64_t row = 0; row < left.rows; ++row) {
    for (auto i = left.offsets[row]; i < left.offsets[row + 1]; ++i) {
      for (auto j = right.offsets[left.columns[i]]; j < right.offsets[left.columns[i] + 1]; ++j) {
        if (!taken[right.columns[j]]) line.push_back(right.columns[j]);
        taken[right.columns[j]] = true;
      }
    }
    std::ranges::sort(line);
    for (const std::int64_t column : line) {
      cells.push_back({column, std::ssize(cells)});
      taken[column] = false;
    }
    line.clear();
    starts.push_back(std::ssize(cells));
  }
  return pack_pattern({a.layout.rows, b.layout.columns}, a.layout.wide || b.layout.wide, starts,
                      std::move(cells));
}

HostPattern identity_pattern(std::int64_t rows) {
  return build_pattern({rows, rows}, false, rows, [&](const auto& add) {
    for (std::int64_t i = 0; i < rows; ++i) add(i, i, i);
  });
}

HostPattern mask_pattern(const Shape& shape, const std::vector<bool>& mask) {
  return build_pattern(shape, false, std::ranges::count(mask, true), [&](const auto& add) {
    std::int64_t source = 0;
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      for (std::int64_t column = 0; column < shape[1]; ++column) {
        if (mask[row * shape[1] + column]) add(row, column, source++);
      }
    }
  });
}

}  // namespace outlive::detail
