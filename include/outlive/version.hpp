#pragma once

#include <string_view>

#include <outlive/detail/api.hpp>

namespace outlive {

/// Of the library that is loaded, as in "0.1.0".
OUTLIVE_API std::string_view version();

}  // namespace outlive
