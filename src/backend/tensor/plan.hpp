#pragma once

// An einsum as a list of simple steps. Planning is pure: it sees shapes and strides, and no device.

#include <memory>

#include <outlive/tensor.hpp>

#include "backend/engine.hpp"
#include "backend/plan_cache.hpp"
#include "backend/tensor/place.hpp"

namespace outlive::detail::tensors {

struct Step {
  enum class Kind : std::uint8_t {
    map,      // A copy, or a product element by element. All places have one shape.
    fold,     // The sum of that, along the axes where the output has an extent of 1.
    product,  // Of two inputs, in the form that `Products` asks for.
  };

  Kind kind;
  std::vector<Place> inputs;
  Place output;
  bool scaled = false;  // Whether this is the one step that applies alpha and beta.
};

// Each temporary is dense, and is the input of one step.
using Plan = std::vector<Step>;

enum class Products : std::uint8_t {
  of_matrices,  // Strided batches that BLAS takes.
  of_tensors,   // Any strides. Each label is in at least two of the three places.
};

// For a command that passed its checks.
Plan plan_einsum(const tensor::Einsum& command, Products products);

// The latest plans. One thread at a time.
class Plans {
 public:
  explicit Plans(Products products) : products_(products) {}

  // For a command that `needs_widening`, this is the plan of its widened form.
  std::shared_ptr<const Plan> get(const tensor::Einsum& command, const Call& call);

 private:
  struct Key {
    std::string subscripts;
    bool accumulates;
    std::vector<Shape> layouts;

    bool operator==(const Key&) const = default;
  };

  Products products_;
  PlanCache<Key, std::shared_ptr<const Plan>> cache_{256};
};

}  // namespace outlive::detail::tensors
