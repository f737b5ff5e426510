#include "autodiff/ops/all.hpp"

namespace outlive::detail::ops {

std::vector<Tensor> If::values(Tensors in, const Evaluation& asked) const {
  return interpret(branches[in[0].item<bool>() ? 0 : 1], asked.wanted, in.subspan(1), asked.sizes,
                   asked.numerics);
}

Flags If::needs(const Flags& wanted) const {
  Flags needed = inputs_needed(branches[1], wanted);
  for (std::size_t i = 0; const bool by_first : inputs_needed(branches[0], wanted)) {
    needed[i] = needed[i] || by_first;
    ++i;
  }
  return chained(Flags{true}, needed);
}

Values If::derivatives(const Pullbacks& asked) const {
  const Open& tape = tape_of(asked.inputs, name);
  const Flags wanted = part_of(asked.wanted, 1);
  const auto backward = [&](const Subgraph& branch) -> TapeBranch {
    return [&] {
      return flagged(pull_through(tape, branch, part_of(asked.inputs, 1), asked.cotangents, wanted),
                     wanted);
    };
  };
  return spread(cond(asked.inputs[0], backward(branches[0]), backward(branches[1])), asked.wanted);
}

Flags While::live_outputs(const Flags& wanted) const {
  Flags live = chained(Flags{true}, wanted);
  for (Flags before; before != live;) {
    before = live;
    const Flags read = inputs_needed(body, live);
    for (std::size_t i = 0; i < carried(); ++i) live[i + 1] = live[i + 1] || read[i];
  }
  return live;
}

Flags While::needs(const Flags& wanted) const {
  const Flags live = live_outputs(wanted);
  return chained(live, part_of(inputs_needed(body, live), carried()));
}

std::vector<Tensor> While::values(Tensors in, const Evaluation& asked) const {
  const Flags live = live_outputs(asked.wanted);
  std::vector<Tensor> state(in.begin(), in.end());
  for (std::int64_t turn = 0; state[0].item<bool>(); ++turn) {
    if (turn == max_turns)
      raise(ErrorKind::numerical, "while: the condition still holds after {} turns", max_turns);
    std::ranges::move(
        interpret(body, live, std::span(state).subspan(1), asked.sizes, asked.numerics),
        state.begin());
  }
  return part_of(state, 1, carried());
}

Values While::derivatives(const Pullbacks& asked) const {
  Flags seeded;
  for (const Value& cotangent : asked.cotangents) seeded.push_back(cotangent.valid());
  const Values inputs = chained(asked.inputs, flagged(asked.cotangents, seeded));
  return spread(
      apply_all(tape_of(inputs, name), WhilePullback{*this, seeded, asked.wanted}, inputs),
      asked.wanted);
}

std::vector<ValueType> WhilePullback::infer_all(Types in) const { return flagged(in, varied); }

void WhilePullback::refuse_reverse() {
  raise(ErrorKind::unsupported,
        "while_loop has no gradient, since it keeps nothing of its turns; use scan, or jvp");
}

Values WhilePullback::derivatives(const Pullbacks& asked) const {
  if (std::ranges::count(part_of(asked.wanted, 0, varied.size()), true) > 0) refuse_reverse();
  const Open& tape = tape_of(asked.inputs, name);
  const std::size_t count = loop.carried();

  // Every carried float has a tangent, since one turn may pass it on from another.
  const Values primals = part_of(asked.inputs, 1, varied.size() - 1);
  Values tangents = part_of(spread(asked.cotangents, varied), 1);
  Flags moving;
  for (std::size_t i = 0; i < primals.size(); ++i) {
    if (i < count && is_float(primals[i].dtype()) && !tangents[i].valid())
      tangents[i] = zeros_like(primals[i]);
    moving.push_back(tangents[i].valid());
  }
  const Flags floats = part_of(moving, 0, count);
  const Values start =
      chained(Values{asked.inputs[0]}, part_of(primals, 0, count), flagged(tangents, floats));

  const auto turn = [&](const Values& state) {
    Values inputs = chained(part_of(state, 1, count), part_of(primals, count));
    for (Value& input : inputs) input = detail::apply(Identity(), {input});
    const Values outputs = replay(tape, loop.body, inputs);
    const Values directions =
        chained(part_of(state, 1 + count),
                flagged(std::span(tangents).subspan(count), part_of(moving, count)));
    return chained(outputs, jvp(flagged(std::span(outputs).subspan(1), floats),
                                flagged(inputs, moving), directions));
  };
  const Values last =
      while_loop([](const Values& state) { return state[0]; }, turn, start, loop.max_turns);
  return chained(Values(varied.size()), flagged(spread(part_of(last, 1 + count), floats), seeded));
}

}  // namespace outlive::detail::ops
