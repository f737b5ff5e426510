#pragma once

// A large model comes as several safetensors files and an index, in Hugging Face's format:
// {"weight_map": {"a tensor's name": "its file", ...}}.

#include "io/stored_tensor.hpp"

namespace outlive::detail {

// Files that are to be read at once must fit in memory together.
enum class Loading : std::uint8_t { at_once, one_by_one };

using ListFile = Listing (*)(const std::shared_ptr<const InputFile>&);

// Calls `list` on the file at `path` or, if that is an index, on each of its shards.
Listing list_file_or_shards(const std::filesystem::path& path, ListFile list, Loading loading);

}  // namespace outlive::detail
