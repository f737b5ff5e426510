#pragma once

#include "io/stored_tensor.hpp"

namespace outlive::detail {

// The format's own limit, which also serves for an index of shards.
inline constexpr std::uint64_t max_json_bytes = 100'000'000;

// Lists one file, which cannot be an index, and checks that its tensors fill it exactly.
Listing list_safetensors_file(const std::shared_ptr<const InputFile>& opened);

// As in "F32". It is empty for a dtype that the format lacks.
std::string_view safetensors_code(DType dtype);

}  // namespace outlive::detail
