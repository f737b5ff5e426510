#include "command/dnn/attention.hpp"

#include <cmath>

#include "command/dnn/sliding.hpp"
#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace neural {
namespace {

void check_bias(const Recorder& recorder, const Attending& attention) {
  const View& bias = *attention.bias;
  if (bias.dtype() >= DType::i8) {
    refuse(
        "{}: the bias is of {}, but it is added to the scores and is no mask of ones and zeros. "
        "Pass one of {}, with 0 where a key is seen and -inf where it is hidden",
        recorder.name(), bias.dtype(), attention.q.dtype());
  }
  Shape shape = attention.scores_shape();
  for (std::size_t axis = 0; bias.rank() == shape.size() && axis < shape.size(); ++axis) {
    if (bias.shape()[axis] == 1) shape[axis] = 1;
  }
  recorder.require("bias", bias, attention.q.dtype(), shape);
  require_countable(recorder.name(), "bias", shape);
}

void check_gradients(const Recorder& recorder, const Attending& attention) {
  const auto& [dy, dq, dk, dv, dbias, repeatable] = *attention.gradients;
  const DType dtype = attention.q.dtype();
  recorder.require("dy", dy, dtype, attention.y.shape());
  recorder.require("dq", dq, dtype, attention.q.shape());
  recorder.require("dk", dk, dtype, attention.k.shape());
  recorder.require("dv", dv, dtype, attention.v.shape());
  if (!dbias) return;
  if (!attention.bias) refuse("{}: there is a dbias but no bias", recorder.name());
  recorder.require("dbias", *dbias, dtype, attention.bias->shape());
}

}  // namespace

double Attending::factor() const {
  return scale.value_or(1 / std::sqrt(static_cast<double>(q.shape()[3])));
}

std::optional<std::int64_t> Attending::before() const {
  return window > 0 && window < queries() ? std::optional(window - 1) : std::nullopt;
}

std::optional<std::int64_t> Attending::after() const {
  if (causal) return 0;
  return window > 0 && window < keys() ? std::optional(window - 1) : std::nullopt;
}

void AttentionDefinition::check(const Recorder& recorder, const Attending& attention) {
  const Shape& q = attention.q.shape();
  const Shape& k = attention.k.shape();
  const Shape& v = attention.v.shape();
  const DType dtype = attention.q.dtype();
  recorder.require_served(dtype);
  if (q.size() != 4 || k.size() != 4 || v.size() != 4) {
    refuse("{}: q {}, k {} and v {} must each be [batch, heads, positions, features]",
           recorder.name(), q, k, v);
  }
  if (q[1] == 0 || q[3] == 0 || k[1] == 0 || k[2] == 0 || v[3] == 0) {
    refuse("{}: of q {}, k {} and v {}, only the batch and the queries may be empty",
           recorder.name(), q, k, v);
  }
  if (q[1] % k[1] != 0) {
    refuse("{}: the {} heads of k do not divide the {} of q", recorder.name(), k[1], q[1]);
  }
  recorder.require("k", attention.k, dtype, {q[0], k[1], k[2], q[3]});
  recorder.require("v", attention.v, dtype, {q[0], k[1], k[2], v[3]});
  recorder.require("y", attention.y, dtype, {q[0], q[1], q[2], v[3]});
  if (attention.logsumexp) {
    recorder.require("logsumexp", *attention.logsumexp, accumulator_of(dtype), {q[0], q[1], q[2]});
  }
  if (attention.window < 0)
    refuse("{}: the window {} is negative", recorder.name(), attention.window);
  if (!std::isfinite(attention.factor())) {
    refuse("{}: the scale {} is not finite", recorder.name(), attention.factor());
  }
  require_countable(recorder.name(), "q", q);
  require_countable(recorder.name(), "k", k);
  require_countable(recorder.name(), "v", v);
  require_countable(recorder.name(), "y", attention.y.shape());
  if (attention.bias) check_bias(recorder, attention);
  if (attention.gradients) check_gradients(recorder, attention);
}

}  // namespace neural

void record(Program& program, const dnn::Attention& command) { record_defined(program, command); }
void record(Program& program, const dnn::AttentionBackward& command) {
  record_defined(program, command);
}

}  // namespace outlive::detail
