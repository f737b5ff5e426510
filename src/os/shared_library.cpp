#include "os/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "core/arithmetic_mode.hpp"
#include "core/format.hpp"
#include "os/process.hpp"

namespace outlive::detail {

SharedLibrary::SharedLibrary(std::string title, const std::vector<std::string>& paths,
                             std::string prefix)
    : title_(std::move(title)), prefix_(std::move(prefix)) {
  const StandardArithmetic standard;
  std::string reason;
  for (const std::string& path : paths) {
    handle_ = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (reason.empty())
      reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  }
  raise(ErrorKind::unavailable, "cannot load {}: {}", title_, reason);
}

void* SharedLibrary::find(const char* name) const {
  const bool plain = prefix_.empty() || ::dlsym(handle_, name) != nullptr;
  return ::dlsym(handle_, plain ? name : (prefix_ + name).c_str());
}

void* SharedLibrary::symbol(const char* name) const {
  void* found = find(name);
  if (found == nullptr) raise(ErrorKind::unavailable, "{} is too old: it lacks {}", title_, name);
  return found;
}

std::string SharedLibrary::path() const {
  const link_map* loaded = nullptr;
  ::dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&loaded));
  std::error_code ignored;
  return std::filesystem::weakly_canonical(loaded->l_name, ignored);
}

std::vector<std::string> copies_in_wheels(std::string_view file) {
  // The Python package sets this variable as it is imported, and workers inherit it.
  std::vector<std::string> copies = copies_in(environment("OUTLIVE_PYTHON_PATH"), file);
  const auto own =
      std::filesystem::path(worker_executable()).parent_path() / OUTLIVE_WHEELS_FROM_WORKER / file;
  std::error_code ignored;
  if (is_regular_file(own, ignored)) copies.push_back(own.lexically_normal());
  return copies;
}

std::vector<std::string> copies_in(std::string_view list, std::string_view file) {
  std::vector<std::string> copies;
  std::istringstream folders{std::string(list)};
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto copy = std::filesystem::path(folder) / file;
    std::error_code ignored;
    // A compiler's process runs in another directory, where a relative path means something else.
    if (copy.is_absolute() && is_regular_file(copy, ignored)) copies.push_back(copy);
  }
  return copies;
}

// Each of the cache's formats ends in a table of paths, with a NUL after each.
std::vector<std::string> copies_in_loader_cache(std::string_view file) {
  std::vector<std::string> copies;
  std::ifstream cache("/etc/ld.so.cache");
  const std::string ending = text("/{}", file);
  for (std::string entry; std::getline(cache, entry, '\0');) {
    std::error_code ignored;
    if (entry.starts_with('/') && entry.ends_with(ending) &&
        std::filesystem::is_regular_file(entry, ignored)) {
      copies.push_back(entry);
    }
  }
  return copies;
}

}  // namespace outlive::detail
