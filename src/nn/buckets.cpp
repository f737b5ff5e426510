#include "nn/buckets.hpp"

#include <algorithm>
#include <numeric>

#include "autodiff/recording.hpp"
#include "nn/support.hpp"

namespace outlive::nn {
namespace {

// A gradient is complete when the backward pass has come to its parameter's first use. That order
// depends on neither the device nor the numerics, so ranks that record one model agree on it.
std::vector<std::size_t> by_completion(const Value& loss, const std::vector<Value>& parameters) {
  const detail::Recording& recording = *detail::tape_of({&loss, 1}, "minimize");
  std::vector<std::size_t> first_use(recording.nodes.size(), recording.nodes.size());
  for (std::size_t user = recording.nodes.size(); user-- > 0;) {
    for (const detail::NodeIndex input : recording.nodes[user].inputs) first_use[input] = user;
  }
  std::vector<std::size_t> order(parameters.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(), [&](std::size_t i) {
    return std::pair(first_use[recording.index_of(parameters[i], "minimize")], i);
  });
  return order;
}

}  // namespace

std::vector<Bucket> buckets_of(const Value& loss, const std::vector<Value>& parameters, DType dtype,
                               std::optional<std::int64_t> bytes) {
  const std::int64_t least = bytes.value_or(INT64_MAX);
  require(least > 0, "minimize: a bucket cannot have " + std::to_string(least) + " bytes");
  std::vector<Bucket> buckets(1);
  for (std::int64_t filled = 0; const std::size_t i : by_completion(loss, parameters)) {
    if (filled >= least) {
      buckets.emplace_back();
      filled = 0;
    }
    buckets.back().members.push_back(i);
    filled += parameters[i].size() * static_cast<std::int64_t>(size_of(dtype));
  }
  for (Bucket& bucket : buckets) {
    std::ranges::sort(bucket.members);
    std::string names;
    for (const std::size_t i : bucket.members) names += parameters[i].name() + '\n';
    bucket.name = "optimizer.gradients";
    if (buckets.size() > 1) bucket.name += '.' + std::to_string(std::hash<std::string>()(names));
  }
  return buckets;
}

}  // namespace outlive::nn
