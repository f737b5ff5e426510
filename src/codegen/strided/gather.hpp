#pragma once

#include "codegen/strided/launcher.hpp"

namespace outlive::detail::codegen {

// Fills `to` with the slices of `from` that an i64 vector of `indices` names along `axis`. The
// arrays have any dtype and strides, and that axis is not empty. An index that is out of range
// reads no memory beyond `from`.
OUTLIVE_API void gather(Launcher& launcher, const View& from, const View& indices, std::size_t axis,
                        const View& to);

// One i64 for a Check: the first of some i64 `indices` that is not from 0 up to `extent`, or else
// 0.
OUTLIVE_API View first_outside(Launcher& launcher, const View& indices, std::int64_t extent);

}  // namespace outlive::detail::codegen
