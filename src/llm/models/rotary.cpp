#include "llm/models/rotary.hpp"

#include <numbers>

namespace outlive::detail::llm {

// transformers 5 writes "rope_parameters", and earlier releases "rope_theta" and "rope_scaling".
Rotary::Rotary(const Config& config, std::int64_t features)
    : pairs_(features / 2), base_(config.number("rope_theta", 10000)) {
  const auto require_whole_heads = [](const Config& settings) {
    if (settings.number("partial_rotary_factor", 1) != 1)
      settings.lack("partial_rotary_factor", "1");
  };
  require_whole_heads(config);
  if (config.flag("rope_interleaved", false)) config.lack("rope_interleaved", "false");
  const std::optional<Config> rope =
      config.part(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  if (!rope) return;
  require_whole_heads(*rope);
  base_ = rope->number("rope_theta", base_);
  const std::string key = rope->has("rope_type") ? "rope_type" : "type";
  const std::string type = rope->word(key, "default");
  if (type == "default") return;
  if (type != "linear" && type != "llama3") rope->lack(key, "default, linear and llama3");
  factor_ = rope->number("factor");
  if (type == "linear") return;
  ramp_ = {rope->number("low_freq_factor"), rope->number("high_freq_factor"),
           rope->number("original_max_position_embeddings")};
  if (ramp_->high <= ramp_->low) rope->reject("high_freq_factor", "above low_freq_factor");
}

// The frequencies come from the tape's own functions, which every machine computes alike. The
// angles are f32, as they were in training.
Rotary::Turns Rotary::at(const Value& positions) const {
  const Value fast = power(base_, cast(arange(positions, pairs_), DType::f64) / -pairs_);
  Value frequencies = fast / factor_;
  if (ramp_) {
    const Value turns = fast * (ramp_->context / (2 * std::numbers::pi));
    const Value share = minimum(maximum((turns - ramp_->low) / (ramp_->high - ramp_->low), 0), 1);
    frequencies = (1 - share) * frequencies + share * fast;
  }
  const Value angles = reshape(cast(positions, DType::f32), {positions.extents()[0], 1, 1}) *
                       cast(frequencies, DType::f32);
  const Value cosines = cos(angles);
  const Value sines = sin(angles);
  return {concatenate({cosines, cosines}, -1), concatenate({-sines, sines}, -1)};
}

Value Rotary::Turns::operator()(const Value& x) const {
  const Extents& shape = x.extents();
  const Value halves = reshape(x, {shape[0], shape[1], 2, shape[2] / 2});
  return x * cosines + reshape(flip(halves, 2), shape) * sines;
}

}  // namespace outlive::detail::llm
