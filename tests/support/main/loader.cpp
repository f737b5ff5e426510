// Loads one of NVIDIA's libraries, given the name of its file, in a process that has loaded no
// other. It prints the path, and what `imitation_says` returns if the library has that function.

#include <iostream>

#include <outlive/error.hpp>

#include "toolchain/toolkit.hpp"

int main(int /*count*/, char** arguments) try {
  using namespace outlive::detail;  // NOLINT(google-build-using-namespace)
  for (const ToolkitEntry& entry : toolkit_entries()) {
    if (entry.file != arguments[1]) continue;
    const SharedLibrary library = toolkit_library(entry.library);
    std::cout << library.path() << '\n';
    if (void* says = library.find("imitation_says")) {
      std::cout << reinterpret_cast<const char* (*)()>(says)() << '\n';
    }
  }
} catch (const outlive::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
