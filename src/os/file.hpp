#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <outlive/error.hpp>

namespace outlive::detail {

// Throws for `errno`: `out_of_memory` if it says so, and otherwise `unavailable`.
[[noreturn]] void raise_errno(std::string_view action);

// Owns a file descriptor.
class File {
 public:
  File() = default;
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(other.release()) {}
  File& operator=(File other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  // Sparse, anonymous memory that other processes can map.
  static File in_memory(const char* name, std::int64_t size);
  static File holding(std::string_view bytes);

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }
  int release() { return std::exchange(descriptor_, -1); }

  File duplicate(int at_least = 0) const;
  std::string read_all() const;

 private:
  int descriptor_ = -1;
};

}  // namespace outlive::detail
