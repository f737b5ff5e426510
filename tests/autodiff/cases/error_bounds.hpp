#pragma once

// How far each element of a network's results may be from its true value, in any numerics and on
// any device, by the envelope of docs/concepts/numerics.md.

#include <outlive/autodiff.hpp>

namespace outlive::test {

// Two tensors of f64. An error is infinite where nothing can be said.
struct Bounded {
  Tensor value;
  Tensor error;
};

// For a network of fixed shapes that reads nothing but its feeds.
std::vector<Bounded> error_bounds(const Network& network, const std::vector<Value>& outputs,
                                  const std::vector<Feed>& feeds);

}  // namespace outlive::test
