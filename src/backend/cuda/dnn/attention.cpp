#include <cmath>

#include "backend/cuda/dnn/runner.hpp"
#include "backend/cuda/staging.hpp"

namespace outlive::detail::cuda {
namespace {

// cuDNN reads 16 bytes at once.
constexpr std::int64_t pack = 8;

// The rule of <outlive/dnn.hpp>. It lies within what cuDNN documents, so that no attempt is
// needed to know who serves.
bool goes_to_cudnn(const neural::Attending& attention, int generation) {
  const auto fits = [](const View& view) {
    return view.shape()[3] % pack == 0 && view.shape()[3] <= 128;
  };
  const auto& bias = attention.bias;
  const bool bias_fits =
      !bias || (bias->shape()[2] == attention.queries() && bias->shape()[3] == attention.keys() &&
                attention.keys() % pack == 0);
  // Its backward pass is repeatable only on Hopper.
  const auto& backward = attention.gradients;
  const bool pass_fits =
      generation >= 8 &&
      (!backward || (!backward->dbias && (generation == 9 || !backward->repeatable)));
  return element_size(attention.q.dtype()) == 2 && attention.q.size() > 0 && fits(attention.q) &&
         fits(attention.v) && bias_fits && pass_fits && attention.keys() > 1 &&
         std::max(attention.batch(), attention.heads()) <= 65535 &&
         (!attention.before() || attention.queries() <= attention.keys()) &&
         std::isnormal(static_cast<float>(attention.factor())) && attention.factor() > 0;
}

// cuDNN takes any order of the first three axes, and gaps, such as those of a packed q, k and v.
View stage(DnnRunner& runner, const View& view, Access access) {
  Shape strides = row_major_strides(view.shape());
  bool direct = view.strides()[3] == 1 && alignment_of(view) >= Runner::alignment;
  std::int64_t span = 0;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (view.shape()[axis] > 1) strides[axis] = view.strides()[axis];
    direct = direct && strides[axis] >= view.shape()[3] && strides[axis] % pack == 0;
    span = std::max(span, strides[axis] * view.shape()[axis]);
  }
  if (!direct || span >> 31 != 0) return runner.stage(view, access);
  return Internals::make_view(nullptr, Internals::offset(view), view.dtype(), view.shape(),
                              strides);
}

// The same command, with operands as cuDNN takes them.
neural::Attending staged(DnnRunner& runner, neural::Attending attention) {
  auto& gradients = attention.gradients;
  for (View* input : {&attention.q, &attention.k, &attention.v})
    *input = stage(runner, *input, Access::read);
  if (attention.bias) attention.bias = runner.stage(*attention.bias, Access::read);
  if (attention.logsumexp) {
    attention.logsumexp =
        runner.stage(*attention.logsumexp, gradients ? Access::read : Access::write);
  }
  if (!gradients) {
    attention.y = stage(runner, attention.y, Access::write);
    return attention;
  }
  // Its kernels take the strides of y for those of dy.
  const bool alike =
      attention.y.strides() == gradients->dy.strides() &&
      (alignment_of(attention.y) | alignment_of(gradients->dy)) % Runner::alignment == 0;
  for (View* input : {&attention.y, &gradients->dy})
    *input = alike ? stage(runner, *input, Access::read) : runner.stage(*input, Access::read);
  for (View* output : {&gradients->dq, &gradients->dk, &gradients->dv})
    *output = stage(runner, *output, Access::write);
  return attention;
}

void bind_backward(DnnRunner& runner, const neural::Attending& attention, CudnnCall& graph) {
  const auto& [dy, dq, dk, dv, dbias, repeatable] = *attention.gradients;
  graph.key.repeatable = repeatable;
  graph.bind(CudnnKey::dy, dy);
  graph.bind(CudnnKey::dq, dq);
  graph.bind(CudnnKey::dk, dk);
  graph.bind(CudnnKey::dv, dv);
  if (attention.keys() % 128 == 0) return;
  // cuDNN needs the lengths here. cudnn-frontend would copy them from a temporary on the host,
  // which a capture cannot keep.
  for (const auto& [port, count] : {std::pair(CudnnKey::query_counts, attention.queries()),
                                    {CudnnKey::key_counts, attention.keys()}}) {
    const View counts = runner.allocate(DType::i32, {attention.batch(), 1, 1, 1});
    runner.fill(counts, count);
    graph.bind(port, counts);
  }
}

}  // namespace

void lower(DnnRunner& runner, const neural::Attending& attention) {
  const neural::RepairKernel kernel = std::bind_front(&DnnRunner::repair, &runner);
  if (!goes_to_cudnn(attention, runner.generation()))
    return neural::lower(runner, attention, kernel);
  const bool backward = attention.gradients.has_value();
  CudnnCall graph{
      {.kind = backward ? CudnnKey::Kind::attention_backward : CudnnKey::Kind::attention,
       .scale = static_cast<float>(attention.factor())}};
  if (const auto before = attention.before()) graph.key.left_bound = static_cast<int>(*before + 1);
  if (const auto after = attention.after()) graph.key.right_bound = static_cast<int>(*after);
  const neural::Attending operands = staged(runner, attention);
  graph.bind(CudnnKey::q, operands.q);
  graph.bind(CudnnKey::k, operands.k);
  graph.bind(CudnnKey::v, operands.v);
  graph.bind(CudnnKey::y, operands.y);
  if (operands.bias) graph.bind(CudnnKey::bias, *operands.bias);
  if (operands.logsumexp) {
    graph.bind(CudnnKey::logsumexp, operands.logsumexp->view({attention.batch(), attention.heads(),
                                                              attention.queries(), 1}));
  }
  if (backward) bind_backward(runner, operands, graph);
  runner.run_graph(backward ? Opcode::attention_backward : Opcode::attention, graph);
  neural::repair(operands, kernel);
}

}  // namespace outlive::detail::cuda
