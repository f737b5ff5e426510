#include "backend/nvtx.hpp"

#include <nvtx3/nvToolsExt.h>

namespace outlive::detail::nvtx {

std::uint64_t begin(const std::string& name) { return nvtxRangeStartA(name.c_str()); }
void end(std::uint64_t range) { nvtxRangeEnd(range); }
void push(const std::string& name) { nvtxRangePushA(name.c_str()); }
void pop() { nvtxRangePop(); }

}  // namespace outlive::detail::nvtx
