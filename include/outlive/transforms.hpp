#pragma once

/// \file
/// These operations take functions. Each function is called once, at once, to record what it
/// computes, and may use any Value of the tape that exists by then. What it makes cannot be used
/// afterwards, apart from through the results here. All derivatives go through them, unless one
/// says otherwise.

#include <functional>
#include <optional>
#include <vector>

#include <outlive/ops.hpp>

namespace outlive {

/// Such a function records the computation of some Values from others.
using TapeFunction = std::function<std::vector<Value>(const std::vector<Value>&)>;

/// Such a function records the computation of some Values, and takes none.
using TapeBranch = std::function<std::vector<Value>()>;

/// Applies `function` to each index along axis 0 of the arguments, and stacks the results along
/// axis 0. It becomes operations on whole batches, and no loop.
///
/// Where the members disagree, a `cond` computes both branches, and a loop goes on until all have
/// stopped. So an index must then be in range even in a branch that a member does not take.
OUTLIVE_API std::vector<Value> vmap(const TapeFunction& function,
                                    const std::vector<Value>& arguments);

/// Returns the results of one of the two branches, which have the same types. The device reads
/// `predicate`, a `boolean` with no axes, and computes only that branch.
OUTLIVE_API std::vector<Value> cond(const Value& predicate, const TapeBranch& then,
                                    const TapeBranch& otherwise);

/// Replaces the carried values by `body` of them for as long as `test` of them holds, on the
/// device. If it still holds after `max_turns`, the run fails as `numerical`. `jvp` goes through
/// it, but `grad` and `vjp` need a `scan`.
OUTLIVE_API std::vector<Value> while_loop(
    const std::function<Value(const std::vector<Value>&)>& test, const TapeFunction& body,
    const std::vector<Value>& initial, Index max_turns = 1'000'000);

/// This is what one turn of a `scan` gives, and what the whole gives.
struct Scanned {
  std::vector<Value> carried{};
  std::vector<Value> outputs{};
};

/// These options give a `scan` its length and its direction.
struct ScanOptions {
  std::optional<Extent> length{};  ///< Needed only if there are no sequences.
  bool reverse = false;
};

/// Loops along axis 0 of the sequences, on the device. `body` takes the carried values and one
/// element of each sequence. The result has the last carried values, and the outputs of all turns,
/// stacked. Its gradient keeps the carried values of each turn, and computes the rest again.
OUTLIVE_API Scanned
scan(const std::function<Scanned(const std::vector<Value>&, const std::vector<Value>&)>& body,
     const std::vector<Value>& initial, const std::vector<Value>& sequences,
     const ScanOptions& options = {});

/// Returns the results of `function`. Their gradient computes it again, in place of keeping what
/// lies between, which trades time for memory.
OUTLIVE_API std::vector<Value> remat(const OnTape& tape, const TapeBranch& function);

/// Returns `function(arguments)`, with a derivative of your own. `residuals` takes the arguments,
/// and gives what `backward` needs. That takes those and then a cotangent for each result, and
/// gives one for each argument. It must be linear in the cotangents.
OUTLIVE_API std::vector<Value> custom_vjp(const TapeFunction& function,
                                          const TapeFunction& residuals,
                                          const TapeFunction& backward,
                                          const std::vector<Value>& arguments);

}  // namespace outlive
