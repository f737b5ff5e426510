// Jobs, graphs, kernels and the batcher.

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include <outlive/batcher.hpp>

#include "extents.hpp"
#include "session.hpp"

namespace outlive::python {
namespace {

SubmitOptions submit_options(std::optional<double> deadline, std::optional<double> run_limit,
                             const std::string& priority, bool exclusive,
                             const std::string& numerics) {
  return {.deadline = duration_of(deadline),
          .run_limit = duration_of(run_limit),
          .priority = static_cast<Priority>(choose("priority", priority, {"normal", "high"})),
          .exclusive = exclusive,
          .numerics = numerics_of(numerics)};
}

Job take(Draft& draft) {
  return draft.change([](Job& job) { return std::exchange(job, {}); });
}

void bind_jobs(nb::module_& module) {
  nb::class_<SubmitOptions>(module, "SubmitOptions")
      .def(nb::new_(&submit_options), "deadline"_a.none(), "run_limit"_a.none(), "priority"_a,
           "exclusive"_a, "numerics"_a);
  nb::class_<Draft>(module, "Draft")
      .def(nb::init<bool>())
      .def("label",
           [](Draft& self, const std::string& text) {
             self.change([&](Job& job) { job.label(text); });
           })
      .def("why_not_replayable",
           [](Draft& self) {
             return self.change([](Job& job) { return job.replayable().why_not; });
           })
      .def("abandon", [](Draft& self) { take(self); })
      .def("submit", [](Draft& self, const Session& session, const SubmitOptions& options) {
        Job job = take(self);
        return pending(
            interruptibly([&] { return session.device().submit(std::move(job), options); }));
      });

  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def("size", &Graph::size)
      .def("dot", &Graph::dot)
      .def("rebind", [](const Graph& self, const std::vector<std::pair<View, View>>& pairs) {
        return self.rebind(pairs);
      });
  module.def("record", [](const Session& session, Draft& draft) {
    const Job job = take(draft);
    return unlocked([&] { return session.device().record(job); });
  });
}

jit::Source source_of(const nb::bytes& code, const std::string& name,
                      const std::vector<std::string>& options,
                      const std::map<std::string, std::string>& headers, double timeout,
                      const std::string& format) {
  return {.code = {code.c_str(), code.size()},
          .name = name,
          .options = options,
          .headers = headers,
          .timeout = milliseconds_of(timeout),
          .format = static_cast<jit::Format>(choose("format", format, {"cpp", "ptx", "cubin"}))};
}

template <class Operand>
void bind_operand(nb::class_<jit::Argument>& argument) {
  argument.def_static("operand", [](const Operand& given) { return jit::Argument(given); })
      .def_static("input", [](const Operand& given) { return jit::in(given); })
      .def_static("output", [](const Operand& given) { return jit::out(given); });
}

void bind_kernels(nb::module_& module) {
  using jit::Argument;
  const auto code_of = [](const jit::Source& image) {
    return nb::bytes(image.code.data(), image.code.size());
  };
  nb::class_<jit::Kernel>(module, "Kernel")
      .def("ptx", [=](const jit::Kernel& self) { return code_of(self.ptx()); })
      .def("cubin", [=](const jit::Kernel& self) { return code_of(self.cubin()); });
  nb::class_<jit::Source>(module, "Source").def(nb::new_(&source_of));
  module.def("compile", [](const Session& session, const jit::Source& source) {
    return pending(unlocked([&] { return session.device().compile(source); }));
  });
  nb::class_<jit::TensorMap>(module, "TensorMap")
      .def(nb::new_([](const View& view, const Shape& box, const std::string& swizzle) {
        const auto code = choose("swizzle", swizzle, {"none", "bytes32", "bytes64", "bytes128"});
        return jit::TensorMap{view, box, static_cast<jit::Swizzle>(code)};
      }));
  nb::class_<Argument> argument(module, "Argument");
  bind_operand<View>(argument);
  bind_operand<jit::TensorMap>(argument);
  argument.def_static("null", [] { return Argument(nullptr); })
      .def_static("number",
                  [](const Scalar& number) {
                    return with_type(number.dtype(),
                                     [&]<class T>(T /*type*/) { return Argument(number.to<T>()); });
                  })
      .def_static("by_value", [](const Bytes& bytes) { return jit::by_value(span_of(bytes)); });
}

using Model = Callback<Graph(std::int64_t, std::vector<View>, std::vector<View>)>;
using Ports = std::vector<std::tuple<DType, Extents, std::optional<Scalar>>>;
using Buckets = std::map<std::string, std::vector<std::int64_t>>;

std::vector<BatcherOptions::Port> ports_of(const Ports& given) {
  std::vector<BatcherOptions::Port> ports;
  for (const auto& [dtype, shape, padding] : given) ports.push_back({dtype, shape, padding});
  return ports;
}

// The batcher calls a model only on the thread that gives it one, and between those calls it may
// wait for the device.
Batcher::Model locking(const Interruptible& guard, const Model& model) {
  return [&guard, call = calling<Graph>(model)](const auto&... arguments) {
    const detail::Uninterrupted own_rules;  // For the calls that the model makes.
    const std::scoped_lock lock(guard);
    return call(arguments...);
  };
}

void bind_batcher(nb::module_& module) {
  nb::class_<Batcher>(module, "Batcher")
      .def("submit",
           [](const Batcher& self, std::vector<Tensor> inputs) {
             return pending(unlocked([&] { return self.submit(std::move(inputs)); }));
           })
      .def("replace",
           [](const Batcher& self, const Model& model) {
             const Interruptible guard;
             self.replace(locking(guard, model));
           })
      .def("statistics", [](const Batcher& self) {
        const auto [accepted, refused, batches, padding] = self.statistics();
        return std::tuple(accepted, refused, batches, padding);
      });
  module.def("batcher",
             [](const Session& session, const Model& model, const Ports& inputs,
                const Ports& outputs, const std::vector<std::int64_t>& sizes, double delay,
                std::int64_t queue_limit, const SubmitOptions& submit, const Buckets& buckets) {
               const Interruptible guard;
               return with_threads(Batcher(session.device(), locking(guard, model),
                                           {ports_of(inputs), ports_of(outputs), sizes,
                                            duration_of(delay), queue_limit, submit, buckets}));
             });
}

}  // namespace

void bind_work(nb::module_& module) {
  module.def("check_numerics", [](const std::string& name) { numerics_of(name); });
  bind_jobs(module);
  bind_kernels(module);
  bind_batcher(module);
}

}  // namespace outlive::python
