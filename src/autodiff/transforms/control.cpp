// cond, while_loop and scan.

#include "autodiff/ops/all.hpp"

namespace outlive {
namespace {

namespace ops = detail::ops;
using detail::chained;
using detail::Flags;
using detail::Open;
using detail::part_of;
using detail::refuse;
using detail::Values;
using detail::ValueType;

Value predicate_of(std::string_view operation, const Value& predicate) {
  if (detail::type_of(predicate) != ValueType{DType::boolean, {}}) {
    refuse("{}: the condition must be one boolean with no axes, but is {}", operation,
           detail::type_of(predicate).title());
  }
  return predicate;
}

// One use of `scan`. Its body takes the carried values, an element of each sequence and what it
// captures, and gives the next carried values and then its outputs.
struct Scan {
  // Its results are the last carried values, the stacked outputs, and what each turn was given to
  // carry. Only a derivative needs those last, and a loop computes only what is needed.
  Values apply(const Open& tape, const Values& inputs) const {
    const Values results = forward(tape, inputs);
    const auto rule = [self = *this](const detail::Pullbacks& asked) {
      return self.backward(asked);
    };
    return detail::apply_all(tape, ops::CustomAll{results.size(), rule}, chained(results, inputs));
  }

  Values forward(const Open& tape, const Values& inputs) const {
    const Value beside = detail::TapeAccess::value(tape, 0);
    const Values initial = part_of(inputs, 0, carried);
    Values stacks;
    for (const ValueType& type :
         chained(part_of(body.output_types(), carried), detail::types_of(initial)))
      stacks.push_back(filled(beside, type.dtype, detail::preceded(length, type.shape)));
    if (length == 0) return chained(initial, stacks);

    const Value end = value_of(beside, length);
    const auto turn = [&](const Values& state) {
      // These bounds change nothing, but show the compiler that the index needs no check.
      const Value at =
          minimum(maximum(reverse ? end - 1 - state[0] : state[0], 0), length.most() - 1);
      const Values given = part_of(state, 1, carried);
      Values elements;
      for (const Value& sequence : part_of(inputs, carried, sequences))
        elements.push_back(gather(sequence, at));
      const Values outputs =
          replay(tape, body, chained(given, elements, part_of(inputs, carried + sequences)));
      Values next = chained(Values{state[0] + 1}, part_of(outputs, 0, carried));
      for (const Value& kept : chained(part_of(outputs, carried), given))
        next.push_back(detail::apply(ops::Store{{0, 0}}, {state[next.size()], at, kept}));
      return next;
    };
    return part_of(while_loop([&](const Values& state) { return state[0] < end; }, turn,
                              chained(Values{value_of(beside, 0)}, initial, stacks), length.most()),
                   1);
  }

  // A scan the other way. It carries the cotangents of the carried floats, and the sums so far of
  // those of the captured values.
  Values backward(const detail::Pullbacks& asked) const {
    const std::size_t results = body.outputs.size();
    Flags wanted = asked.wanted;
    Values start;
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      if (i < carried) wanted[i] = detail::is_float(asked.inputs[i].dtype());
      if (!wanted[i] || is_sequence(i)) continue;
      const bool seeded = i < carried && asked.cotangents[i].valid();
      start.push_back(seeded ? asked.cotangents[i] : detail::zeros_like(asked.inputs[i]));
    }
    Values along =
        chained(part_of(asked.outputs, results), part_of(asked.inputs, carried, sequences));
    std::ranges::copy_if(part_of(asked.cotangents, carried), std::back_inserter(along),
                         &Value::valid);

    const auto turn = [&](const Values& sums, const Values& elements) {
      return backward_turn(asked, wanted, sums, elements);
    };
    const Scanned last = scan(turn, start, along, {length, !reverse});
    Values cotangents(wanted.size());
    for (std::size_t i = 0, sum = 0, stack = 0; i < wanted.size(); ++i) {
      if (wanted[i]) cotangents[i] = is_sequence(i) ? last.outputs[stack++] : last.carried[sum++];
    }
    return cotangents;
  }

