#pragma once

#include "math/dnn.hpp"

namespace outlive::math::dnn {

// Which keys each query sees. Heads are counted through the whole batch.
struct Sight {
  Signed heads = 1;  // Of one member of the batch.
  Signed queries = 1;
  Signed keys = 1;
  Signed before = 0;  // Query i sees the keys from i - before to i + after whose bias is not -inf.
  Signed after = 0;
  Parameter bias{};
  Signed bias_strides[4] = {};

  // The bias of the keys from `key` on, or -inf for those that are hidden.
  template <class F>
  OUTLIVE_MATH auto biases(Signed head, Signed query, Signed key) const {
    const Signed at = head / heads * bias_strides[0] + head % heads * bias_strides[1] +
                      query * bias_strides[2] + key * bias_strides[3];
    auto values = F::load(bias, at, bias_strides[3] == 0, 0);
    for (int i = 0; i < F::width; ++i) {
      if (key + i < query - before || key + i > query + after) values[i] = -F::infinity();
    }
    return values;
  }
};

// Adds the bias to some rows of scores, and sets the hidden ones to -inf. In their gradients it
// only sets the hidden ones to 0.
struct Mask {
  static constexpr const char* name = "Mask";

  Sight sight{};
  void* scores = nullptr;
  Signed first_row = 0;  // Among all [batch, heads, queries].
  bool gradients = false;

  template <class F>
  OUTLIVE_MATH void step(Signed at) const {
    const Signed row = first_row + at / sight.keys;
    const auto biases = sight.biases<F>(row / sight.queries, row % sight.queries, at % sight.keys);
    auto values = F::load(scores, at);
    for (int i = 0; i < F::width; ++i) {
      const bool hidden = biases[i] == -F::infinity();
      values[i] =
          gradients ? (hidden ? 0 : values[i]) : (hidden ? biases[i] : values[i] + biases[i]);
    }
    F::store(scores, at, values);
  }
};

}  // namespace outlive::math::dnn
