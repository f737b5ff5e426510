#pragma once

// An einsum in f16 that has partial results runs in f32, since those may overflow f16 where the
// whole does not.

#include <functional>

#include <outlive/tensor.hpp>

namespace outlive::detail::tensors {

bool needs_widening(const tensor::Einsum& command);

// The same command on stand-ins of f32, whose memory `allocate(bytes)` gives. They are dense, but
// repeat their elements along the axes where the originals do.
tensor::Einsum widened(tensor::Einsum command, const std::function<void*(std::int64_t)>& allocate);

}  // namespace outlive::detail::tensors
