#pragma once

/// \file
/// This header gives the release of the library.

#include <string_view>

#include <outlive/detail/api.hpp>

namespace outlive {

/// Returns the version of the library that is loaded, as in "0.2.0".
OUTLIVE_API std::string_view version();

}  // namespace outlive
