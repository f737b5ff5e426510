#include "toolchain/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <vector>

#include "core/format.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view entry_extension = ".outlive-kernel";

std::string digest(std::string_view bytes) {
  return text("{:016x}", std::hash<std::string_view>()(bytes));
}

std::string heading(std::string_view key) { return text("{}\n{}\n", key.size(), key); }

}  // namespace

std::string DiskCache::default_directory() {
  if (auto chosen = environment("OUTLIVE_CACHE_DIR"); !chosen.empty()) return chosen;
  if (auto cache = environment("XDG_CACHE_HOME"); !cache.empty()) return cache + "/outlive";
  if (auto home = environment("HOME"); !home.empty()) return home + "/.cache/outlive";
  return {};
}

std::string DiskCache::path_for(std::string_view key) const {
  return text("{}/{}{}", directory_, digest(key), entry_extension);
}

std::optional<std::string> DiskCache::find(std::string_view key) const try {
  if (directory_.empty()) return std::nullopt;
  const File file(::open(path_for(key).c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  const std::string bytes = file.read_all();
  const std::string expected = heading(key);
  const std::size_t value_at = expected.size() + digest("").size();
  if (bytes.size() < value_at) return std::nullopt;
  std::string value = bytes.substr(value_at);
  if (!bytes.starts_with(expected + digest(value))) return std::nullopt;
  ::futimens(file.get(), nullptr);
  return value;
} catch (const Error&) {
  return std::nullopt;
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (directory_.empty()) return;
  std::error_code ignored;
  fs::create_directories(directory_, ignored);
  // With the extension, a draft that a killed process leaves behind is evicted in its turn.
  std::string draft = text("{}/draft-XXXXXX{}", directory_, entry_extension);
  const File file(::mkostemps(draft.data(), static_cast<int>(entry_extension.size()), O_CLOEXEC));
  if (!file) return;
  const std::string bytes = heading(key) + digest(value) + std::string(value);
  if (::write(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      ::rename(draft.c_str(), path_for(key).c_str()) != 0) {
    fs::remove(draft, ignored);
  }
  evict();
}

void DiskCache::evict() const {
  std::error_code error;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> files;
  for (fs::directory_iterator entry(directory_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() != entry_extension) continue;
    const std::uintmax_t size = entry->file_size(error);
    if (!error) files.emplace_back(entry->last_write_time(error), size, entry->path());
  }
  std::ranges::sort(files, std::greater());
  std::uintmax_t kept = 0;
  for (const auto& [time, size, path] : files) {
    kept += size;
    if (kept > capacity_) fs::remove(path, error);
  }
}

}  // namespace outlive::detail
