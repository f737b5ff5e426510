#pragma once

// Operations that take functions. Each function is called once, at once, to record what it
// computes, and may use any Value of the tape that exists by then. What it makes cannot be used
// afterwards, apart from through the results here.

#include <functional>
#include <optional>
#include <vector>

#include <outlive/ops.hpp>

namespace outlive {

using TapeFunction = std::function<std::vector<Value>(const std::vector<Value>&)>;
using TapeBranch = std::function<std::vector<Value>()>;

/// `function` for each index along axis 0 of the arguments, with the results stacked along axis 0.
/// It becomes operations on whole batches, and no loop.
OUTLIVE_API std::vector<Value> vmap(const TapeFunction& function,
                                    const std::vector<Value>& arguments);

/// The results of one of the two, which have the same types. The device reads `predicate`, a
/// `boolean` with no axes, and computes only that branch.
OUTLIVE_API std::vector<Value> cond(const Value& predicate, const TapeBranch& then,
                                    const TapeBranch& otherwise);

/// Replaces the carried values by `body` of them for as long as `test` of them holds, on the
/// device. If it still holds after `max_turns`, the run fails as `numerical`. `jvp` goes through
/// it, but `grad` and `vjp` need a `scan`.
OUTLIVE_API std::vector<Value> while_loop(
    const std::function<Value(const std::vector<Value>&)>& test, const TapeFunction& body,
    const std::vector<Value>& initial, Index max_turns = 1'000'000);

struct Scanned {
  std::vector<Value> carried{};
  std::vector<Value> outputs{};
};

struct ScanOptions {
  std::optional<Extent> length{};  ///< Needed only if there are no sequences.
  bool reverse = false;
};

/// A loop along axis 0 of the sequences, on the device. `body` takes the carried values and one
/// element of each sequence. The result has the last carried values, and the outputs of all turns,
/// stacked. Its gradient keeps the carried values of each turn, and computes the rest again.
OUTLIVE_API Scanned
scan(const std::function<Scanned(const std::vector<Value>&, const std::vector<Value>&)>& body,
     const std::vector<Value>& initial, const std::vector<Value>& sequences,
     const ScanOptions& options = {});

/// The results of `function`. Their gradient computes it again, in place of keeping what lies
/// between, which trades time for memory.
OUTLIVE_API std::vector<Value> remat(const OnTape& tape, const TapeBranch& function);

/// `function(arguments)`, with a derivative of your own. `residuals` takes the arguments, and gives
/// what `backward` needs. That takes those and then a cotangent for each result, and gives one for
/// each argument. It must be linear in the cotangents.
OUTLIVE_API std::vector<Value> custom_vjp(const TapeFunction& function,
                                          const TapeFunction& residuals,
                                          const TapeFunction& backward,
                                          const std::vector<Value>& arguments);

}  // namespace outlive
