#pragma once

#include <string_view>
#include <vector>

#include <outlive/jit.hpp>

#include "command/signature.hpp"

namespace outlive::detail {

// Types come from what prelude/signature.cuh left in `image`. Names come from the source's text,
// where they can be made out, and serve only in messages.
std::vector<Parameter> read_signature(std::string_view image, const jit::Source& source);

}  // namespace outlive::detail
