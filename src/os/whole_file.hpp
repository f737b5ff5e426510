#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "os/file.hpp"

namespace outlive::detail {

// A regular file, read in pieces whose sizes its own contents gave.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  // The first `count` bytes, or all if there are fewer.
  std::string start(std::uint64_t count) const;

  // Throws if the file ends within `what`, which is `count` bytes from `offset`.
  void require(std::uint64_t offset, std::uint64_t count, std::string_view what) const;

  // Throws before it allocates, if the file ends within `what`.
  std::vector<std::byte> read(std::uint64_t offset, std::uint64_t count,
                              std::string_view what) const;

  // Throws `invalid_data`, with the path.
  [[noreturn]] void reject(const std::string& cause) const;

 private:
  std::filesystem::path path_;
  File file_;
  std::uint64_t size_ = 0;
};

// Throws `out_of_memory` if the `bytes` that `path` stands for could never be in memory at once.
// Their parts might each be granted, until the kernel killed the process.
void require_memory_for(const std::filesystem::path& path, std::uint64_t bytes);

// Whatever happens, `path` then holds what it held before, or all of `pieces`. A file that is
// there keeps its permissions, and a link to it stays a link.
void replace_file(const std::filesystem::path& path,
                  std::span<const std::span<const std::byte>> pieces);

}  // namespace outlive::detail
