#pragma once

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/memory.hpp"
#include "backend/runner.hpp"

namespace outlive::detail::cuda {

// What an actor keeps between its commands. cuBLAS starts when a command first needs it.
struct RunnerTools {
  explicit RunnerTools(const Boot& of) : boot(of), memory(of) {}

  const Boot& boot;
  MemoryActor memory;
  std::map<std::string, OwnKernel> kernels;
  std::optional<CublasHandle> cublas;
};

// A command must fetch all its kernels and plans before it first uses its stream, while it can
// still move to another thread. So it is run twice, and the first pass issues nothing.
enum class RunnerPass : std::uint8_t { prepare, issue };

inline constexpr std::array both_passes{RunnerPass::prepare, RunnerPass::issue};

class CudaRunner : public Runner {
 public:
  CudaRunner(RunnerTools& tools, const Call& call, RunnerPass pass)
      : tools_(tools), call_(call), pass_(pass) {}

  const Call& call() const { return call_; }
  bool issuing() const { return pass_ == RunnerPass::issue; }

  std::shared_ptr<void> reserve(std::int64_t bytes) final;
  bool tiles(std::int64_t elements) const final;
  void convert(const View& from, const View& to) final;
  void fill(const View& to, std::int64_t value) final;
  void multiply(const blas::Gemm& product) final;

 private:
  class Launcher;

  void run(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
           std::span<const View> results) final;
  void run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) final;
  bool is_worth_transposing(const View& from, const View& to) const final;

  RunnerTools& tools_;
  const Call& call_;
  RunnerPass pass_;
  std::int64_t pretended_bytes_ = 0;
};

}  // namespace outlive::detail::cuda
