// Takes the place of the folder dnn in a build without its headers.

#include "backend/cuda/libraries.hpp"

namespace outlive::detail::cuda {

void load_cudnn() {
  throw NotCompiled(
      "this build of Outlive was made without the headers of nvidia-cudnn-frontend, or of cuDNN 9; "
      "build it again with `cmake -DOUTLIVE_NVIDIA_WHEELS=ALWAYS`");
}

std::unique_ptr<LibraryActor> start_dnn(const Boot& /*boot*/) {
  load_cudnn();
  return nullptr;
}

}  // namespace outlive::detail::cuda
