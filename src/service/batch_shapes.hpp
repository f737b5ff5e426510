#pragma once

// How requests of different lengths fit into the rows of a batch.

#include <span>
#include <vector>

#include <outlive/batcher.hpp>

#include "autodiff/extent.hpp"

namespace outlive::detail {

// The padded length of each dynamic extent. Only requests of one bucket share a batch.
using Bucket = Sizes;

// Checks the ports, and returns `options.buckets` in order, with an entry for each dynamic extent.
std::map<std::string, std::vector<std::int64_t>> completed_buckets(const BatcherOptions& options);

// Each combination of the padded lengths. With fixed shapes there is one, which is empty.
std::vector<Bucket> all_buckets(const BatcherOptions& options);

struct RequestLengths {
  Sizes own;
  Bucket padded;
};

// Refuses inputs that do not fit the ports. It takes options with completed buckets.
RequestLengths lengths_of(std::span<const Tensor> inputs, const BatcherOptions& options);

Shape shape_at(const Extents& extents, const Sizes& lengths);

// Copies the elements whose indices lie inside both shapes. Both arrays are row-major.
void copy_overlap(DType dtype, const unsigned char* from, const Shape& from_shape,
                  unsigned char* to, const Shape& to_shape);

}  // namespace outlive::detail
