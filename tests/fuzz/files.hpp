#pragma once

#include <cstring>

#include <outlive/files.hpp>

#include "core/format.hpp"
#include "fuzz/harness.hpp"
#include "os/file.hpp"

namespace outlive::fuzz {

// Calls `read(path)` on a file of these bytes, which may only be rejected as damaged.
void read_as_file(std::string_view bytes, const auto& read) {
  const detail::File file = detail::File::holding(bytes);
  try {
    read(detail::text("/proc/self/fd/{}", file.get()));
  } catch (const Error& error) {
    require(error.kind() == ErrorKind::invalid_data, "damage is invalid_data", error.what());
  }
}

// Gives its bytes.
inline std::size_t use(const Tensor& tensor) {
  to_string(tensor);
  tensor.cast(DType::f64);
  return tensor.bytes().size();
}

inline void fuzz_npy(std::string_view input) {
  read_as_file(input, [&](const std::string& path) {
    require(use(read_npy(path)) < input.size(), "a tensor is smaller than its file");
  });
}

inline void fuzz_safetensors(std::string_view input) {
  std::string bytes(input);
  // A header that grew or shrank would seldom get past its length, so that is made right.
  if (const auto end = bytes.find('\n', 8); bytes.starts_with('!') && end < bytes.size()) {
    const std::uint64_t length = end + 1 - sizeof length;
    std::memcpy(bytes.data(), &length, sizeof length);
  }
  read_as_file(bytes, [&](const std::string& path) {
    std::size_t total = 0;
    for (const auto& [name, tensor] : read_safetensors(path).tensors) total += use(tensor);
    require(total < bytes.size(), "tensors are smaller than their file");
  });
}

}  // namespace outlive::fuzz
