#pragma once

#include <outlive/tape.hpp>

namespace outlive::python {

// Python gives tensors in the order of the entry's inputs.
inline std::vector<Feed> feeds_of(const Entry& entry, const std::vector<Tensor>& tensors) {
  std::vector<Feed> feeds;
  feeds.reserve(tensors.size());
  for (const Tensor& tensor : tensors) feeds.push_back({entry.inputs.at(feeds.size()), tensor});
  return feeds;
}

}  // namespace outlive::python
