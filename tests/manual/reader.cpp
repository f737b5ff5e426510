#include "reader.hpp"

void Manual::SetUp() {
  OnEachBackend::SetUp();
  std::filesystem::current_path(directory_.path());  // Some blocks write files.
}

OUTLIVE_ON_EACH_BACKEND(Manual);
