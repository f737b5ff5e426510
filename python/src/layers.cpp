// Layers, optimizers, the Trainer and checkpoints.

#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/variant.h>

#include <outlive/files.hpp>
#include <outlive/nn/gpt.hpp>
#include <outlive/nn/optimizers.hpp>
#include <outlive/nn/trainer.hpp>

#include "device/write_count.hpp"
#include "feeds.hpp"
#include "io/stored_tensor.hpp"
#include "session.hpp"

namespace outlive::python {
namespace {

using Name = const std::string&;
using Count = std::int64_t;
using Schedule = Callback<Value(Value)>;

struct Initializer {
  nn::Initializer draw;
};

// One trip through a model. A layer is built anew at each call, and finds its parameters by name.
struct Trip {
  Trip(Tape& tape, std::uint64_t seed, DType dtype, Name mode)
      : scope(tape, seed, dtype),
        pass(static_cast<nn::Pass::Mode>(
            choose("mode", mode, {"training", "evaluation", "decoding"}))) {}

  nn::Scope scope;
  nn::Pass pass;
};

void bind_initializers(nb::module_& module) {
  nb::class_<Initializer> initializer(module, "Initializer");
  initializer.def(nb::init<>());
  using OfOne = nn::Initializer (*)(double);
  for (const auto& [name, make] : std::initializer_list<std::pair<const char*, OfOne>>{
           {"constant", nn::constant},
           {"xavier_uniform", nn::xavier_uniform},
           {"xavier_normal", nn::xavier_normal},
           {"kaiming_uniform", nn::kaiming_uniform},
           {"kaiming_normal", nn::kaiming_normal}}) {
    initializer.def_static(name, [call = make](double x) { return Initializer{call(x)}; });
  }
  initializer
      .def_static("uniform", [](double a, double b) { return Initializer{nn::uniform(a, b)}; })
      .def_static("normal", [](double a, double b) { return Initializer{nn::normal(a, b)}; });
}

template <class Norm>
Value normalize(const Trip& trip, Name name, const Value& x, Count width, double epsilon) {
  Norm norm(trip.scope / name, width);
  norm.epsilon = epsilon;
  return norm(x);
}

Value batch_norm(Trip& trip, Name name, const Value& x, Count channels, double epsilon,
                 double momentum) {
  nn::BatchNorm norm(trip.scope / name, channels);
  norm.epsilon = epsilon;
  norm.momentum = momentum;
  return norm(x, trip.pass);
}

void bind_trips(nb::module_& module) {
  nb::class_<Trip>(module, "Trip")
      .def(nb::init<Tape&, std::uint64_t, DType, Name>(), nb::keep_alive<1, 2>())
      .def("updates", [](const Trip& self) { return self.pass.updates(); })
      .def("parameter",
           [](const Trip& self, Name name, const Shape& shape, const Initializer& initializer) {
             return self.scope.parameter(name, shape, initializer.draw);
           })
      .def("variable",
           [](const Trip& self, Name name, DType dtype, const Shape& shape, bool trained) {
             const nn::Scope scope(self.scope.tape(), 0, dtype);
             return trained ? scope.parameter(name, shape, nn::constant(0))
                            : self.pass.read(scope.zeros(name, dtype, shape));
           })
      .def("write",
           [](Trip& self, Name name, const Value& value) {
             self.pass.write(self.scope.zeros(name, value.dtype(), value.shape()), value);
           })
      .def("key", [](const Trip& self, Name name) { return self.pass.read(self.scope.key(name)); })
      .def("draw_indices",
           [](Trip& self, Name name, Count count, Count size) {
             return nn::draw_indices(self.scope / name, self.pass, count, {size});
           })
      .def("linear",
           [](const Trip& self, Name name, const Value& x, Count inputs, Count outputs, bool bias,
              const Initializer& initializer) {
             return nn::Linear(self.scope / name, inputs, outputs, {bias, initializer.draw})(x);
           })
      .def("embedding",
           [](const Trip& self, Name name, const Value& x, Count count, Count width,
              const Initializer& initializer) {
             return nn::Embedding(self.scope / name, count, width, initializer.draw)(x);
           })
      .def("conv2d",
           [](const Trip& self, Name name, const Value& x, Count inputs, Count outputs,
              const Shape& window, const Shape& stride, const Shape& padding, const Shape& dilation,
              Count groups, bool bias, const Initializer& initializer) {
             return nn::Conv2d(self.scope / name, inputs, outputs, window,
                               {{padding, stride, dilation}, groups, bias, initializer.draw})(x);
           })
      .def("layer_norm", normalize<nn::LayerNorm>)
      .def("rms_norm", normalize<nn::RmsNorm>)
      .def("batch_norm", batch_norm)
      .def("dropout",
           [](Trip& self, Name name, const Value& x, double probability) {
             return nn::Dropout(self.scope / name, probability)(x, self.pass);
           })
      .def(
          "attention",
          [](Trip& self, Name name, const Value& x, Count width, Count heads,
             std::optional<Count> key_heads, bool causal, bool bias,
             std::optional<double> rope_base, const std::optional<Shape>& cache) {
            return nn::MultiHeadAttention(self.scope / name, width,
                                          {heads, key_heads, causal, bias, rope_base, cache})(
                x, self.pass);
          },
          "name"_a, "x"_a, "width"_a, "heads"_a, "key_heads"_a.none(), "causal"_a, "bias"_a,
          "rope_base"_a.none(), "cache"_a.none())
      .def(
          "gpt",
          [](Trip& self, Name name, const Value& tokens, Count vocabulary, Count context,
             Count layers, Count width, Count heads, std::optional<DType> compute,
             std::optional<Count> cache) {
            return nn::Gpt(self.scope / name, {vocabulary, context, layers, width, heads, compute,
                                               cache})(tokens, self.pass);
          },
          "name"_a, "tokens"_a, "vocabulary"_a, "context"_a, "layers"_a, "width"_a, "heads"_a,
          "compute"_a.none(), "cache"_a.none());
  module.def("cross_entropy", nn::cross_entropy);
  module.def("squared_error", nn::squared_error);
}

struct Optimizer {
  nn::Optimizer rule;
};

// The schedule is called while the step is recorded, on the calling thread.
template <class Rule, class... Fields>
void bind_optimizer(nb::module_& module, const char* name) {
  module.def(
      name,
      [](const Schedule& rate, Fields... fields) {
        return Optimizer{Rule{nn::Rate(calling<Value>(rate)), fields...}};
      },
      nb::keep_alive<0, 1>());
}

void bind_optimizers(nb::module_& module) {
  using Limit = std::optional<double>;
  using Parts = std::vector<std::string>;
  using Values = std::vector<Value>;
  module.def("clip_by_norm", nn::clip_by_norm);
  nb::class_<Optimizer>(module, "Optimizer")
      .def("moments", [](const Optimizer& self) { return nn::moments_of(self.rule); })
      .def(
          "advance",
          [](const Optimizer& self, const Value& step, const std::map<std::string, Values>& moments,
             const Values& parameters, const Values& gradients) {
            nn::OptimizerState state{step, moments};
            const Values moved = nn::advance(self.rule, state, parameters, gradients);
            return std::tuple(moved, state.step, state.moments);
          })
      .def(
          "minimize",
          [](const Optimizer& self, Tape& tape, const Value& loss, Limit max_norm, Count accumulate,
             const Parts& frozen) {
            return nn::minimize(tape, loss, self.rule, max_norm, {accumulate, frozen});
          },
          "tape"_a, "loss"_a, "max_norm"_a.none(), "accumulate"_a, "frozen"_a)
      .def(
          "minimize_in_halves",
          [](const Optimizer& self, Tape& tape, const Value& loss, Limit max_norm, Count accumulate,
             const Parts& frozen, Count bucket_bytes) {
            const auto [gradients, update] = nn::minimize_in_halves(
                tape, loss, self.rule, max_norm, {accumulate, frozen, bucket_bytes});
            return std::tuple(gradients.outputs, update.inputs, update.outputs, update.updates);
          },
          "tape"_a, "loss"_a, "max_norm"_a.none(), "accumulate"_a, "frozen"_a, "bucket_bytes"_a);
  bind_optimizer<nn::Sgd, double, bool, double>(module, "sgd");
  bind_optimizer<nn::Adam, double, double, double, double>(module, "adam");
  bind_optimizer<nn::AdamW, double, double, double, double>(module, "adamw");
  bind_optimizer<nn::Muon, double, bool, double, int>(module, "muon");
  module.def("piecewise",
             [](const Value& step, double first, const std::map<Count, double>& later) {
               return nn::piecewise(first, later).at(step);
             });
  module.def("warmup_cosine",
             [](const Value& step, double peak, Count warmup, Count total, double last) {
               return nn::warmup_cosine(peak, warmup, total, last).at(step);
             });
}

// A step may last a few microseconds, so Python hears of those of each `interval` together. Where
// `next_batch` gives False it has met an error, and a run that comes so far returns false.
bool train(nn::Trainer& trainer, Count count, const Callback<void(std::vector<double>)>& hear,
           double interval,
           const std::optional<Callback<std::variant<std::monostate, bool, std::vector<Tensor>>()>>&
               next_batch) {
  // Python keeps the error itself, where its garbage collector sees the frames that it holds.
  struct Refused : std::exception {};
  using Clock = std::chrono::steady_clock;
  std::vector<double> losses;
  auto due = Clock::now();
  const auto report = [&] {
    call_with(hear, nb::make_tuple(std::exchange(losses, {})));
    check_signals();
    due = Clock::now() + duration_of(interval);
  };
  try {
    const Interruptible guard;
    const auto batches = [&] {
      const detail::Uninterrupted own_rules;
      const std::scoped_lock lock(guard);
      const nb::object batch = call_with(*next_batch, nb::make_tuple());
      if (nb::isinstance<nb::bool_>(batch)) throw Refused();
      return nb::cast<std::optional<std::vector<Tensor>>>(batch);
    };
    const auto observe = [&](const nn::Trainer::Step& step) {
      losses.push_back(step.loss);
      if (Clock::now() < due) return;
      const detail::Uninterrupted own_rules;  // For the calls that the observer makes.
      const std::scoped_lock lock(guard);
      report();
    };
    trainer.run(count, observe, next_batch ? nn::Trainer::Batches(batches) : nullptr);
  } catch (const Refused&) {
    report();
    return false;
  } catch (const Error&) {
    report();
    throw;
  }
  report();
  return true;
}

// All parameters and states of a network. Python only passes them on, so they are not copied to it.
struct StartingPoint {
  Parameters parameters;
};

void bind_starting_points(nb::module_& module) {
  nb::class_<StartingPoint>(module, "StartingPoint")
      .def(
          "load",
          [](const StartingPoint& self, const Plan& plan, bool seal) {
            return seal ? plan.load(self.parameters, sealed) : plan.load(self.parameters);
          },
          Waits());
  module.def(
      "starting_point",
      [](const Network& network, const Parameters& given, const std::vector<std::string>& fresh) {
        return StartingPoint{network.parameters(given, fresh)};
      },
      Blocks());
  module.def("variables", [](const Network& network) {
    std::map<std::string, DType> dtypes;
    for (const Value& each : network.variables()) dtypes.emplace(each.name(), each.dtype());
    return dtypes;
  });
}

void bind_trainer(nb::module_& module) {
  using nn::Trainer;
  nb::class_<Trainer>(module, "Trainer")
      .def("run", train, "count"_a, "hear"_a, "interval"_a, "next_batch"_a.none())
      .def("set_inputs", &Trainer::set_inputs)
      .def(
          "evaluate",
          [](Trainer& self, const Plan& plan, const std::vector<Tensor>& inputs) {
            return self.evaluate(plan, feeds_of(plan.entry(), inputs));
          },
          Waits())
      .def("parameters", &Trainer::parameters, Waits())
      .def("steps", &Trainer::steps)
      .def("batches_ahead", &Trainer::batches_ahead)
      .def("restarts", &Trainer::restarts);
  module.def(
      "trainer",
      [](const World* world, const std::vector<Plan>& plans, const StartingPoint& start,
         const std::vector<View>& inputs, Count snapshot_interval, int max_attempts,
         std::optional<double> run_limit, double snapshot_period, Count max_kept_bytes) {
        const nn::TrainerOptions options{snapshot_interval,
                                         max_attempts,
                                         duration_of(run_limit),
                                         duration_of(snapshot_period),
                                         inputs,
                                         max_kept_bytes};
        return with_threads(interruptibly([&] {
          if (world == nullptr) return Trainer(plans.at(0), start.parameters, options);
          return Trainer({*world, plans.at(0), plans.at(1)}, start.parameters, options);
        }));
      },
      "world"_a.none(), "plans"_a, "start"_a, "inputs"_a, "snapshot_interval"_a, "max_attempts"_a,
      "run_limit"_a.none(), "snapshot_period"_a, "max_kept_bytes"_a);
  module.def("input_names", [](const Entry& entry) {
    std::vector<std::string> names;
    names.reserve(entry.inputs.size());
    for (const Value& input : entry.inputs) names.push_back(input.name());
    return names;
  });
  module.def("write_count", detail::write_count);
  module.def("listing", [](const Network& network, const Entry& entry) {
    return text_of(network.listing(entry));
  });

  const auto path_of = [](const nb::bytes& path) { return std::string(path.c_str(), path.size()); };
  module.def("save_checkpoint", [=](const nb::bytes& path, const Parameters& parameters) {
    unlocked([&, file = path_of(path)] { save_checkpoint(file, parameters); });
  });
  module.def("load_checkpoint", [=](const nb::bytes& path) {
    return unlocked([file = path_of(path)] { return load_checkpoint(file, Tape().finish()); });
  });

  using detail::StoredTensor;
  nb::class_<StoredTensor>(module, "StoredTensor")
      .def_ro("dtype", &StoredTensor::dtype)
      .def_ro("shape", &StoredTensor::shape)
      .def("read", [](const StoredTensor& stored) {
        return bytes_of(unlocked([&] { return stored.read(); }));
      });
  module.def("list_checkpoint", [=](const nb::bytes& path) {
    return unlocked([file = path_of(path)] { return detail::list_checkpoint(file); });
  });
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_initializers(module);
  bind_trips(module);
  bind_optimizers(module);
  bind_starting_points(module);
  bind_trainer(module);
}

}  // namespace outlive::python
