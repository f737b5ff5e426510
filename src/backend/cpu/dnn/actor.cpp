#include "backend/cpu/blas.hpp"
#include "backend/cpu/dnn/convolution.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/cpu/strided/runner.hpp"

namespace outlive::detail::cpu {
namespace {

// Attention's operands are staged in the dtype that it computes in.
struct NoConversion {
  template <class To>
  static To to(To x) {
    return x;
  }
};

template <class T>
void repair_as(const neural::Repair& repair) {
  const neural::Repairer<T, T, NoConversion> repairer(repair);
  parallel_for(repair.tasks, repair.y.features, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t task = first; task < last; ++task) repairer.run(task);
  });
}

void repair_now(const neural::Repair& repair, DType dtype) {
  dtype == DType::f64 ? repair_as<double>(repair) : repair_as<float>(repair);
}

class DnnActor final : public neural::WithCommands<Serves, DnnActor> {
 public:
  explicit DnnActor(StridedKernels& kernels) : kernels_(kernels) { open_blas_library(); }

  template <class Command>
  void run(const Command& command, const Call& call) {
    ThreadStream::run(call, [command, &kernels = kernels_, limited = call.limited] {
      CpuRunner runner(kernels, limited);
      if constexpr (std::is_convertible_v<Command, neural::Convolving>) {
        convolve(runner, command);
      } else if constexpr (std::is_convertible_v<Command, neural::Attending>) {
        neural::lower(runner, command, repair_now);
      } else {
        neural::lower(runner, command);
      }
      runner.finish();
    });
  }

 private:
  StridedKernels& kernels_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_dnn(StridedKernels& kernels) {
  return std::make_unique<DnnActor>(kernels);
}

}  // namespace outlive::detail::cpu
