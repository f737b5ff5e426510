#pragma once

// The machine that the stand-in plays. It is the directory $STAND_IN_DRIVER, which all processes of
// a test share. An empty directory is one H100 with 8 GiB. Each setting is a file that holds a
// number:
//
// - An attribute, such as MPS_ENABLED, has that value. Calls that need a missing feature fail as
//   cuda.h says. machine.cpp lists the attributes.
// - A function, such as cuInit, returns that CUresult and does nothing.
// - `version`, `cards`, `memory` and `granularity` are the driver's CUDA version, the number of
//   cards, and each card's bytes and granule.
// - `mig` of 1 makes the cards MIG slices, and `peer_access` of 1 links them.
// - `pin_limit`, `map_limit` and `alloc_limit` are the bytes that one process can pin, map and
//   allocate.
// - `address_limit` is the largest range of addresses. With `grants_addresses` of 0 the preferred
//   range is never granted.
// - `context_limit` is how many contexts can be made on a card.
// - `hang` of 1 keeps each `delay` kernel running. `trap` is the error with which a `trap` kernel
//   ends.
// - `record_launches` of 1 accepts the launch of a kernel that the stand-in does not play, and only
//   records it.
//
// Of the kernels in tests/support/kernels.cpp it plays `delay`, `store`, `trap`, `address_of`,
// `count_down` and `scribble`, which overwrites all that the device can reach and then faults. It
// also plays Outlive's kernel for strided copies, fills and casts.
//
// It keeps records in the same directory, with a line for each event:
//
// - `contexts-N` has each context that was made on card N, with its process ID.
// - `faults-N` has each error that broke all contexts on card N. A fault under MPS adds one, and so
//   may a test.
// - `launches` has each launch that was only recorded, with its symbol, grid, block, shared memory
//   and the bytes of its arguments.
// - `refusals` has each call that a setting or a compute mode refused.
// - `pageable_copies`, `allocations` and `delays` have each copy with memory that is not pinned,
//   each cuMemAlloc, and each start of a `delay` kernel.

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stand_in {

// Throws `otherwise`, which `call` returns.
inline void require(bool condition, CUresult otherwise) {
  if (!condition) throw CUresult{otherwise};
}

std::string machine_directory();
std::int64_t setting(std::string_view name, std::int64_t otherwise);
int attribute(CUdevice_attribute which);

// Adds a line to a file of the machine, and reads the lines of one.
void note(const std::string& name, std::int64_t number);
std::vector<std::int64_t> notes(const std::string& name);

// Throws the error that the test has set for this function of the driver, if it has set one.
void refuse_if_told(std::string_view function);

// Throws unless this thread has a context that nothing has broken.
void require_live_context();

// The error that has broken this process's context, or CUDA_SUCCESS.
CUresult context_error();

// Breaks this process's context and, under MPS, all others on its card.
void break_context(CUresult error);

// The body of a function of the driver.
CUresult call(const auto& body, const char* function = __builtin_FUNCTION()) try {
  refuse_if_told(function);
  body();
  return CUDA_SUCCESS;
} catch (const CUresult& error) {
  return error;
}

// The same for a function that needs a context.
CUresult call_in_context(const auto& body, const char* function = __builtin_FUNCTION()) {
  return call(
      [&] {
        require_live_context();
        body();
      },
      function);
}

}  // namespace stand_in
