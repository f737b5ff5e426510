#pragma once

// Plans against the interpreter, whatever makes and runs them.

#include <functional>

#include <outlive/plan.hpp>

#include "autodiff/cases/cases.hpp"
#include "autodiff/cases/transformer.hpp"

namespace outlive::test {

using Compile = std::function<Plan(const Network&, const Entry&)>;

// Each case and its gradients. The cases take turns in the dtypes, starting with `turn`, or have
// each under OUTLIVE_EVERY_DTYPE=1. In `exact_tensor_core` these checks skip whatever has no
// product of 16-bit floats.
void expect_exact(const Compile& compile, const std::vector<OpCase>& cases, std::size_t turn,
                  Numerics numerics = Numerics::exact);

// The same, for each element within its own bound of error_bounds.hpp. The second holds the
// interpreter to those bounds, in each dtype and both of its numerics.
void expect_close(const Compile& compile, const std::vector<OpCase>& cases, std::size_t turn);
void expect_close_interpreter(const std::vector<OpCase>& cases);

void expect_exact_transformer(const Compile& compile, DType compute,
                              Numerics numerics = Numerics::exact);

// Of a step in bf16 with plain SGD, against the interpreter in f32.
void expect_close_transformer(const Plan& plan, const Transformer& model);

// Calls `check(seed, most_steps)`. OUTLIVE_FIRST_SEED and OUTLIVE_SEEDS replace `first` and
// `count`; OUTLIVE_MOST_STEPS cuts each network short, to find the step that brings a failure.
void for_each_seed(std::uint64_t first, std::uint64_t count,
                   const std::function<void(std::uint64_t, std::uint64_t)>& check);

void expect_exact_random_networks(const Compile& compile, std::uint64_t first, std::uint64_t count,
                                  Numerics numerics = Numerics::exact);

}  // namespace outlive::test
