#include "backend/cuda/kernels/random.hpp"
#include "backend/cuda/random/curand.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/cuda/status.hpp"
#include "command/random/draw.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

class RandomActor final : public LibraryActor {
 public:
  explicit RandomActor(const Boot& boot)
      : memory_(boot), status_(boot), kernels_(boot, "random.cuh") {}

  void issue(Opcode opcode, Reader fields, const Call& call) override {
    opcode == Opcode::curand ? run(fields.command<random::Curand>(), call)
                             : run(fields.command<Draw>(), call);
  }

 private:
  void run(const Draw& command, const Call& call) {
    if (command.to.size() == 0) return;
    const DType dtype = command.to.dtype();
    OwnKernel& draw = kernels_.get(call, text("draw<{}, {}, {}>", static_cast<int>(command.law),
                                              static_cast<int>(dtype), element_size(dtype)));
    OwnKernel* advance = command.state ? &kernels_.get(call, "advance_state") : nullptr;
    std::optional<Array> sums;
    if (command.weights) sum_weights(command.rows(), sums, call);

    const Staged to(memory_, call, command.to, Access::write);
    math::Draws draws = command.placed(to.view());
    if (sums) draws.sums = static_cast<const math::Bits*>(sums->memory.get());
    draw.launch(call, draws.count / 4 + 1, draws);
    if (advance != nullptr) advance->launch(call, 1, draws);
    to.finish();
  }

  void sum_weights(const View& rows, std::optional<Array>& sums, const Call& call) {
    OwnKernel& kernel = kernels_.get(call, "sum_weights");
    const std::int64_t count = rows.shape()[0];
    const Staged weights(memory_, call, rows, Access::read, {.dtype = DType::f64});
    const Array bad(call, DType::i32, {count});
    const Array empty(call, DType::i32, {count});
    sums.emplace(call, DType::u64, rows.shape());
    kernel.launch(call, count * OwnKernel::threads,
                  WeightRows{.weights = reinterpret_cast<const double*>(address(weights.view())),
                             .rows = count,
                             .choices = rows.shape()[1],
                             .sums = static_cast<math::Bits*>(sums->memory.get()),
                             .bad = static_cast<int*>(bad.memory.get()),
                             .empty = static_cast<int*>(empty.memory.get())});
    status_.check(call, bad.view, bad_weight);
    status_.check(call, empty.view, no_weight);
  }

  void run(const random::Curand& command, const Call& call) {
    if (command.to.size() == 0 || !may_synchronize(call)) return;
    const Array words(call, DType::u32, command.to.shape());
    engines_.generate(command, words.view, call);
    const Staged to(memory_, call, command.to, Access::write);
    const bool shifted = command.engine == random::Engine::scrambled_sobol;
    kernels_.get(call, "shape_words")
        .launch(call, words.view.size(),
                WordShaping{.words = static_cast<const unsigned*>(words.memory.get()),
                            .to = address(to.view()),
                            .count = words.view.size(),
                            .type = math_type(command.to.dtype()),
                            .normal = command.distribution == random::Distribution::normal,
                            .shift_seed = shifted ? command.key.seed : 0,
                            .points = shifted ? command.to.shape()[command.to.rank() - 1] : 0});
    to.finish();
  }

  MemoryActor memory_;
  StatusWords status_;
  OwnKernels kernels_;
  CurandEngines engines_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_random(const Boot& boot) {
  return std::make_unique<RandomActor>(boot);
}

}  // namespace outlive::detail::cuda
