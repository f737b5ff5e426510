#pragma once

// Where the entries of a sparse matrix are. Built by the host compiler and by NVRTC.

#include "math/convert.hpp"

namespace outlive::detail {

struct IndexArray {
  const void* data = nullptr;
  bool wide = false;  // Each has 64 bits, not 32.

  OUTLIVE_MATH long long operator[](long long i) const {
    return wide ? math::read<long long>(static_cast<const char*>(data) + 8 * i)
                : math::read<int>(static_cast<const char*>(data) + 4 * i);
  }

  // The first position in the sorted range [first, last) that holds `value` or more, or `last`.
  OUTLIVE_MATH long long lower_bound(long long first, long long last, long long value) const {
    while (first < last) {
      const long long middle = first + (last - first) / 2;
      if ((*this)[middle] < value) {
        first = middle + 1;
      } else {
        last = middle;
      }
    }
    return first;
  }
};

// Every format in one form: canonical CSR, whose places are called entries, and the way from each
// entry to its values.
struct Places {
  long long rows = 0;
  long long entries = 0;
  IndexArray offsets{};
  IndexArray columns{};
  IndexArray sources{};  // The values' positions, in the order of the entries. Null for 0, 1, 2...
  IndexArray runs{};     // Where each entry starts among the sources. Null for 0, 1, 2...

  OUTLIVE_MATH long long run(long long entry) const {
    return runs.data != nullptr ? runs[entry] : entry;
  }
  OUTLIVE_MATH long long source(long long i) const {
    return sources.data != nullptr ? sources[i] : i;
  }
  OUTLIVE_MATH long long row_of(long long entry) const {
    return offsets.lower_bound(0, rows, entry + 1) - 1;
  }

  // The entry at a place, or -1.
  OUTLIVE_MATH long long find(long long row, long long column) const {
    const long long last = offsets[row + 1];
    const long long entry = columns.lower_bound(offsets[row], last, column);
    return entry < last && columns[entry] == column ? entry : -1;
  }
};

}  // namespace outlive::detail
