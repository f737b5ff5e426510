#pragma once

/// \file
/// This header emits a network for XLA and other consumers of StableHLO.

#include <string>

#include <outlive/tape.hpp>

namespace outlive {

/// Returns an entry as the text of one module. Its `main` takes what `Network::reads` names and
/// then the entry's inputs, each with an `outlive.name`. It returns the outputs, and then the
/// values of the updates. All shapes must be fixed.
///
/// Gathers, scatters, convolutions with both their gradients, and pooling become `gather`,
/// `scatter`, `convolution` and `reduce_window`. Loops, branches and sorts become `while`, `if` and
/// `sort`, and your own kernel becomes a `custom_call`. Draws are spelled out in integers, so they
/// keep their bits. `erf` is `chlo.erf`, which XLA accepts.
///
/// Sums and functions are the consumer's, so results are close to `exact` but not equal. An index
/// that is out of range is clamped or dropped there, and not reported.
OUTLIVE_API std::string stablehlo(const Network& network, const Entry& entry);

}  // namespace outlive
