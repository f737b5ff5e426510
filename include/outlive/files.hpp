#pragma once

/// \file
/// These functions read and write checkpoints, safetensors and NumPy's files.
///
/// A file is written beside its place, flushed and renamed, so a crash leaves the old one or the
/// new. It keeps the old one's permissions.
///
/// A file that is cut short, too long or damaged throws `invalid_data`, with its path, the cause
/// and any tensor at fault. No size in a header is allocated before it has been held against the
/// file's. Damage within a tensor shows only in a file with checksums, which every checkpoint has
/// from version 2 on.
///
/// A file of another kind throws `invalid_data` too, with what it is and what to do. Outlive knows
/// a Git LFS or git-annex pointer, a zip archive or a pickle (PyTorch's `.bin` and `.pt`, and
/// NumPy's `.npz`), GGUF, HDF5, gzip, a web page and JSON.

#include <filesystem>
#include <map>
#include <string>

#include <outlive/tape.hpp>

namespace outlive {

/// Says how `write_npy` lays out the elements.
struct NpyLayout {
  bool column_major = false;
  bool big_endian = false;
};

/// Reads NumPy's format, of versions 1 to 3, in either order and either endianness.
OUTLIVE_API Tensor read_npy(const std::filesystem::path& path);

/// Writes NumPy's format, which has no bf16 and no fp8.
OUTLIVE_API void write_npy(const std::filesystem::path& path, const Tensor& tensor,
                           const NpyLayout& layout = {});

/// These are the contents of a safetensors file, which takes any dtype but complex128.
struct Safetensors {
  /// Metadata with this key asks for checksums. Writing fills in its value, with a checksum of each
  /// tensor and of the other metadata, and reading checks them.
  static constexpr const char* checksums_key = "outlive_checksums";

  Parameters tensors{};
  std::map<std::string, std::string> metadata{};
};

/// Reads a safetensors file, or all shards of an index such as model.safetensors.index.json, which
/// it knows by its contents. Of shards it gives the metadata that all have in common.
///
/// Shards lie in the index's folder or below it, though they may be links that lead elsewhere, as
/// in a hub's cache. A name that is absolute or has a `..` throws `invalid_data`. So does a shard
/// that is missing, or that lacks a tensor which the index lists in it. A tensor that is in several
/// shards comes from the one that the index names. One that is in a single shard and not in the
/// index comes too.
OUTLIVE_API Safetensors read_safetensors(const std::filesystem::path& path);

/// Writes tensors and metadata as a safetensors file.
OUTLIVE_API void write_safetensors(const std::filesystem::path& path, const Safetensors& contents);

/// Writes a safetensors file with checksums. `parameters` hold all that lasts from run to run,
/// which includes an optimizer's state and step and the random keys, so a run that resumes from it
/// has the same bits.
OUTLIVE_API void save_checkpoint(const std::filesystem::path& path, const Parameters& parameters);

/// Reads a checkpoint, or any weights that `read_safetensors` reads. They must hold all of
/// `network`'s, with their dtypes and shapes. Others that they hold come too.
OUTLIVE_API Parameters load_checkpoint(const std::filesystem::path& path, const Network& network);

}  // namespace outlive
