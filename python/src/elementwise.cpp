// Launches the kernel that serves the operators and functions of arrays.

#include <nanobind/stl/variant.h>

#include <cstring>

#include "kernels/source.hpp"
#include "kernels/task.hpp"
#include "session.hpp"

namespace outlive::python {
namespace {

using Operand = std::variant<View, Scalar>;

const jit::Kernel& kernel_for(Session& session, DType dtype) {
  jit::Kernel& kernel = session.elementwise.at(static_cast<std::size_t>(dtype));
  if (!kernel.valid()) {
    const Device& device = session.device();
    const auto compiled =
        unlocked([&] { return device.compile(elementwise_source(device.info().backend, dtype)); });
    wait(compiled);
    kernel = compiled.get();
  }
  return kernel;
}

// Drops the axes of one element, and joins neighbours that every operand steps through as one.
void plan_loops(Task& task, const Shape& shape, const std::array<Shape, Task::operands>& strides) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    const int inner = task.rank - 1;
    bool joins = inner >= 0;
    for (int k = 0; joins && k < Task::operands; ++k)
      joins = strides[k][axis] == task.strides[k][inner] * task.extents[inner];
    if (joins) {
      task.extents[inner] *= shape[axis];
      continue;
    }
    for (int k = 0; k < Task::operands; ++k) task.strides[k][task.rank] = strides[k][axis];
    task.extents[task.rank++] = shape[axis];
  }
  if (task.rank == 0) task.extents[task.rank++] = 1;
}

// The operands are a, b and the mask, as far as the operation has them. The first two have `dtype`.
View elementwise(Session& session, Draft* draft, Operation operation, DType dtype, DType result,
                 const Shape& shape, const std::vector<Operand>& operands) {
  const View to = allocate(session, draft, result, shape);
  Task task{.count = to.size(), .operation = operation};
  std::array<Shape, Task::operands> strides{};
  std::vector<jit::Argument> arguments(2 + Task::operands, nullptr);
  for (std::size_t k = 0; k < operands.size(); ++k) {
    if (const View* view = std::get_if<View>(&operands[k])) {
      strides.at(k) = view->broadcast(shape).strides();
      arguments.at(2 + k) = *view;
    } else {
      const auto& given = std::get<Scalar>(operands[k]);
      with_type(given.dtype(), [&]<class T>(T /*type*/) {
        const T number = given.to<T>();
        std::memcpy(task.numbers[k], &number, sizeof number);
      });
    }
  }
  if (task.count == 0) return to;
  plan_loops(task, shape, strides);
  arguments[0] = jit::by_value(task);
  arguments[1] = jit::out(to);

  const bool on_cpu = session.device().info().backend == Backend::cpu;
  const int each = on_cpu ? Task::cpu_run * Task::cpu_rounds : Task::gpu_run * Task::gpu_threads;
  const jit::Launch launch{.kernel = kernel_for(session, dtype),
                           .grid = (task.count + each - 1) / each,
                           .block = on_cpu ? 1 : Task::gpu_threads,
                           .arguments = std::move(arguments),
                           .trusted = true};
  issue(session, draft, [&](Job& job) { job.add(launch); });
  return to;
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  nb::enum_<Operation> operations(module, "Operation");
#define OUTLIVE_VALUE(name) operations.value(#name, Operation::name);
  OUTLIVE_OPERATIONS(OUTLIVE_VALUE)
#undef OUTLIVE_VALUE
  module.def("elementwise", elementwise, "session"_a, "draft"_a.none(), "operation"_a, "dtype"_a,
             "result"_a, "shape"_a, "operands"_a);
}

}  // namespace outlive::python
