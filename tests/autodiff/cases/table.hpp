#pragma once

#include <limits>

#include "autodiff/cases/cases.hpp"

namespace outlive::test::cases {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();

inline Tensor indices(const std::vector<std::int64_t>& values, const Shape& shape) {
  return {values, shape};
}

class Table {
 public:
  using Function = std::function<Value(const Values&)>;

  Tensor any(const Shape& shape) { return drawn(random_, shape, -2, 2); }
  Tensor positive(const Shape& shape) { return drawn(random_, shape, 0.3, 2); }

  void add(const std::string& name, std::vector<Tensor> inputs, const Function& function,
           std::vector<Tensor> edges = {}) {
    cases.push_back({name, std::move(inputs), function});
    if (!edges.empty()) cases.push_back({name + "@edges", std::move(edges), function, true});
  }

  std::vector<OpCase> cases;

 private:
  std::mt19937 random_{1};
};

#define OF(expression) [](const Values& x) { return expression; }

}  // namespace outlive::test::cases
