#pragma once

#include "autodiff/op.hpp"

namespace outlive::detail::ops {

// How indices pick along one axis of a whole array: what a Gather reads, and what a Scatter writes.
struct Indexing {
  std::size_t axis;
  std::size_t batch;  // The leading axes that the whole and the indices share.

  // If the indices pick their own values, only so that their range is checked: what they are.
  std::string_view bounded{};

  std::string complaint(std::string_view operation, std::string_view index,
                        const Extent& extent) const {
    return bounded.empty() ? text("{}: the index {} is outside an axis of {} elements", operation,
                                  index, extent)
                           : text("{} is {}, but must be from 0 to {}", bounded, index, extent - 1);
  }

  // The shape of what is picked.
  Extents picked(std::string_view operation, const Extents& whole, const ValueType& indices) const {
    require_among(operation, indices, integer_dtypes);
    if (batch > axis || batch > indices.shape.size() ||
        !std::equal(whole.begin(), whole.begin() + batch, indices.shape.begin())) {
      refuse("{}: {} and the indices {} do not share {} axes before axis {}", operation, whole,
             indices.shape, batch, axis);
    }
    return spliced(whole, axis, std::span(indices.shape).subspan(batch));
  }

  void require_updates(std::string_view operation, const Extents& whole, const ValueType& indices,
                       const Extents& updates) const {
    if (const Extents wanted = picked(operation, whole, indices); wanted != updates) {
      refuse("{}: for {} and the indices {}, the updates must be {}, not {}", operation, whole,
             indices.shape, wanted, updates);
    }
  }

  // Calls `visit(element of what is picked, element of the whole)`, in the order of the first.
  template <class Visit>
  void for_each(std::string_view operation, const Shape& whole, const Tensor& indices,
                const Visit& visit) const {
    const std::vector<std::int64_t> places = widen<std::int64_t>(indices);
    for (const std::int64_t index : places) {
      if (index < 0 || index >= whole[axis]) {
        raise(ErrorKind::invalid_data, "{}",
              complaint(operation, std::to_string(index), whole[axis]));
      }
    }
    const std::int64_t per_batch = count_of(indices.shape(), batch);
    const std::int64_t between = count_of(whole, batch, axis);
    const std::int64_t inner = count_of(whole, axis + 1);
    std::int64_t next = 0;
    for (std::int64_t outer = 0; outer < count_of(whole, 0, axis); ++outer) {
      for (const std::int64_t index :
           std::span(places).subspan(outer / between * per_batch, per_batch)) {
        for (std::int64_t i = 0; i < inner; ++i)
          visit(next++, (outer * whole[axis] + index) * inner + i);
      }
    }
  }

  std::string title() const { return text("axis={} batch={}", axis, batch); }
};

// Zeros of the shape `whole`, with `updates` added.
Value scatter_sum(const Value& updates, const Value& indices, const Indexing& indexing,
                  const Extents& whole);

}  // namespace outlive::detail::ops
