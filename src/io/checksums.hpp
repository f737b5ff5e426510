#pragma once

// The value of the metadata `outlive_checksums`, which docs/reference/formats.md specifies.

#include "io/stored_tensor.hpp"

namespace outlive::detail {

std::string checksums_of(const Safetensors& contents);

// If the listing of `file` has checksums, this gives each tensor its own, and verifies those of the
// metadata.
void attach_checksums(const InputFile& file, Listing& contents);

// Rejects the file if `bytes`, which were read from `stored`, do not match its checksum.
void verify_checksum(const StoredTensor& stored, std::span<const std::byte> bytes);

}  // namespace outlive::detail
