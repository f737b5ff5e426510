#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace outlive::detail {

// A library that is loaded when first needed, and stays loaded.
class SharedLibrary {
 public:
  // Loads the first of `paths` that loads. Throws `unavailable`, naming `title`. Some builds of it
  // put `prefix` before each symbol.
  SharedLibrary(std::string title, const std::vector<std::string>& paths, std::string prefix = {});

  // If the library lacks it, the first gives null and the second throws `unavailable`.
  void* find(const char* name) const;
  void* symbol(const char* name) const;

  // The file that was loaded, with links resolved.
  std::string path() const;

 private:
  std::string title_;
  std::string prefix_;
  void* handle_ = nullptr;
};

// The copies of `file`, such as "nvidia/nccl/lib/libnccl.so.2", in the folders where wheels are
// installed: first those of Python's `sys.path`, then the one that belongs to this installation.
std::vector<std::string> copies_in_wheels(std::string_view file);

// The copies of the library `file` in the folders of `list`, which is written like
// LD_LIBRARY_PATH.
std::vector<std::string> copies_in(std::string_view list, std::string_view file);

// The copies of the library `file` that `ldconfig` knows.
std::vector<std::string> copies_in_loader_cache(std::string_view file);

}  // namespace outlive::detail

// Declares a member that holds the function `name` of the member `library`. The detour lets vendor
// headers first rename the function to its versioned symbol.
#define OUTLIVE_IMPORT(name) OUTLIVE_IMPORT_SYMBOL(name)
#define OUTLIVE_IMPORT_SYMBOL(name) \
  decltype(&::name) name /* NOLINT(bugprone-macro-parentheses) */ = OUTLIVE_SYMBOL(name)
#define OUTLIVE_SYMBOL(name) reinterpret_cast<decltype(&::name)>(library.symbol(#name))
