#pragma once

#include "os/shared_library.hpp"

namespace outlive::detail {

// The SQLite that journals use. Throws `unavailable`.
const SharedLibrary& sqlite_library();

}  // namespace outlive::detail
