#pragma once

#include <outlive/host_tensor.hpp>

namespace outlive::test {

// The FNV-1a hash of the bytes of some tensors.
struct Digest {
  void add(const Tensor& tensor) {
    for (const std::byte byte : tensor.bytes())
      value = (value ^ static_cast<std::uint64_t>(byte)) * 0x100000001b3;
  }

  std::uint64_t value = 0xcbf29ce484222325;
};

}  // namespace outlive::test
