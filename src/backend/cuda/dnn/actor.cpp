#include "backend/cuda/dnn/runner.hpp"

namespace outlive::detail::cuda {
namespace {

using cuda::lower;
using neural::lower;

class DnnActor final : public neural::WithCommands<Serves, DnnActor> {
 public:
  explicit DnnActor(const Boot& boot) : tools_(boot) {}

  void run(const auto& command, const Call& call) {
    for (const RunnerPass pass : both_passes) {
      DnnRunner runner(tools_, call, pass);
      lower(runner, command);
      runner.finish();
    }
  }

 private:
  DnnTools tools_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_dnn(const Boot& boot) {
  load_cudnn();
  return std::make_unique<DnnActor>(boot);
}

}  // namespace outlive::detail::cuda
