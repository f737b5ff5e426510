#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace outlive::detail {

// Files of (key, value), shared between threads and processes without locks: each is written whole
// and renamed into place, and holds its full key and a checksum. Trouble with the disk is a miss.
//
// Values are loaded as code, so each user has a private folder within the directory, and a file or
// a folder there that anyone else owns or may write is a miss too.
//
// That folder is split into shards, each with a fixed share of the capacity. A store looks only at
// its own shard, so its cost does not grow with the cache.
class DiskCache {
 public:
  // An empty `directory` keeps nothing. The files take at most `capacity` bytes: from a shard that
  // is full, the least recently used go.
  explicit DiskCache(std::string directory, std::uintmax_t capacity = std::uintmax_t{1} << 30)
      : directory_(std::move(directory)), capacity_(capacity) {}

  static std::string default_directory();

  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view value) const;

 private:
  std::string directory_;
  std::uintmax_t capacity_;
};

}  // namespace outlive::detail
