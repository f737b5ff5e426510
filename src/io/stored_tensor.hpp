#pragma once

// A safetensors file is listed first and read afterwards, so that a caller can take its tensors one
// by one and never hold them all.

#include <memory>
#include <optional>

#include <outlive/files.hpp>

#include "os/whole_file.hpp"

namespace outlive::detail {

// A tensor that has not been read yet. It keeps its file open, so it is not disturbed by a new file
// that takes the same name.
struct OUTLIVE_API StoredTensor {
  std::shared_ptr<const InputFile> file;
  std::string name;
  DType dtype{};
  Shape shape{};
  std::uint64_t offset = 0;  // From the start of the file.
  std::uint64_t size = 0;    // In bytes.
  std::optional<std::uint64_t> checksum{};

  // Returns the tensor's bytes. Throws `invalid_data` if they do not match its checksum.
  std::vector<std::byte> read() const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// What the header of one file says, or the headers of all shards.
struct Listing {
  StoredTensors tensors{};
  std::map<std::string, std::string> metadata{};

  Safetensors read_all() const;
};

// Lists what `load_checkpoint` would read, and makes all of its checks that need no tensor's data.
OUTLIVE_API StoredTensors list_checkpoint(const std::filesystem::path& path);

}  // namespace outlive::detail
