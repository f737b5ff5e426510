// Takes the place of the folder cutensor in a build without its headers.

#include "backend/cuda/libraries.hpp"

namespace outlive::detail::cuda {

void load_cutensor() {
  throw NotCompiled(
      "this build of Outlive was made without the headers of cutensor-cu13; build it again with "
      "`cmake -DOUTLIVE_CUTENSOR_INCLUDE=FOLDER`, which names the folder of cutensor.h");
}

std::unique_ptr<LibraryActor> start_cutensor(const Boot& /*boot*/) {
  load_cutensor();
  return nullptr;
}

}  // namespace outlive::detail::cuda
