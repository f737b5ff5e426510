#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <outlive/error.hpp>

#include "os/forks.hpp"

namespace outlive::detail {

// Throws for `errno`: `out_of_memory` if it says so, and otherwise `unavailable`.
[[noreturn]] void raise_errno(std::string_view action);

// Owns a file descriptor. In a forked child it is closed, and this holds none.
class File {
 public:
  File() = default;
  explicit File(int descriptor) : descriptor_(descriptor) { close_in_forks(descriptor, true); }
  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), owner_process_(other.owner_process_) {}
  File& operator=(File other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(owner_process_, other.owner_process_);
    return *this;
  }
  ~File();

  // Sparse, anonymous memory that other processes can map.
  static File in_memory(const char* name, std::int64_t size);
  static File holding(std::string_view bytes);

  // A copy of a descriptor that somebody else owns.
  static File duplicate_of(int descriptor, int at_least = 0);

  int get() const { return owner_process_.has_forked() ? -1 : descriptor_; }
  explicit operator bool() const { return get() >= 0; }

  // Leaves the descriptor open for good.
  void leak() { descriptor_ = -1; }

  File duplicate(int at_least = 0) const { return duplicate_of(get(), at_least); }
  std::string read_all() const;

 private:
  int descriptor_ = -1;
  OwnerProcess owner_process_;
};

}  // namespace outlive::detail