  Scanned backward_turn(const detail::Pullbacks& asked, const Flags& wanted, const Values& sums,
                        const Values& elements) const {
    const Open& tape = detail::tape_of(asked.inputs, "scan");
    const std::size_t results = body.outputs.size();
    Values seeds(asked.cotangents.size());
    for (std::size_t i = 0, sum = 0, element = carried + sequences; i < seeds.size(); ++i) {
      if (i < carried && wanted[i]) seeds[i] = sums[sum++];
      if (i >= carried && asked.cotangents[i].valid()) seeds[i] = elements[element++];
    }
    const Values given = chained(part_of(elements, 0, carried + sequences),
                                 part_of(asked.inputs, carried + sequences));
    const Values found = pull_through(tape, body, given, seeds, wanted);
    Scanned next;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!wanted[i]) continue;
      const Value& more = i < carried      ? seeds[results + i]
                          : is_sequence(i) ? Value()
                                           : sums[next.carried.size()];
      (is_sequence(i) ? next.outputs : next.carried)
          .push_back(more.valid() ? more + found[i] : found[i]);
    }
    return next;
  }

  bool is_sequence(std::size_t input) const {
    return input >= carried && input < carried + sequences;
  }

  detail::Subgraph body;
  std::size_t carried;
  std::size_t sequences;
  Extent length;
  bool reverse;
};

Extent length_of_scan(const Values& sequences, std::optional<Extent> length) {
  for (const Value& sequence : sequences) {
    if (sequence.rank() == 0) refuse("scan: a sequence has no axes");
    if (length && *length != sequence.extents()[0])
      refuse("scan: the length is {}, but a sequence is {}", *length, sequence.extents());
    length = sequence.extents()[0];
  }
  if (!length) refuse("scan: with no sequence, it needs a length");
  if (length->least() < 0) refuse("scan: the length {} is negative", *length);
  return *length;
}

}  // namespace

Values cond(const Value& predicate, const TapeBranch& then, const TapeBranch& otherwise) {
  const Open tape = detail::tape_of(std::array{predicate_of("cond", predicate)}, "cond");
  const auto first = detail::trace(tape, "cond", {}, [&](const Values&) { return then(); });
  const auto second =
      detail::trace(tape, "cond", {}, [&](const Values&) { return otherwise(); }, first.captured);
  detail::require_same_types("cond", "one branch gives", first.graph.output_types(),
                             "the other gives", second.graph.output_types());
  if (first.graph.outputs.empty()) return {};
  return detail::apply_all(tape, ops::If{{first.graph, second.graph}},
                           chained(Values{predicate}, second.captured));
}

Values while_loop(const std::function<Value(const Values&)>& test, const TapeFunction& body,
                  const Values& initial, Index max_turns) {
  if (max_turns < 0)
    refuse("while_loop: max_turns is {}, which is negative", std::int64_t{max_turns});
  const Open tape = detail::tape_of(initial, "while_loop");
  const std::vector<ValueType> types = detail::types_of(initial);
  const auto tested = detail::trace(tape, "while_loop", types, [&](const Values& state) {
    return Values{predicate_of("while_loop", test(state))};
  });
  const auto holds = [&](const Values& state) {
    return replay(tape, tested.graph, chained(state, tested.captured));
  };
  const auto turn = detail::trace(tape, "while_loop", types, [&](const Values& state) {
    const Values next = body(state);
    detail::require_same_types("while_loop", "it carries", types, "the body gives",
                               detail::types_of(next));
    return chained(holds(next), next);
  });
  return detail::apply_all(tape, ops::While{turn.graph, max_turns},
                           chained(holds(initial), initial, turn.captured));
}

Scanned scan(const std::function<Scanned(const Values&, const Values&)>& body,
             const Values& initial, const Values& sequences, const ScanOptions& options) {
  const Open tape = detail::tape_of(chained(initial, sequences), "scan");
  const Extent length = length_of_scan(sequences, options.length);
  const std::vector<ValueType> types = detail::types_of(initial);
  std::vector<ValueType> parameters = types;
  for (const Value& sequence : sequences)
    parameters.push_back({sequence.dtype(), detail::without_first(sequence.extents())});
  const auto turn = detail::trace(tape, "scan", parameters, [&](const Values& given) {
    const Scanned next = body(part_of(given, 0, types.size()), part_of(given, types.size()));
    detail::require_same_types("scan", "it carries", types, "the body gives",
                               detail::types_of(next.carried));
    return chained(next.carried, next.outputs);
  });
  if (turn.graph.outputs.empty()) return {};
  const Values results =
      Scan{turn.graph, types.size(), sequences.size(), length, options.reverse}.apply(
          tape, chained(initial, sequences, turn.captured));
  return {part_of(results, 0, types.size()),
          part_of(results, types.size(), turn.graph.outputs.size() - types.size())};
}

}  // namespace outlive
