#include "backend/cuda/staging.hpp"

namespace outlive::detail::cuda {

void convert(MemoryActor& memory, const Call& call, const View& from, const View& to) {
  from.dtype() == to.dtype() ? memory.run(Copy{from, to}, call) : memory.run(Cast{from, to}, call);
}

Staged::Staged(MemoryActor& memory, const Call& call, const View& original, Access access,
               Needs needs)
    : memory_(memory), call_(call), original_(original), access_(access) {
  const DType dtype = needs.dtype.value_or(original.dtype());
  if (!needs.always && original.dtype() == dtype && original.contiguous() &&
      alignment_of(original) >= needs.alignment) {
    return;
  }
  stand_in_.emplace(call, dtype, original.shape());
  if (reads(access)) convert(memory, call, original, stand_in_->view);
}

void Staged::finish() const {
  if (stand_in_ && writes(access_)) convert(memory_, call_, stand_in_->view, original_);
}

StagedCoefficient::StagedCoefficient(MemoryActor& memory, const Call& call, DType dtype,
                                     const blas::Coefficient& value, bool on_device) {
  if (value.on_device) {
    on_device_ = address(value.view);
  } else if (on_device) {
    const View& sent = sent_.emplace(call, dtype, Shape{1}).view;
    memory.run(Fill{sent, value.number}, call);
    on_device_ = address(sent);
  } else {
    Internals::store(value.number, dtype, number_.data());
  }
}

}  // namespace outlive::detail::cuda
