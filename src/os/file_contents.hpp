#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "os/file.hpp"

namespace outlive::detail {

// A private, writable copy of what a file holds, which needs no descriptor. Copies share it.
class FileContents {
 public:
  FileContents() = default;

  // A large file is mapped and not read, so nobody may change it afterwards.
  explicit FileContents(const File& file);

  std::span<std::byte> bytes() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<std::byte> data_;
  std::size_t size_ = 0;
};

}  // namespace outlive::detail
