#include "toolchain/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <vector>

#include "core/format.hpp"
#include "core/time.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entry_extension = ".outlive-kernel";

// The first two digits of a key's digest name its shard, and these shards have three quarters of
// the capacity. An entry that would crowd one of them goes to a shard that has the last quarter.
constexpr std::size_t shard_digits = 2;
constexpr std::uintmax_t shard_count = 256;
constexpr const char* shard_of_large_entries = "large";

// A file takes whole blocks of the disk. Counting those also bounds the files in a shard.
constexpr std::uintmax_t disk_block = 4096;

std::string digest(std::string_view bytes) {
  return text("{:016x}", std::hash<std::string_view>()(bytes));
}

std::string heading(std::string_view key) { return text("{}\n{}\n", key.size(), key); }

// Opens the file or folder `name`, unless it is a link or another user could have written it. Each
// check is made on the descriptor, so nobody can swap the name between the check and the use.
File open_private(int folder, const std::string& name, mode_t type) {
  File file(::openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  const bool is_private = file && ::fstat(file.get(), &status) == 0 &&
                          (status.st_mode & S_IFMT) == type && status.st_uid == ::geteuid() &&
                          (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  return is_private ? std::move(file) : File();
}

// One folder of entries. If it cannot be opened, it holds nothing and keeps nothing.
class Shard {
 public:
  Shard(const std::string& directory, const std::string& name, bool create) {
    const std::string own = text("{}/user-{}", directory, ::geteuid());
    if (create) ::mkdir(own.c_str(), S_IRWXU);
    const File parent = open_private(AT_FDCWD, own, S_IFDIR);
    if (!parent) return;
    if (create) ::mkdirat(parent.get(), name.c_str(), S_IRWXU);
    folder_ = open_private(parent.get(), name, S_IFDIR);
    path_ = fs::path(own) / name;
  }

  std::optional<std::string> find(std::string_view key) const {
    const File file = folder_ ? open_private(folder_.get(), name_for(key), S_IFREG) : File();
    if (!file) return std::nullopt;
    const std::string bytes = file.read_all();
    const std::string expected = heading(key);
    const std::size_t value_at = expected.size() + digest("").size();
    if (bytes.size() < value_at) return std::nullopt;
    std::string value = bytes.substr(value_at);
    if (!bytes.starts_with(expected + digest(value))) return std::nullopt;
    ::futimens(file.get(), nullptr);
    return value;
  }

  void store(std::string_view key, std::string_view value, std::uintmax_t capacity) const {
    if (!folder_) return;
    // A draft that a killed process leaves behind is evicted in its turn.
    const std::string draft =
        text("draft-{}-{}{}", ::gettid(), Clock::now().time_since_epoch().count(), entry_extension);
    const File file(::openat(folder_.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                             S_IRUSR | S_IWUSR));
    if (!file) return;
    const std::string bytes = heading(key) + digest(value) + std::string(value);
    if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
        ::renameat(folder_.get(), draft.c_str(), folder_.get(), name_for(key).c_str()) != 0) {
      ::unlinkat(folder_.get(), draft.c_str(), 0);
    }
    evict(capacity);
  }

 private:
  static std::string name_for(std::string_view key) {
    return digest(key) + std::string(entry_extension);
  }

  void evict(std::uintmax_t capacity) const {
    std::error_code error;
    std::vector<std::tuple<std::time_t, std::int64_t, std::uintmax_t, std::string>> files;
    for (fs::directory_iterator entry(path_, error); entry != fs::directory_iterator();
         entry.increment(error)) {
      std::string name = entry->path().filename();
      struct stat status{};
      if (name.ends_with(entry_extension) &&
          ::fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
        files.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size,
                           std::move(name));
      }
    }
    std::ranges::sort(files, std::greater());
    std::uintmax_t blocks = 0;
    for (const auto& [seconds, nanoseconds, size, name] : files) {
      blocks += size / disk_block + 1;
      if (blocks * disk_block > capacity) ::unlinkat(folder_.get(), name.c_str(), 0);
    }
  }

  File folder_;
  fs::path path_;
};

// Entries that lie in the directory itself are never found, and no shard counts them. Each store
// removes a few, so that none pays for all.
void remove_unsharded_entries(const std::string& directory) {
  constexpr int most_visited = 16;
  std::error_code error;
  fs::directory_iterator entry(directory, error);
  for (int visited = 0; visited < most_visited && entry != fs::directory_iterator(); ++visited) {
    if (entry->path().extension() == entry_extension) fs::remove(entry->path(), error);
    entry.increment(error);
  }
}

}  // namespace

std::string DiskCache::default_directory() {
  if (auto chosen = environment("OUTLIVE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (auto cache = environment("XDG_CACHE_HOME"); !cache.empty()) return cache + "/outlive";
  if (auto home = environment("HOME"); !home.empty()) return home + "/.cache/outlive";
  return {};
}

std::optional<std::string> DiskCache::find(std::string_view key) const try {
  if (directory_.empty()) return std::nullopt;
  if (auto value =
          Shard(directory_, digest(key).substr(0, shard_digits), /*create=*/false).find(key)) {
    return value;
  }
  return Shard(directory_, shard_of_large_entries, /*create=*/false).find(key);
} catch (const Error&) {
  return std::nullopt;
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  const std::uintmax_t size = key.size() + value.size();
  const std::uintmax_t quarter = capacity_ / 4;
  if (directory_.empty() || size > quarter) return;
  std::error_code ignored;
  fs::create_directories(directory_, ignored);
  if (const std::uintmax_t share = 3 * quarter / shard_count; size <= share / 3) {
    Shard(directory_, digest(key).substr(0, shard_digits), /*create=*/true)
        .store(key, value, share);
  } else {
    Shard(directory_, shard_of_large_entries, /*create=*/true).store(key, value, quarter);
  }
  remove_unsharded_entries(directory_);
}

}  // namespace outlive::detail
