#include "toolchain/disk_cache.hpp"

#include <gmock/gmock.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <set>

#include "os/file.hpp"
#include "support/system.hpp"

namespace outlive::detail {
namespace {

namespace fs = std::filesystem;
using test::TemporaryDirectory;

// An entry, its shard and its user's folder.
std::array<fs::path, 3> way_to_only_entry(const TemporaryDirectory& directory) {
  const fs::path entry = directory.files().at(0);
  return {entry, entry.parent_path(), entry.parent_path().parent_path()};
}

TEST(DiskCaches, ADamagedFileIsAMiss) {
  const TemporaryDirectory directory;
  const DiskCache cache(directory.path());
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
  EXPECT_EQ(cache.find("other"), std::nullopt);
  const auto file = directory.files().at(0);
  for (auto at = static_cast<std::streamoff>(fs::file_size(file)); at-- > 0;) {
    cache.store("key", "value");
    std::fstream(file).seekp(at).put('#');
    EXPECT_EQ(cache.find("key"), std::nullopt) << at;
    fs::resize_file(file, at);
    EXPECT_EQ(cache.find("key"), std::nullopt) << at;
  }
}

TEST(DiskCaches, WhatAnotherUserOwnsIsAMiss) {
  const TemporaryDirectory directory;
  const DiskCache cache(directory.path());
  cache.store("key", "value");
  for (const fs::path& path : way_to_only_entry(directory)) {
    if (::chown(path.c_str(), ::geteuid() + 1, ::getegid()) != 0)
      GTEST_SKIP() << "only root can give a file away";
    EXPECT_EQ(cache.find("key"), std::nullopt) << path;
    ASSERT_EQ(::chown(path.c_str(), ::geteuid(), ::getegid()), 0);
    EXPECT_EQ(cache.find("key"), "value") << path;
  }
}

TEST(DiskCaches, WhatAnotherUserMayWriteIsAMissAndSoIsALink) {
  const TemporaryDirectory directory;
  const DiskCache cache(directory.path());
  cache.store("key", "value");
  for (const fs::path& path : way_to_only_entry(directory)) {
    for (const fs::perms write : {fs::perms::group_write, fs::perms::others_write}) {
      fs::permissions(path, write, fs::perm_options::add);
      EXPECT_EQ(cache.find("key"), std::nullopt) << path;
      fs::permissions(path, write, fs::perm_options::remove);
    }
    const fs::path moved = directory.path() / "moved";
    fs::rename(path, moved);
    fs::create_symlink(moved, path);
    EXPECT_EQ(cache.find("key"), std::nullopt) << path;
    fs::remove(path);
    fs::rename(moved, path);
    EXPECT_EQ(cache.find("key"), "value") << path;
  }
}

TEST(DiskCaches, ItWorksInASharedDirectoryUnderAnyUmask) {
  const TemporaryDirectory directory;
  fs::permissions(directory.path(), fs::perms::all);
  const DiskCache cache(directory.path() / "new");
  const mode_t usual = ::umask(0);
  cache.store("key", "value");
  ::umask(usual);
  EXPECT_EQ(cache.find("key"), "value");
}

TEST(DiskCaches, TheLeastRecentlyUsedGoAndOtherFilesStay) {
  const TemporaryDirectory directory;
  std::ofstream(directory.path() / "notes") << std::string(500'000, 'x');
  std::ofstream(directory.path() / "0123456789abcdef.outlive-kernel") << "in no shard";
  const DiskCache cache(directory.path(), 1'000'000);  // Large entries get a quarter of that.
  const std::string value(100'000, 'v');
  cache.store("a", value);
  cache.store("b", value);
  for (const auto& file : directory.files())
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  cache.find("a");
  cache.store("c", value);
  cache.store("too large to keep", std::string(300'000, 'v'));
  EXPECT_TRUE(cache.find("a") && cache.find("c"));
  EXPECT_FALSE(cache.find("b"));
  EXPECT_EQ(directory.files().size(), 3);
}

TEST(DiskCaches, ItStaysBoundedThoughAStoreListsOnlyOneShard) {
  const TemporaryDirectory directory;
  constexpr std::uintmax_t blocks = 400;  // Of 4 KiB. Each entry takes one.
  const DiskCache cache(directory.path(), blocks * 4096);
  for (int key = 0; key < 600; ++key) cache.store(std::to_string(key), "value");
  std::set<fs::path> shards;
  for (const fs::path& file : directory.files()) shards.insert(file.parent_path());
  EXPECT_LE(directory.files().size(), blocks);
  EXPECT_GE(shards.size(), blocks / 2);

  const File events(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  for (const fs::path& shard : shards)
    ASSERT_GE(::inotify_add_watch(events.get(), shard.c_str(), IN_OPEN), 0);
  cache.store("599", "value");
  std::set<int> opened;
  alignas(inotify_event) std::array<char, 1 << 16> buffer{};
  const ssize_t size = ::read(events.get(), buffer.data(), buffer.size());
  for (ssize_t at = 0; at < size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(&buffer[at]);
    opened.insert(event->wd);
    at += static_cast<ssize_t>(sizeof(inotify_event) + event->len);
  }
  EXPECT_EQ(opened.size(), 1);
}

TEST(DiskCaches, OneThatCannotBeWrittenKeepsNothing) {
  const DiskCache cache("/dev/null/cache");
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

}  // namespace
}  // namespace outlive::detail
