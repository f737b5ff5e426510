#ifdef OUTLIVE_HAS_CUDA

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "support/system.hpp"
#include "toolchain/compiler.hpp"

namespace outlive::detail {
namespace {

TEST(Nvrtc, AnotherReleaseSharesNoEntryOfTheCache) {
  namespace fs = std::filesystem;
  const test::TemporaryDirectory directory;
  const test::ScopedVariable worker("OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker"));
  const auto entries_after_a_build = [&] {
    const Recipe recipe({.backend = Backend::cuda, .compute_capability = {9, 0}},
                        {.code = "__global__ void k() {}", .name = "k"});
    recipe.build(DiskCache(directory.path() / "cache"), std::atomic<bool>(false));
    return std::ranges::count_if(fs::recursive_directory_iterator(directory.path() / "cache"),
                                 [](const auto& entry) { return entry.is_regular_file(); });
  };
  const auto first = entries_after_a_build();
  EXPECT_EQ(entries_after_a_build(), first);

  // These files do not load, so the real NVRTC still does the work.
  for (const char* name : {"lib/libnvrtc.so.13", "lib/libnvrtc-builtins.so.13.9", "include/cuda.h",
                           "include/crt/mma.h", "include/cccl/cub/cub.cuh"}) {
    const fs::path file = directory.path() / "nvidia/cu13" / name;
    fs::create_directories(file.parent_path());
    std::ofstream(file) << "#define CUDA_VERSION 13090\n";
  }
  const test::ScopedVariable wheels("OUTLIVE_PYTHON_PATH", directory.path());
  EXPECT_EQ(entries_after_a_build(), first + 1);
}

}  // namespace
}  // namespace outlive::detail

#endif
