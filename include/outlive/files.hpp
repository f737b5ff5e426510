#pragma once

// A file is written under another name and then renamed, so a crash leaves the old one or the new.
// One that is damaged throws `invalid_data`, with its path, the cause and any tensor at fault.

#include <filesystem>
#include <map>
#include <string>

#include <outlive/tape.hpp>

namespace outlive {

struct NpyLayout {
  bool column_major = false;
  bool big_endian = false;
};

/// NumPy's format, in either order and either endianness. It has no bf16 and no fp8.
OUTLIVE_API Tensor read_npy(const std::filesystem::path& path);
OUTLIVE_API void write_npy(const std::filesystem::path& path, const Tensor& tensor,
                           const NpyLayout& layout = {});

struct Safetensors {
  /// Metadata with this key asks for checksums. Writing fills in its value, with a checksum of each
  /// tensor and of the other metadata, and reading checks them.
  static constexpr const char* checksums_key = "outlive_checksums";

  Parameters tensors{};
  std::map<std::string, std::string> metadata{};
};

/// `path` may also be the index of a model in shards, such as model.safetensors.index.json. That
/// gives the tensors of all its shards, and the metadata that they have in common.
OUTLIVE_API Safetensors read_safetensors(const std::filesystem::path& path);
OUTLIVE_API void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

/// A safetensors file of all that lasts from run to run: parameters, an optimizer's state and step,
/// and the random state. It has checksums.
OUTLIVE_API void save_checkpoint(const std::filesystem::path& path, const Parameters& parameters);

/// Reads a checkpoint, or any weights that `read_safetensors` reads. They must hold all of
/// `network`'s, with their dtypes and shapes. Others that they hold come too.
OUTLIVE_API Parameters load_checkpoint(const std::filesystem::path& path, const Network& network);

}  // namespace outlive
