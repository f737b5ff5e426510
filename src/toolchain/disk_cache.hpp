#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outlive::detail {

// Files of (key, value), shared between threads and processes without locks: each is written whole
// and renamed into place, and holds its full key and a checksum. Trouble with the disk is a miss.
class DiskCache {
 public:
  // An empty `directory` keeps nothing. Past `capacity` bytes, the least recently used files go.
  explicit DiskCache(std::string directory, std::uintmax_t capacity = std::uintmax_t{1} << 30)
      : directory_(std::move(directory)), capacity_(capacity) {}

  static std::string default_directory();

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::string path_for(std::string_view key) const;
  void evict() const;

  std::string directory_;
  std::uintmax_t capacity_;
};

}  // namespace outlive::detail
