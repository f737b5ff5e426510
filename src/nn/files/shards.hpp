#pragma once

// A large model comes as several safetensors files and an index, in Hugging Face's format:
// {"weight_map": {"a tensor's name": "its file", ...}}.

#include <functional>

#include <outlive/files.hpp>

#include "os/whole_file.hpp"

namespace outlive::detail {

// Calls `read` on the file at `path` or, if that is an index, on each of its shards.
Safetensors read_file_or_shards(const std::filesystem::path& path,
                                const std::function<Safetensors(const InputFile&)>& read);

}  // namespace outlive::detail
