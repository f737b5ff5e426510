#pragma once

#include "codegen/emit/body.hpp"

namespace outlive::detail::codegen {

// Those of any of the functions. Their kernel takes these last.
HostSymbols symbols_of(const std::vector<const Function*>& functions);

// Functions that run side by side in one launch, each in blocks of its own. Its parameters are the
// pointers of each in turn, and equal functions follow each other. Profilers show its `title`.
// One that is `early` may start while those before it still run.
jit::Source gpu_source(const std::vector<const Function*>& functions, std::string_view title,
                       Numerics numerics, bool early);

// A process of the host's compiler costs more than a function does, so several share one. The
// kernel takes the number of a function, and `pointers` pointers.
jit::Source cpu_source(const std::vector<const Function*>& functions, std::size_t pointers);

}  // namespace outlive::detail::codegen
