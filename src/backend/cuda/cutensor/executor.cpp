#include "backend/cuda/cutensor/executor.hpp"

#include <algorithm>

#include "backend/cuda/stream.hpp"
#include "backend/strides.hpp"

namespace outlive::detail::cuda {
namespace {

using Kind = CutensorProblem::Kind;

// For views whose axes line up.
Shape by_position() { return {0, 1, 2, 3, 4, 5, 6, 7}; }

}  // namespace

CutensorResources::CutensorResources(const Boot& boot) : tools(boot) {
  cutensorHandle_t made = nullptr;
  check_status(cutensor().cutensorCreate(&made), "start");
  handle.reset(made);
}

void CutensorExecutor::map(tensors::Map map) {
  // cuTENSOR broadcasts along the modes that an input lacks.
  const auto show_input = [&](const tensors::Map::Term& term) {
    return show(without_repeats(term.view), by_position(), Access::read);
  };
  const auto& terms = map.terms;
  const Shown to = show(map.to, by_position(), map.updates ? Access::update : Access::write);
  const Shown a = show_input(terms.front());
  if (terms.size() == 1) {
    permute(a, terms.front().factor, to);
    return finish(to, map.to);
  }

  // One descriptor serves the last term and the output. A term that is laid out otherwise first
  // goes into the output.
  const Shown last = map.updates ? to : show_input(terms.back());
  CutensorLayout layout = last.layout;
  layout.alignment = to.layout.alignment;
  const bool alike = layout == to.layout;
  if (!alike) permute(last, 1.0, to);
  const Shown& c = alike ? last : to;
  CutensorProblem problem{
      Kind::binary, map.to.dtype(), {a.layout}, to.layout, {terms[1].operation}};
  problem.output.alignment = std::min(to.layout.alignment, c.layout.alignment);
  if (terms.size() == 2) {
    issue(problem, {address(a.view), address(c.view)}, {terms[0].factor, terms[1].factor}, to);
  } else {
    const Shown b = show_input(terms[1]);
    problem.kind = Kind::trinary;
    problem.inputs.push_back(b.layout);
    problem.operations[1] = terms[2].operation;
    issue(problem, {address(a.view), address(b.view), address(c.view)},
          {terms[0].factor, terms[1].factor, terms[2].factor}, to);
  }
  finish(to, map.to);
}

void CutensorExecutor::fold(tensors::Fold fold) {
  const DType dtype = fold.to.dtype();
  View from = fold.inputs.front();
  std::shared_ptr<void> identity;
  if (from.size() == 0) {  // cuTENSOR has no empty tensors.
    identity = cuda_.reserve(element_size(dtype));
    from = view_at(identity.get(), dtype, {});
    cuda_.fill(from, fold.operation == tensor::Operation::multiply ? 1 : 0);
    from = from.broadcast(fold.to.shape());
  }
  if (from.shape() == fold.to.shape()) {
    tensors::Map scaling{{{from, fold.alpha}}, fold.to};
    scaling.accumulate(fold.beta);
    return map(std::move(scaling));
  }
  const Shown a = show(from, by_position(), Access::read);
  const Shown to = show(fold.to, by_position(), tensors::scaled_by(fold.beta));
  issue({Kind::reduction, dtype, {a.layout}, to.layout, {fold.operation}},
        {address(a.view), address(to.view)}, {fold.alpha, fold.beta}, to);
  finish(to, fold.to);
}

void CutensorExecutor::multiply(const blas::Gemm& product, const tensors::Step& step) {
  const Shown a = show(product.a, step.inputs[0].labels, Access::read);
  const Shown b = show(product.b, step.inputs[1].labels, Access::read);
  const Shown c = show(product.c, step.output.labels, tensors::scaled_by(product.beta.number));
  issue({Kind::contraction, c.view.dtype(), {a.layout, b.layout}, c.layout, {}, product.allow_tf32},
        {address(a.view), address(b.view), address(c.view)},
        {product.alpha.number, product.beta.number}, c);
  finish(c, product.c);
}

CutensorExecutor::Shown CutensorExecutor::show(const View& view, const Shape& labels,
                                               Access access) {
  if (const CutensorLayout layout(view, labels); layout.acceptable()) return {view, layout};
  auto memory = cuda_.reserve(checked_bytes(view.dtype(), view.shape()));
  const View dense = view_at(memory.get(), view.dtype(), view.shape());
  if (reads(access)) cuda_.convert(view, dense);
  return {dense, {dense, labels}, std::move(memory)};
}

void CutensorExecutor::finish(const Shown& output, const View& original) {
  if (output.memory) cuda_.convert(output.view, original);
}

void CutensorExecutor::permute(const Shown& from, const Scalar& factor, const Shown& to) {
  issue({Kind::permutation, to.view.dtype(), {from.layout}, to.layout}, {address(from.view)},
        {factor}, to);
}

void CutensorExecutor::issue(const CutensorProblem& problem, const std::vector<const void*>& inputs,
                             const std::vector<Scalar>& factors, const Shown& output) {
  const CutensorPlan& plan = resources_.plans.get(problem, [&] {
    cuda_.call().before_blocking();
    return CutensorPlan(resources_.handle.get(), problem);
  });
  if (cuda_.issuing())
    plan.run(inputs, factors, address(output.view), stream_of(cuda_.call()).handle());
}

}  // namespace outlive::detail::cuda
