#pragma once

// Each operation, with inputs. tests/reference/test_pytorch.py has the same cases, by name.

#include <functional>
#include <random>

#include <outlive/autodiff.hpp>

namespace outlive::test {

using Values = std::vector<Value>;

struct OpCase {
  std::string name;
  std::vector<Tensor> inputs;  // f64, or integers.
  std::function<Value(const Values&)> function;
  bool at_edges = false;  // Of ties, zeros, infinities and NaN, where there may be no derivative.
};

// Each of these two lists has digests of its own, and `op_cases` is both.
std::vector<OpCase> basic_cases();
std::vector<OpCase> further_cases();
std::vector<OpCase> op_cases();

// A few of them again, for plans. These are too large for finite differences.
std::vector<OpCase> large_cases();

// Products, a convolution and attention whose 16-bit results tell one order of summation from
// another. They have digests too.
std::vector<OpCase> tensor_core_cases();

// Of f64.
Tensor drawn(std::mt19937& random, const Shape& shape, double low = -1, double high = 1);

}  // namespace outlive::test
