#pragma once

#include "backend/cuda/kernels/memory.hpp"
#include "backend/cuda/managed.hpp"
#include "backend/cuda/own_kernel.hpp"
#include "command/memory.hpp"

namespace outlive::detail::cuda {

// Other actors hold one too, to stage operands that their library cannot take as they are.
class MemoryActor final : public Serves<MemoryActor, Upload, Download, Copy, Fill, Cast, Prefetch,
                                        Advise, Inspect, Touch, Stamp, Check> {
 public:
  explicit MemoryActor(const Boot& boot);

  void run(const Upload& command, const Call& call);
  void run(const Download& command, const Call& call);
  void run(const Copy& command, const Call& call);
  void run(const Fill& command, const Call& call);
  void run(const Cast& command, const Call& call);
  void run(const Stamp& command, const Call& call);
  void run(const Check& command, const Call& call);
  static void run(const Touch& /*command*/, const Call& /*call*/) {}
  void run(const OneOf<Prefetch, Advise, Inspect> auto& command, const Call& call) {
    pages_.run(command, call);
  }

 private:
  void transfer(const Copy& command, bool to_host, const Call& call);
  void launch(const Move& move, const Call& call);

  OwnKernel kernel_;
  OwnKernel tiled_kernel_;
  Pages pages_;
  OwnKernels scans_;  // Built at the first check, since most programs have none.
};

}  // namespace outlive::detail::cuda
