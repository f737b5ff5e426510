#include "os/resources.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <fstream>
#include <sstream>
#include <string>

namespace outlive::detail {
namespace {

struct Cgroup {
  std::filesystem::path folder;
  int version;
};

std::vector<std::string> fields_of(const std::string& line, char separator) {
  std::vector<std::string> fields;
  std::istringstream stream(line);
  for (std::string field; std::getline(stream, field, separator);) fields.push_back(field);
  return fields;
}

bool lists(const std::string& names, std::string_view name) {
  return std::ranges::count(fields_of(names, ','), name) > 0;
}

// In mountinfo a space is "\040", and so on.
std::filesystem::path unescaped(std::string path) {
  for (std::size_t at = path.find('\\'); at < path.size(); at = path.find('\\', at + 1)) {
    if (path.size() - at < 4) break;
    unsigned char code = 0;
    std::from_chars(&path[at + 1], &path[at + 4], code, 8);
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

// The name of this process's cgroup for `controller`. Version 1 has precedence, since a machine
// that mounts both gives each controller to only one.
std::optional<Cgroup> own_cgroup(const std::filesystem::path& root, std::string_view controller) {
  std::optional<Cgroup> unified;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = fields_of(line, ':');
    if (fields.size() < 3) continue;
    const std::string name = line.substr(fields[0].size() + fields[1].size() + 2);
    if (lists(fields[1], controller)) return Cgroup{name, 1};
    if (fields[1].empty()) unified = {name, 2};
  }
  return unified;
}

// The folders of that cgroup and of those above it, from the top down. A container mounts only a
// part of the hierarchy, so a name is relative to the root of its mount.
std::vector<Cgroup> cgroups_of(const std::filesystem::path& root, std::string_view controller) {
  const std::optional<Cgroup> own = own_cgroup(root, controller);
  if (!own) return {};
  std::vector<Cgroup> longest;
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields = fields_of(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (own->version == 2 ? type != "cgroup2"
                          : type != "cgroup" || !lists(fields.back(), controller)) {
      continue;
    }
    const std::filesystem::path below = own->folder.lexically_relative(unescaped(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    std::vector<Cgroup> chain{{root / unescaped(fields[4]).relative_path(), own->version}};
    for (const std::filesystem::path& part : below) {
      if (part != ".") chain.push_back({chain.back().folder / part, own->version});
    }
    if (chain.size() > longest.size()) longest = std::move(chain);
  }
  return longest;
}

// A file holds "max" or -1 for no limit, and this then gives nothing.
std::optional<std::int64_t> next_count(std::istream& file) {
  std::int64_t count = 0;
  return file >> count && count >= 0 ? std::optional(count) : std::nullopt;
}

std::optional<std::int64_t> count_in(const std::filesystem::path& path) {
  std::ifstream file(path);
  return next_count(file);
}

// The sum of the counts that follow these words, if the file has any of them.
std::optional<std::int64_t> sum_in(const std::filesystem::path& path,
                                   std::initializer_list<std::string_view> names) {
  std::optional<std::int64_t> sum;
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::ranges::count(names, word) == 0) continue;
    if (const auto count = next_count(file)) sum = sum.value_or(0) + *count;
  }
  return sum;
}

std::optional<std::int64_t> memory_limit_of(const Cgroup& cgroup, bool is_own) {
  if (cgroup.version == 2) return count_in(cgroup.folder / "memory.max");
  // This one also knows of the cgroups that lie above the mount.
  const auto inherited =
      is_own ? sum_in(cgroup.folder / "memory.stat", {"hierarchical_memory_limit"}) : std::nullopt;
  return inherited ? inherited : count_in(cgroup.folder / "memory.limit_in_bytes");
}

std::optional<int> quota_of(const Cgroup& cgroup) {
  std::ifstream file(cgroup.folder / (cgroup.version == 2 ? "cpu.max" : "cpu.cfs_quota_us"));
  const std::int64_t time = next_count(file).value_or(0);
  const std::int64_t period =
      (cgroup.version == 2 ? next_count(file) : count_in(cgroup.folder / "cpu.cfs_period_us"))
          .value_or(0);
  if (time == 0 || period == 0) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>((time - 1) / period + 1, INT_MAX));
}

std::int64_t bytes_of_pages(int count_name) {
  return ::sysconf(count_name) * ::sysconf(_SC_PAGESIZE);
}

}  // namespace

Resources::Resources(std::filesystem::path root)
    : root_(std::move(root)), total_memory_(bytes_of_pages(_SC_PHYS_PAGES)) {
  const std::int64_t physical = total_memory_;
  const std::vector<Cgroup> chain = cgroups_of(root_, "memory");
  for (const Cgroup& cgroup : chain) {
    const std::int64_t limit = memory_limit_of(cgroup, &cgroup == &chain.back()).value_or(0);
    if (limit == 0 || limit >= physical) continue;
    memory_limits_.push_back({cgroup.folder, cgroup.version, limit});
    total_memory_ = std::min(total_memory_, limit);
  }
  for (const Cgroup& cgroup : cgroups_of(root_, "cpu")) {
    if (const auto cores = quota_of(cgroup)) quota_ = std::min(*cores, quota_.value_or(INT_MAX));
  }
}

std::int64_t Resources::free_memory() const {
  const auto kibibytes = sum_in(root_ / "proc/meminfo", {"MemAvailable:"});
  std::int64_t free = kibibytes ? *kibibytes << 10 : bytes_of_pages(_SC_AVPHYS_PAGES);
  for (const auto& [cgroup, version, limit] : memory_limits_) {
    const auto used =
        count_in(cgroup / (version == 2 ? "memory.current" : "memory.usage_in_bytes"));
    const auto cached =
        version == 2 ? sum_in(cgroup / "memory.stat", {"active_file", "inactive_file"})
                     : sum_in(cgroup / "memory.stat", {"total_active_file", "total_inactive_file"});
    free = std::min(free, limit - (used.value_or(0) - cached.value_or(0)));
  }
  return std::clamp<std::int64_t>(free, 0, total_memory_);
}

int Resources::cores() const {
  // One set holds 1024 cores, and Linux can be built for 8192.
  std::array<cpu_set_t, 8> mask{};
  const int allowed = ::sched_getaffinity(0, sizeof mask, mask.data()) == 0
                          ? CPU_COUNT_S(sizeof mask, mask.data())
                          : static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
  return std::clamp(allowed, 1, quota_.value_or(INT_MAX));
}

const Resources& resources() {
  static const auto& own = *new Resources;  // Threads may outlive static objects.
  return own;
}

}  // namespace outlive::detail
