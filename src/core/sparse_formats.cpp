// The formats that callers have, and what is asked of each.

#include "core/format.hpp"
#include "core/sparse_builder.hpp"

namespace outlive::detail {
namespace {

// So that no count of bytes overflows.
constexpr std::int64_t max_extent = std::int64_t{1} << 56;

IndexArray array_of(const Source& source) { return {source.data, source.dtype == DType::i64}; }

void check_shape(const char* format, const Shape& shape) {
  const auto fits = [](std::int64_t extent) { return extent >= 0 && extent <= max_extent; };
  if (shape.size() != 2 || !fits(shape[0]) || !fits(shape[1])) {
    refuse("{}: the shape must be two extents from 0 to 2^56, not {}", format, shape);
  }
}

// `name` is what the indices count, such as "columns".
IndexArray checked_indices(const char* format, const char* name, const Source& source,
                           std::int64_t extent) {
  const IndexArray indices = array_of(source);
  for (std::int64_t i = 0; i < source.count; ++i) {
    if (indices[i] < 0 || indices[i] >= extent) {
      refuse("{}: {}[{}] is {}, but there are {} {}", format, name, i, indices[i], extent, name);
    }
  }
  return indices;
}

// Lines that offsets cut out of a list of indices: rows, columns or rows of blocks.
class Compressed {
 public:
  Compressed(const char* format, const Source& offsets, std::int64_t lines, const char* name,
             const Source& indices, std::int64_t extent)
      : offsets_(array_of(offsets)),
        indices_(checked_indices(format, name, indices, extent)),
        lines_(lines) {
    if (offsets.count != lines + 1) {
      refuse("{}: the shape needs {} offsets, not {}", format, lines + 1, offsets.count);
    }
    for (std::int64_t i = 0; i < lines; ++i) {
      if (offsets_[i + 1] < offsets_[i]) {
        refuse("{}: offsets[{}] falls from {} to {}", format, i + 1, offsets_[i], offsets_[i + 1]);
      }
    }
    if (offsets_[0] != 0 || offsets_[lines] != indices.count) {
      refuse("{}: the offsets must run from 0 to {}, the length of {}, not from {} to {}", format,
             indices.count, name, offsets_[0], offsets_[lines]);
    }
  }

  bool wide() const { return offsets_.wide || indices_.wide; }

  // Calls `visit(line, index, position)` for each index.
  void for_each(const auto& visit) const {
    for (std::int64_t line = 0; line < lines_; ++line) {
      for (auto i = offsets_[line]; i < offsets_[line + 1]; ++i) visit(line, indices_[i], i);
    }
  }

 private:
  IndexArray offsets_;
  IndexArray indices_;
  std::int64_t lines_;
};

}  // namespace

HostPattern csr_pattern(const Shape& shape, const Source& offsets, const Source& columns) {
  check_shape("csr", shape);
  const Compressed lines("csr", offsets, shape[0], "columns", columns, shape[1]);
  return build_pattern(shape, lines.wide(), columns.count,
                       [&](const auto& add) { lines.for_each(add); });
}

HostPattern csc_pattern(const Shape& shape, const Source& offsets, const Source& rows) {
  check_shape("csc", shape);
  const Compressed lines("csc", offsets, shape[1], "rows", rows, shape[0]);
  return build_pattern(shape, lines.wide(), rows.count, [&](const auto& add) {
    lines.for_each([&](auto column, auto row, auto source) { add(row, column, source); });
  });
}

HostPattern coo_pattern(const Shape& shape, const Source& rows, const Source& columns) {
  check_shape("coo", shape);
  if (rows.count != columns.count) {
    refuse("coo: rows has {} indices, but columns has {}", rows.count, columns.count);
  }
  const IndexArray row = checked_indices("coo", "rows", rows, shape[0]);
  const IndexArray column = checked_indices("coo", "columns", columns, shape[1]);
  return build_pattern(shape, row.wide || column.wide, rows.count, [&](const auto& add) {
    for (std::int64_t i = 0; i < rows.count; ++i) add(row[i], column[i], i);
  });
}

HostPattern bsr_pattern(const Shape& shape, const Shape& block, const Source& offsets,
                        const Source& columns) {
  check_shape("bsr", shape);
  const auto tiles = [&](std::size_t axis) {
    return block[axis] > 0 && shape[axis] % block[axis] == 0;
  };
  if (block.size() != 2 || !tiles(0) || !tiles(1)) {
    refuse("bsr: blocks of {} do not tile the shape {}", block, shape);
  }
  const Compressed lines("bsr", offsets, shape[0] / block[0], "columns", columns,
                         shape[1] / block[1]);
  const std::int64_t count = checked_bytes(DType::u8, {columns.count, block[0], block[1]});
  return build_pattern(shape, lines.wide(), count, [&](const auto& add) {
    lines.for_each([&](auto row, auto column, auto position) {
      for (std::int64_t i = 0; i < block[0]; ++i) {
        for (std::int64_t j = 0; j < block[1]; ++j) {
          add(row * block[0] + i, column * block[1] + j, (position * block[0] + i) * block[1] + j);
        }
      }
    });
  });
}

}  // namespace outlive::detail
