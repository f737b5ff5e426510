// Takes the place of the folder collective in a build without NCCL's header.

#include "backend/cuda/libraries.hpp"

namespace outlive::detail::cuda {

void load_nccl() {
  throw NotCompiled(
      "this build of Outlive was made without NCCL's header; build it again with `cmake "
      "-DOUTLIVE_NVIDIA_WHEELS=ALWAYS`");
}

std::unique_ptr<LibraryActor> start_collective(const Boot& /*boot*/) {
  load_nccl();
  return nullptr;
}

}  // namespace outlive::detail::cuda
