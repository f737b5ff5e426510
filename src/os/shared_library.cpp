#include "os/shared_library.hpp"

#include <dlfcn.h>

#include <array>
#include <climits>

#include "core/arithmetic_mode.hpp"
#include "core/format.hpp"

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

std::string SharedLibrary::directory() const {
  std::array<char, PATH_MAX> origin{};
  ::dlinfo(handle_, RTLD_DI_ORIGIN, origin.data());
  return origin.data();
}

}  // namespace outlive::detail
