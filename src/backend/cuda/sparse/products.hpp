#pragma once

#include "backend/cuda/sparse/operands.hpp"
#include "backend/plan_cache.hpp"

namespace outlive::detail::cuda {

// The products that cuSPARSE computes.
class SparseProducts {
 public:
  explicit SparseProducts(SparseTools& tools) : tools_(tools) {}

  void run(const Spmv& command, const Call& call);
  void run(const Sddmm& command, const Call& call);

 private:
  struct Key {
    const Stream* stream;
    Opcode opcode;
    std::uint64_t pattern;
    DType dtype;
    std::int64_t extent;               // The one that the pattern does not fix.
    std::array<bool, 2> column_major;  // Of the dense operands.
    bool scalars_on_device;

    bool operator==(const Key&) const = default;
  };

  // cuSPARSE ties a preprocessed workspace to a descriptor and to all arguments but the data.
  struct Plan {
    CsrDescriptor matrix{};
    std::unique_ptr<PlanMemory> workspace{};  // Null until it has been preprocessed.

    cusparseSpMatDescr_t describe(const SparseOperand& operand, const View& entries);

    template <class... Arguments>
    void run(const Call& call, auto measure, auto preprocess, auto compute, Arguments... arguments);
  };

  Plan& plan_for(const Key& key, const Call& call);

  SparseTools& tools_;
  PlanCache<Key, Plan> plans_{64};
};

}  // namespace outlive::detail::cuda
