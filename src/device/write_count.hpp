#pragma once

#include <cstdint>
#include <optional>

#include <outlive/view.hpp>

namespace outlive::detail {

// A number that rises with each submitted job that writes to the buffer of a valid `view`. A copy
// that is submitted after the number was read is up to date for as long as the number stays.
//
// There is none if the buffer can also be written without a job, by another process or library.
OUTLIVE_API std::optional<std::uint64_t> write_count(const View& view);

}  // namespace outlive::detail
