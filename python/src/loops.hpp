#pragma once

// Functions of single elements that Python has traced, and that run as strided kernels.

#include "codegen/strided/loops.hpp"
#include "session.hpp"

namespace outlive::python {

using detail::codegen::LoopOperand;

struct MapLoop {
  std::vector<View> issue(const Session& session, Draft* draft, const Shape& shape,
                          std::span<const LoopOperand> operands) const;

  detail::codegen::Map map;
  std::vector<DType> results;
};

struct ReductionLoop {
  // The results lack `axes`. With an `apply` they are instead that function's, and have `shape`.
  std::vector<View> issue(const Session& session, Draft* draft, const Shape& shape,
                          const Shape& axes, std::span<const LoopOperand> operands,
                          std::span<const LoopOperand> finish_operands) const;

  detail::codegen::Reduction reduction;
  std::vector<DType> results;
  bool cuda_functions = false;
};

}  // namespace outlive::python
