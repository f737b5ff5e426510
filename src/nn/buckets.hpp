#pragma once

#include <optional>
#include <string>
#include <vector>

#include <outlive/tape.hpp>

namespace outlive::nn {

// Parameters whose gradients ranks average together.
struct Bucket {
  std::vector<std::size_t> members;  // Their places among all parameters, in rising order.
  std::string name;  // Where there are several buckets, it tells which parameters this one has.
};

// Buckets of at least `bytes` in `dtype` but for the last, or else a single one. They are in the
// order in which the backward pass of `loss` completes them. Call it before that is recorded.
std::vector<Bucket> buckets_of(const Value& loss, const std::vector<Value>& parameters, DType dtype,
                               std::optional<std::int64_t> bytes);

}  // namespace outlive::nn
