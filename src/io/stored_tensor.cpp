#include "io/stored_tensor.hpp"

#include "core/quoting.hpp"
#include "io/checksums.hpp"

namespace outlive::detail {

std::vector<std::byte> StoredTensor::read() const {
  require_memory_for(file->path(), size);
  std::vector<std::byte> bytes = file->read(offset, size, "the tensor " + quoted_in_hex(name));
  verify_checksum(*this, bytes);
  return bytes;
}

Safetensors Listing::read_all() const {
  Safetensors contents{.metadata = metadata};
  for (const auto& [name, stored] : tensors)
    contents.tensors.emplace(name, Tensor(stored.dtype, stored.shape, stored.read()));
  return contents;
}

}  // namespace outlive::detail
