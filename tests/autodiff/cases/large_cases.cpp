// Shapes at which a plan divides its work among threads in another way.

#include <outlive/nn/layers.hpp>

#include "autodiff/cases/cases.hpp"

namespace outlive::test {
namespace {

// Its gradients reduce both rows and columns.
Value normalized(const Values& in) {
  const Value x = cast(in[0], in[0].dtype() == DType::f64 ? DType::f64 : DType::f32);
  const Value centred = x - mean(x, -1, /*keep=*/true);
  const Value scale = 1 / sqrt(mean(centred * centred, -1, /*keep=*/true) + 0.25);
  return cast(centred * scale * cast(in[1], x.dtype()), in[0].dtype());
}

Tensor indices_below(std::mt19937& random, std::int64_t count, std::uint64_t extent) {
  std::vector<std::int32_t> indices(count);
  for (std::int32_t& index : indices) index = static_cast<std::int32_t>(random() % extent);
  return indices;
}

}  // namespace

std::vector<OpCase> large_cases() {
  std::mt19937 random(3);
  std::vector<OpCase> all;
  const auto add = [&](const std::string& name, const std::vector<Shape>& shapes,
                       std::function<Value(const Values&)> function) -> OpCase& {
    OpCase& added = all.emplace_back(OpCase{name, {}, std::move(function)});
    for (const Shape& shape : shapes) {
      added.name += ' ' + to_string(shape);
      added.inputs.push_back(drawn(random, shape));
    }
    return added;
  };
  for (const Shape& shape :
       std::vector<Shape>{{4100, 6}, {600, 128}, {131, 768}, {35, 1030}, {3, 4096}, {2, 4097}}) {
    add("norm", {shape, {shape[1]}}, normalized);
  }
  for (const Shape& shape : std::vector<Shape>{{300, 27}, {3, 20'001}, {2, 50'304}}) {
    add("cross_entropy", {shape}, [](const Values& in) {
      return cast(nn::cross_entropy(in[0], in[1]) * in[1].size(), in[0].dtype());
    }).inputs.push_back(indices_below(random, shape[0], shape[1]));
  }
  // Here the logits and their gradient are both working memory, and so are one array.
  for (const std::int64_t classes : {20, 700, 20'000}) {
    add("classifier", {{5, 3}, {3, classes}}, [](const Values& in) {
      return cast(nn::cross_entropy(matmul(in[0], in[1]), in[2]), in[0].dtype());
    }).inputs.push_back(indices_below(random, 5, classes));
  }
  add("sum", {{70'001}}, [](const Values& in) { return sum(in[0]); });
  add("sum of columns", {{5000, 33}}, [](const Values& in) { return sum(in[0], 0); });
  add("max of columns", {{5, 150, 40}}, [](const Values& in) { return max(in[0], 1); });
  add("embedding", {{50, 24}}, [](const Values& in) {
    return gather(in[0], in[1]);
  }).inputs.push_back(indices_below(random, 5000, 50));
  const auto product = [](const Values& in) { return matmul(in[0], in[1]); };
  add("matmul", {{2048, 8}, {8, 512}}, product);
  add("matmul", {{1030, 12}, {12, 500}}, product);
  add("matmul", {{130, 300}, {300, 70}}, product);
  add("matmul", {{30, 1100}, {1100, 40}}, product);
  add("matmul", {{1, 520}, {520, 260}}, product);
  add("matmul", {{3, 70, 130}, {3, 130, 1}}, product);
  add("matmul", {{130, 64, 8}, {130, 8, 32}}, product);
  add("convolution", {{4, 8, 14, 14}, {16, 8, 3, 3}},
      [](const Values& in) { return convolution(in[0], in[1], {.padding = {1, 1}}); });
  add("embedding", {{1400, 24}}, [](const Values& in) {
    return gather(in[0], in[1]);
  }).inputs.push_back(indices_below(random, 900, 1400));
  return all;
}

}  // namespace outlive::test
