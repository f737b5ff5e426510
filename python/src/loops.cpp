#include "loops.hpp"

#include <nanobind/stl/variant.h>

#include "codegen/strided/gather.hpp"

namespace outlive::python {
namespace {

namespace codegen = detail::codegen;
using Operands = std::vector<std::variant<View, Scalar, codegen::Counter>>;

struct ElementFunction {
  codegen::ElementFunction function;
};

std::vector<LoopOperand> loop_operands(const Operands& given) {
  std::vector<LoopOperand> operands;
  operands.reserve(given.size());
  for (const auto& each : given) std::visit([&](const auto& x) { operands.emplace_back(x); }, each);
  return operands;
}

// Devices keep kernels by name, and Python's functions may share theirs.
std::string distinct_name(const std::string& name) {
  static std::atomic<int> count{0};
  return name + '#' + std::to_string(count++);
}

std::vector<View> allocate_all(const Session& session, const Draft* draft,
                               const std::vector<DType>& dtypes, const Shape& shape) {
  std::vector<View> views;
  views.reserve(dtypes.size());
  for (const DType dtype : dtypes) views.push_back(allocate_unlocked(session, draft, dtype, shape));
  return views;
}

View gather_slices(const Session& session, Draft* draft, const View& from, const View& indices,
                   std::size_t axis) {
  Shape shape = from.shape();
  const std::int64_t extent = std::exchange(shape[axis], indices.size());
  const View to = allocate(session, draft, from.dtype(), shape);
  if (indices.size() == 0) return to;
  if (extent == 0)
    throw Error(ErrorKind::invalid_data, "indexing: every index is outside an axis of 0 elements");
  launch(session, draft, [&](detail::JobLauncher& launcher) {
    launcher.check_indices(codegen::first_outside(launcher, indices, extent), "indexing", extent);
    codegen::gather(launcher, from, indices, axis, to);
  });
  return to;
}

}  // namespace

std::vector<View> MapLoop::issue(const Session& session, Draft* draft, const Shape& shape,
                                 std::span<const LoopOperand> operands) const {
  const Interruptible guard;
  std::vector<View> made = allocate_all(session, draft, results, shape);
  if (made[0].size() == 0) return made;
  launch_unlocked(session, draft,
                  [&](auto& launcher) { codegen::map(launcher, map, operands, made); });
  return made;
}

std::vector<View> ReductionLoop::issue(const Session& session, Draft* draft, const Shape& shape,
                                       const Shape& axes, std::span<const LoopOperand> operands,
                                       std::span<const LoopOperand> finish_operands) const {
  Shape kept;
  Shape with_ones = shape;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      kept.push_back(shape[axis]);
    } else {
      with_ones[axis] = 1;
    }
  }
  const Interruptible guard;
  std::vector<View> made = allocate_all(session, draft, results, reduction.apply ? shape : kept);
  if (made[0].size() == 0) return made;
  std::vector<View> finished;
  for (std::size_t i = 0; !reduction.apply && i < made.size(); ++i)
    finished.push_back(made[i].view(with_ones));
  const std::span applied = std::span(made).first(reduction.apply ? made.size() : 0);
  launch_unlocked(session, draft, [&](auto& launcher) {
    launcher.use_cuda_functions(cuda_functions);
    codegen::reduce(launcher, reduction,
                    {shape, axes, operands, finish_operands, finished, applied});
  });
  return made;
}

void bind_loops(nb::module_& module) {
  nb::class_<codegen::Counter>(module, "Counter").def(nb::init<Shape>());
  nb::class_<ElementFunction>(module, "ElementFunction")
      .def(nb::new_([](const Network& network, const Entry& entry) {
        return ElementFunction{codegen::replaying(network, entry)};
      }));

  nb::class_<MapLoop>(module, "MapLoop")
      .def(nb::new_([](const std::string& name, const ElementFunction& function,
                       const std::vector<DType>& results) {
        return MapLoop{{distinct_name(name), function.function}, results};
      }))
      .def(
          "issue",
          [](const MapLoop& self, const Session& session, Draft* draft, const Shape& shape,
             const Operands& operands) {
            return self.issue(session, draft, shape, loop_operands(operands));
          },
          "session"_a, "draft"_a.none(), "shape"_a, "operands"_a);

  nb::class_<ReductionLoop>(module, "ReductionLoop")
      .def(nb::new_([](const std::string& name, const std::vector<ElementFunction>& steps,
                       const std::vector<DType>& results, bool cuda_functions) {
        return ReductionLoop{
            {distinct_name(name), steps.at(0).function, steps.at(1).function, steps.at(2).function,
             steps.size() > 3 ? steps[3].function : codegen::ElementFunction()},
            results,
            cuda_functions};
      }))
      .def(
          "issue",
          [](const ReductionLoop& self, const Session& session, Draft* draft, const Shape& shape,
             const Shape& axes, const Operands& operands, const Operands& finish_operands) {
            return self.issue(session, draft, shape, axes, loop_operands(operands),
                              loop_operands(finish_operands));
          },
          "session"_a, "draft"_a.none(), "shape"_a, "axes"_a, "operands"_a, "finish_operands"_a);

  module.def("gather", gather_slices, "session"_a, "draft"_a.none(), "source"_a, "indices"_a,
             "axis"_a);
}

}  // namespace outlive::python
