#pragma once

// The value of the metadata `outlive_checksums`, which docs/formats.md specifies.

#include <outlive/files.hpp>

#include "os/whole_file.hpp"

namespace outlive::detail {

std::string checksums_of(const Safetensors& contents);

// Rejects `file`, from which `contents` were read, if they have checksums and do not match them.
void verify_checksums(const InputFile& file, const Safetensors& contents);

}  // namespace outlive::detail
