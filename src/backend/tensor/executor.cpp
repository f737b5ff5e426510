#include "backend/tensor/executor.hpp"

#include <algorithm>
#include <map>

#include "backend/strides.hpp"
#include "backend/tensor/widening.hpp"

namespace outlive::detail::tensors {

void Executor::run(const tensor::Einsum& command, const Plan& plan) {
  if (needs_widening(command)) return run_widened(command, plan);
  const DType dtype = command.to.dtype();
  const std::size_t result = command.operands.size();
  std::map<std::size_t, std::shared_ptr<void>> temporaries;
  const auto view_of = [&](const Place& place) {
    if (place.array <= result) {
      const View& array = place.array == result ? command.to : command.operands[place.array];
      return restrided(array, place.shape, place.strides);
    }
    const auto [entry, is_new] = temporaries.try_emplace(place.array);
    if (is_new) entry->second = runner_.reserve(checked_bytes(dtype, place.shape));
    return restrided(view_at(entry->second.get(), dtype, {}), place.shape, place.strides);
  };
  for (const Step& step : plan) {
    std::vector<View> inputs(step.inputs.size());
    std::ranges::transform(step.inputs, inputs.begin(), view_of);
    run(step, std::move(inputs), view_of(step.output), command);
    for (const Place& input : step.inputs) temporaries.erase(input.array);
  }
}

void Executor::run_widened(const tensor::Einsum& command, const Plan& plan) {
  std::vector<std::shared_ptr<void>> memory;
  const tensor::Einsum wide = widened(command, [&](std::int64_t bytes) {
    return memory.emplace_back(runner_.reserve(bytes)).get();
  });
  for (std::size_t i = 0; i < wide.operands.size(); ++i) {
    const View distinct = without_repeats(command.operands[i]);
    runner_.convert(distinct,
                    restrided(wide.operands[i], distinct.shape(), wide.operands[i].strides()));
  }
  if (!is_zero(command.beta)) runner_.convert(command.to, wide.to);
  run(wide, plan);
  runner_.convert(wide.to, command.to);
}

void Executor::run(const Step& step, std::vector<View> inputs, const View& to,
                   const tensor::Einsum& command) {
  const Scalar alpha = step.scaled ? command.alpha : 1.0;
  const Scalar beta = step.scaled ? command.beta : 0.0;
  switch (step.kind) {
    case Step::Kind::product:
      return multiply({inputs[0], inputs[1], to, alpha, beta, command.allow_tf32}, step);
    case Step::Kind::fold:
      return fold({std::move(inputs), to, tensor::Operation::add, alpha, beta});
    case Step::Kind::map:
      Map product{{{inputs[0], alpha}}, to};
      if (inputs.size() > 1) product.terms.push_back({inputs[1], 1.0, tensor::Operation::multiply});
      product.accumulate(beta);
      return map(std::move(product));
  }
}

void Executor::run(const tensor::Permute& command) {
  if (command.to.size() == 0) return;
  const View from = command.from.permute(from_the_front(command.order, command.from.rank()));
  map({{{from, command.alpha}}, command.to});
}

void Executor::run(const tensor::Reduce& command) {
  if (command.to.size() == 0) return;
  View to = command.to;
  if (to.rank() < command.from.rank()) {
    const Shape axes = from_the_front(command.axes, command.from.rank());
    Shape shape;
    Shape strides;
    for (std::size_t kept = 0; shape.size() < command.from.rank();) {
      const bool reduced = std::ranges::count(axes, std::ssize(shape)) > 0;
      shape.push_back(reduced ? 1 : to.shape()[kept]);
      strides.push_back(reduced ? 0 : to.strides()[kept++]);
    }
    to = restrided(to, shape, strides);
  }
  fold({{command.from}, to, command.operation, command.alpha, command.beta});
}

void Executor::run(const tensor::Elementwise& command) {
  if (command.to.size() == 0) return;
  const Shape& shape = command.to.shape();
  std::vector<Map::Term> terms{{command.a.broadcast(shape), command.alpha},
                               {command.b.broadcast(shape), command.beta, command.operation}};
  if (command.c) terms.push_back({command.c->broadcast(shape), command.gamma, command.c_operation});
  map({std::move(terms), command.to});
}

}  // namespace outlive::detail::tensors
