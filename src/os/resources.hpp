#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace outlive::detail {

// The memory and the cores that this process may use: the machine's, within the limits of its
// cgroup and of each cgroup above that, in version 1 or 2. The limits are read once. What cannot be
// read is no limit. Any thread may call.
class Resources {
 public:
  // `root` is the folder that holds `proc` and the mounts that it lists.
  explicit Resources(std::filesystem::path root = "/");

  std::int64_t total_memory() const { return total_memory_; }
  bool is_memory_limited() const { return !memory_limits_.empty(); }

  // What could be taken now. That includes cached files, which the kernel drops for it.
  std::int64_t free_memory() const;

  // The CPU quota, rounded up to whole cores.
  std::optional<int> quota() const { return quota_; }

  // Those of the calling thread's affinity mask, and no more than the quota.
  int cores() const;

 private:
  struct MemoryLimit {
    std::filesystem::path cgroup;
    int version;
    std::int64_t bytes;
  };

  std::filesystem::path root_;
  std::int64_t total_memory_;
  std::vector<MemoryLimit> memory_limits_;
  std::optional<int> quota_;
};

const Resources& resources();

}  // namespace outlive::detail
