// The operations of a tape that take functions or kernels.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>

#include <outlive/kernel_call.hpp>
#include <outlive/transforms.hpp>

#include "extents.hpp"

namespace outlive::python {
namespace {

using Values = std::vector<Value>;
using OfValues = Callback<Values(Values)>;
using OfNothing = Callback<Values()>;
using Carried = std::pair<Values, Values>;

void bind_control(nb::module_& module) {
  module.def("cond", [](const Value& predicate, const OfNothing& then, const OfNothing& otherwise) {
    return cond(predicate, calling<Values>(then), calling<Values>(otherwise));
  });
  module.def("while_loop", [](const Callback<Value(Values)>& test, const OfValues& body,
                              const Values& initial, std::int64_t max_turns) {
    return while_loop(calling<Value>(test), calling<Values>(body), initial, max_turns);
  });
  module.def("scan", [](const Callback<Carried(Values, Values)>& body, const Values& initial,
                        const Values& sequences, const Extent& length, bool reverse) {
    const auto turn = [call = calling<Carried>(body)](const Values& carried, const Values& each) {
      auto [next, outputs] = call(carried, each);
      return Scanned{std::move(next), std::move(outputs)};
    };
    auto [last, outputs] = scan(turn, initial, sequences, {length, reverse});
    return Carried(std::move(last), std::move(outputs));
  });
}

void bind_kernel_calls(nb::module_& module) {
  nb::class_<KernelCall::Output>(module, "Output").def(nb::init<DType, Extents>());
  module.def("call_kernel",
             [](Tape& tape, const jit::Source& source, const Extents& grid, const Extents& block,
                const std::vector<KernelCall::Argument>& arguments, std::int64_t shared_bytes,
                bool trusted) {
               return call(tape, {source, grid, block, arguments, shared_bytes, trusted});
             });
}

}  // namespace

void bind_transforms(nb::module_& module) {
  module.def("vmap", [](const OfValues& function, const Values& arguments) {
    return vmap(calling<Values>(function), arguments);
  });
  module.def("remat", [](Tape& tape, const OfNothing& function) {
    return remat(tape, calling<Values>(function));
  });
  module.def("custom_vjp", [](const OfValues& function, const OfValues& residuals,
                              const OfValues& backward, const Values& arguments) {
    return custom_vjp(calling<Values>(function), calling<Values>(residuals),
                      calling<Values>(backward), arguments);
  });
  module.def("refusing_derivative",
             [](const Value& y, const Values& inputs, const std::string& why) {
               return with_derivative(y, inputs, [why](const Pullback& /*pullback*/) -> Value {
                 throw Error(ErrorKind::unsupported, why);
               });
             });
  bind_control(module);
  bind_kernel_calls(module);
}

}  // namespace outlive::python
