#pragma once

// Patterns on the host: checking what the caller gives, and bringing it into one form.

#include <memory>
#include <mutex>
#include <vector>

#include <outlive/sparse.hpp>

#include "core/sparse_layout.hpp"

namespace outlive::detail {

struct HostPattern {
  SparseLayout layout;
  std::shared_ptr<const std::vector<std::byte>> indices;

  Places places() const { return layout.places(indices->data()); }
};

// These refuse arrays that do not describe a matrix of the shape.
HostPattern csr_pattern(const Shape& shape, const Source& offsets, const Source& columns);
HostPattern csc_pattern(const Shape& shape, const Source& offsets, const Source& rows);
HostPattern coo_pattern(const Shape& shape, const Source& rows, const Source& columns);
HostPattern bsr_pattern(const Shape& shape, const Shape& block, const Source& offsets,
                        const Source& columns);

HostPattern transposed_pattern(const HostPattern& pattern);
HostPattern product_pattern(const HostPattern& a, const HostPattern& b);
HostPattern identity_pattern(std::int64_t rows);

// `mask` is row-major.
HostPattern mask_pattern(const Shape& shape, const std::vector<bool>& mask);

// What a `sparse::Pattern` refers to. The host's copy lets others be derived with no waiting.
struct SealedPattern {
  HostPattern host;
  View indices;

  // A pattern keeps its transpose, which knows the way back for as long as there is one.
  std::weak_ptr<const SealedPattern> original{};
  mutable std::shared_ptr<const SealedPattern> transpose{};
  mutable std::mutex transposing{};

  static const Source& source(const sparse::Indices& indices) { return indices.source_; }
  static auto& behind(auto& pattern) { return pattern.sealed_; }
};

}  // namespace outlive::detail
