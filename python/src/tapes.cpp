// Tapes, their operations, networks and plans.

#include <nanobind/stl/map.h>

#include <outlive/autodiff.hpp>
#include <outlive/plan.hpp>

#include "autodiff/functions/composing.hpp"
#include "extents.hpp"
#include "feeds.hpp"
#include "session.hpp"

namespace outlive::python {
namespace {

using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Term&, const Term&);
using Reduction = Value (*)(const Value&, const Axes&, bool);
using Scatter = Value (*)(const Value&, const Value&, const Value&, Index, Index);
using Optional = std::optional<Value>;
using Pooling = Value (*)(const Value&, const Shape&, const Sliding&);
using Draw = Value (*)(const Value&, DType, const Extents&);

template <class Function>
using Table = std::initializer_list<std::pair<const char*, Function>>;

void bind_arithmetic(nb::class_<Value>& value) {
  for (const auto& [name, function] : Table<Unary>{
           {"negative", operator-}, {"invert", operator~}, {"absolute", abs}, {"relu", relu}, {"gelu", gelu},
           {"gelu_tanh", gelu_tanh}, {"sigmoid", sigmoid}, {"silu", silu}, {"softplus", softplus},
           {"ceil", ceil}, {"stop_gradient", stop_gradient}}) {
    value.def(name, function);
  }
  for (const auto& [name, function] : Table<Binary>{{"not_equal", not_equal}, {"bitwise_and", operator&}, {"bitwise_or", operator|}, {"bitwise_xor", operator^}}) {
    value.def(name, [call = function](const Value& a, const Value& b) { return call(a, b); });
  }
  // Every other primitive is bound as it is.
  for (std::size_t i = 0; i < detail::primitives.size(); ++i) {
    const auto which = static_cast<detail::Primitive>(i);
    const std::string name(to_string(which));
    if (nb::hasattr(value, name.c_str())) continue;
    if (facts_of(which).arity == 1)
      value.def(name.c_str(), [which](const Value& x) { return transform(which, x); });
    if (facts_of(which).arity == 2)
      value.def(name.c_str(),
                [which](const Value& a, const Value& b) { return combine(which, a, b); });
  }
  for (const auto& [name, function] : Table<Reduction>{{"sum", sum},
                                                       {"mean", mean},
                                                       {"prod", prod},
                                                       {"max", max},
                                                       {"min", min},
                                                       {"logsumexp", logsumexp},
                                                       {"argmax", argmax}}) {
    value.def(name, [call = function](const Value& x, const Shape& axes) {
      return call(x, axes, false);
    });
  }
  value
      .def("where",
           [](const Value& a, const Value& b, const Value& mask) { return where(mask, a, b); })
      .def("cast", &outlive::cast)
      .def("bitcast", bitcast)
      .def("softmax",
           [](const Value& x, int axis, bool logarithm) {
             return logarithm ? log_softmax(x, axis) : softmax(x, axis);
           })
      // A new node with the elements of `y`, whose derivative is that of `x`.
      .def("with_derivative_of", [](const Value& y, const Value& x) {
        return with_derivative(y, {x}, [](const Pullback& pullback) { return pullback.cotangent; });
      });
}

void bind_structure(nb::class_<Value>& value) {
  value.def("reshape", reshape)
      .def("permute", permute)
      .def("broadcast", broadcast)
      .def("slice", [](const Value& x, int axis, const Extent& begin, const Extent& end,
                       std::int64_t step) { return slice(x, axis, begin, end, step); })
      .def("flip", [](const Value& x, int axis) { return flip(x, axis); })
      .def("extent_from",
           [](const Value& length, std::int64_t most) { return extent_from(length, most); })
      .def("dynamic_update",
           [](const Value& x, int axis, const Value& start, const Value& update) {
             return dynamic_update(x, axis, start, update);
           })
      .def("sort",
           [](const Value& x, int axis, bool descending, const Extent& count) {
             const Sorted found = count == x.extents()[axis]
                                      ? sort(x, axis, descending)
                                      : top_k(x, count.value(), axis, descending);
             return std::tuple(found.values, found.indices);
           })
      .def("cumulative",
           [](const Value& x, const std::string& combiner, int axis) {
             return (choose("combiner", combiner, {"add", "multiply"}) == 0
                         ? cumulative_sum
                         : cumulative_prod)(x, axis);
           })
      .def("scatter",
           [](const Value& x, const std::string& update, const Value& indices, const Value& updates,
              int axis) {
             constexpr std::array<Scatter, 5> functions{scatter, scatter_add, scatter_multiply,
                                                        scatter_max, scatter_min};
             const auto which =
                 choose("update", update, {"set", "add", "multiply", "maximum", "minimum"});
             return functions.at(which)(x, indices, updates, axis, 0);
           })
      .def("gather",
           [](const Value& x, const Value& indices, int axis) { return gather(x, indices, axis); })
      .def_static("concatenate", [](const std::vector<Value>& parts,
                                    int axis) { return concatenate(parts, axis); })
      .def("matmul", matmul)
      .def("convolution",
           [](const Value& x, const Value& weight, const Shape& stride, const Shape& padding,
              const Shape& dilation, std::int64_t groups) {
             return convolution(x, weight, {padding, stride, dilation}, groups);
           })
      .def("failed_assertions",
           [](const Value& count) {
             return detail::bounded("the count of the model's own assertions that fail", count, 0);
           })
      .def(
          "attention",
          [](const Value& q, const Value& k, const Value& v, bool causal, bool from_end,
             std::optional<double> scale, std::optional<std::int64_t> window, const Optional& mask,
             const Optional& query_lengths, const Optional& key_lengths,
             const Optional& query_starts, const Optional& key_starts, const Optional& pages) {
            return attention(
                q, k, v,
                {causal, mask, scale, from_end ? Corner::bottom_right : Corner::top_left, window,
                 query_lengths, key_lengths, query_starts, key_starts, pages});
          },
          "k"_a, "v"_a, "causal"_a, "from_end"_a, "scale"_a.none(), "window"_a.none(),
          "mask"_a = nb::none(), "query_lengths"_a = nb::none(), "key_lengths"_a = nb::none(),
          "query_starts"_a = nb::none(), "key_starts"_a = nb::none(), "pages"_a = nb::none());
  for (const auto& [name, function] :
       Table<Pooling>{{"max_pool", max_pool}, {"average_pool", average_pool}}) {
    value.def(name, [call = function](const Value& x, const Shape& window, const Shape& stride,
                                      const Shape& padding, const Shape& dilation) {
      return call(x, window, {padding, stride, dilation});
    });
  }
  for (const auto& [name, function] :
       Table<Draw>{{"uniform", uniform}, {"normal", normal}, {"next_key", next_key}}) {
    value.def(name, function);
  }
}

void bind_networks(nb::module_& module) {
  nb::class_<Update>(module, "Update").def(nb::init<Value, Value>());
  nb::class_<Entry>(module, "Entry")
      .def(nb::init<std::vector<Value>, std::vector<Value>, std::vector<Update>>());
  nb::class_<Network>(module, "Network")
      .def("parameters", [](const Network& self) { return self.parameters(); })
      .def("stablehlo", stablehlo, Blocks())
      .def(
          "interpret",
          [](const Network& self, const Entry& entry, const std::vector<Tensor>& inputs,
             const std::string& numerics) {
            return self.interpret(entry.outputs, self.parameters(), feeds_of(entry, inputs),
                                  numerics_of(numerics));
          },
          Blocks());
  nb::class_<Tape>(module, "Tape")
      .def(nb::init<>())
      .def("input", &Tape::input)
      .def("constant", [](Tape& self, const Tensor& tensor) { return constant(self, tensor); })
      .def("filled",
           [](Tape& self, const Extents& shape, const Scalar& number) {
             return filled(self, number.dtype(), shape, number);
           })
      .def("arange", [](Tape& self, const Extent& count) { return arange(self, count); })
      .def("value_of", [](Tape& self, const Extent& extent) { return value_of(self, extent); })
      .def("trained",
           [](const Tape& self) {
             std::vector<std::string> names;
             for (const Value& parameter : self.parameters()) names.push_back(parameter.name());
             return names;
           })
      .def("finish", [](Tape& self) { return std::move(self).finish(); });
  module.def("vjp", vjp);
  module.def("jvp", jvp);
}

void bind_plans(nb::module_& module) {
  nb::class_<State>(module, "State")
      .def(
          "download",
          [](const State& self) { return pending(interruptibly([&] { return self.download(); })); })
      .def("upload", [](const State& self, const Parameters& parameters) {
        return pending(unlocked([&] { return self.upload(parameters); }));
      });
  nb::class_<Plan>(module, "Plan")
      .def("describe", [](const Plan& self) { return text_of(self.describe()); })
      .def("source", &Plan::source)
      .def("peak_memory", &Plan::peak_memory)
      .def(
          "load",
          [](const Plan& self, const Parameters& parameters, bool seal) {
            return seal ? self.load(parameters, sealed) : self.load(parameters);
          },
          Waits())
      .def(
          "issue",
          [](const Plan& self, const Session& session, Draft* draft, const State& state,
             const std::vector<View>& inputs) {
            std::vector<View> outputs;
            std::vector<Shape> shapes;
            shapes.reserve(inputs.size());
            for (const View& input : inputs) shapes.push_back(input.shape());
            for (const Shape& shape : self.output_shapes(shapes))
              outputs.push_back(
                  allocate(session, draft, self.entry().outputs[outputs.size()].dtype(), shape));
            const Graph run = interruptibly([&] { return self.record(state, inputs, outputs); });
            issue(session, draft, [&](Job& job) { job.add(run); });
            return outputs;
          },
          "session"_a, "draft"_a.none(), "state"_a, "inputs"_a);
  module.def(
      "plan",
      [](const Session& session, const Network& network, const Entry& entry,
         const std::string& numerics, bool allow_tf32) {
        return compile(network, entry, session.device(), {numerics_of(numerics), allow_tf32});
      },
      Blocks());
}

}  // namespace

void bind_tapes(nb::module_& module) {
  nb::class_<Value> value(module, "Value");
  value.def_prop_ro("dtype", &Value::dtype).def_prop_ro("shape", &Value::extents);
  bind_arithmetic(value);
  bind_structure(value);
  bind_networks(module);
  bind_plans(module);
}

}  // namespace outlive::python
