#pragma once

#include <string>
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

  std::string directory() const;

 private:
  std::string title_;
  std::string prefix_;
  void* handle_ = nullptr;
};

}  // namespace outlive::detail

// Declares a member that holds the function `name` of the member `library`. The detour lets vendor
// headers first rename the function to its versioned symbol.
#define OUTLIVE_IMPORT(name) OUTLIVE_IMPORT_SYMBOL(name)
#define OUTLIVE_IMPORT_SYMBOL(name) \
  decltype(&::name) name /* NOLINT(bugprone-macro-parentheses) */ = OUTLIVE_SYMBOL(name)
#define OUTLIVE_SYMBOL(name) reinterpret_cast<decltype(&::name)>(library.symbol(#name))
