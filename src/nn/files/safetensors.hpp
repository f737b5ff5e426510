#pragma once

#include <outlive/files.hpp>

#include "os/whole_file.hpp"

namespace outlive::detail {

// The format's own limit, which also serves for an index of shards.
inline constexpr std::uint64_t max_json_bytes = 100'000'000;

// Reads one file, which cannot be an index, and verifies its checksums if it has any.
Safetensors read_safetensors_file(const InputFile& file);

// As in "F32". It is empty for a dtype that the format lacks.
std::string_view safetensors_code(DType dtype);

}  // namespace outlive::detail
