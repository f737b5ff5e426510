// What sort.cu does, for the CPU.

#include <algorithm>

#include <outlive/custom.hpp>

#include "direction.hpp"

extern "C" OUTLIVE_API void sort_rows(const outlive::custom::Context& context) {
  const outlive::custom::Array& rows = context.updates[0];
  for (std::int64_t row = 0; row < rows.shape[0]; ++row) {
    const std::span<float> elements(static_cast<float*>(rows.data) + row * rows.strides[0],
                                    row_length);
    std::ranges::sort(elements);
    if (context.unpack<Direction>() == Direction::down) std::ranges::reverse(elements);
  }
}
