#include "backend/tensor/widening.hpp"

#include <algorithm>

#include "backend/strides.hpp"
#include "command/tensor/order.hpp"

namespace outlive::detail::tensors {

bool needs_widening(const tensor::Einsum& command) {
  if (command.to.dtype() != DType::f16 || command.operands.size() == 1) return false;
  const Contraction contraction(command.subscripts, shapes_of(command.operands));
  if (std::ranges::count(contraction.extents, 0) > 0) return false;
  // Of two operands, each is first summed over the labels that only it has.
  return command.operands.size() > 2 ||
         shared_labels(contraction, 0) != contraction.input_sets[0] ||
         shared_labels(contraction, 1) != contraction.input_sets[1];
}

tensor::Einsum widened(tensor::Einsum command, const std::function<void*(std::int64_t)>& allocate) {
  const auto widen = [&](View& view) {
    const Shape distinct = without_repeats(view).shape();
    view = view_at(allocate(checked_bytes(DType::f32, distinct)), DType::f32, distinct)
               .broadcast(view.shape());
  };
  std::ranges::for_each(command.operands, widen);
  widen(command.to);
  return command;
}

}  // namespace outlive::detail::tensors
