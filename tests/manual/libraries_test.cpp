// A use of each library. Earlier manuals showed these, so they must go on working.

#include <cmath>

#include "reader.hpp"

namespace {

TEST_P(Manual, Blaslt) {
  const auto one = [](float value) { return floats({1, 1}, {value}); };
  const ol::View x = one(2);
  const ol::View w1 = one(4);
  const ol::View b1 = floats({1}, {1});
  const ol::View w2 = one(3);
  const ol::View target = one(20);
  const auto [z, h, y, dy, dz, dw1, dw2] =
      std::array{one(0), one(0), one(0), one(0), one(0), one(0), one(0)};
  const ol::View db1 = zeros({1});
  ol::Job job;
  using ol::blaslt::Activation;
  job.add(ol::blaslt::Matmul{
      .a = x, .b = w1, .d = h, .bias = b1, .activation = Activation::gelu_tanh, .aux = z});
  job.add(ol::blaslt::Matmul{.a = h, .b = w2, .d = y});
  job.add(ol::blas::Geam{.a = y, .b = target, .c = dy, .beta = -1});  // of half the squared error
  job.add(ol::blaslt::WeightGradient{.x = h, .dy = dy, .dweight = dw2});
  job.add(ol::blaslt::InputGradient{dy, w2, dz, Activation::gelu_tanh, z, db1});
  job.add(ol::blaslt::WeightGradient{.x = x, .dy = dz, .dweight = dw1});
  shared().submit(std::move(job));
  // At 9, GELU is the identity to within rounding.
  EXPECT_THAT(read(dw2), near({9 * 7}, 1e-3F));
  EXPECT_THAT(read(db1), near({3 * 7}, 1e-3F));
  EXPECT_THAT(read(dw1), near({2 * 3 * 7}, 1e-3F));
}

TEST_P(Manual, Dnn) {
  const ol::Device& gpu = shared();
  const auto [n, h, w, c] = std::array{1, 1, 2, 2};
  const ol::View pixels = floats({4}, {1, 2, 3, 4});
  const ol::View weight = floats({1, c, 3, 3}, {0, 0, 0, 0, 1, 0, 0, 0, 0,  //
                                                0, 0, 0, 0, 1, 0, 0, 0, 0});
  const ol::View bias = floats({1}, {-5});
  const ol::View y = zeros({n, 1, h, w});
  const ol::View z = zeros(y.shape());
  const ol::View mean = zeros({1});
  const ol::View variance = zeros({1});
  const ol::View x = pixels.view({n, h, w, c}).permute({0, 3, 1, 2});  // NHWC in memory
  gpu.submit(ol::dnn::Convolution{.x = x,
                                  .weight = weight,
                                  .y = y,
                                  .bias = bias,
                                  .padding = {1},
                                  .activation = ol::dnn::Function::relu});
  gpu.submit(
      ol::dnn::BatchNorm{.x = y, .y = z, .running_mean = mean, .running_variance = variance});
  EXPECT_THAT(read(y), ElementsAre(0, 2));
  EXPECT_THAT(read(z), near({-1, 1}));
  EXPECT_THAT(read(mean), near({0.1F}));
}

TEST_P(Manual, Random) {
  const ol::Device& gpu = shared();
  const ol::View w = zeros({6});
  const ol::View b = zeros({2});
  ol::random::Key key{.seed = 42};
  gpu.submit(ol::random::Normal{.to = w, .deviation = 0.02, .key = key});
  key.offset += w.size();
  gpu.submit(ol::random::Uniform{.to = b, .low = -1, .key = key});
  const ol::View whole = zeros({8});
  gpu.submit(ol::random::Uniform{.to = whole, .low = -1, .key = {.seed = 42}});
  EXPECT_EQ(read(b), read(whole.slice(0, 6, 8)));
  EXPECT_THAT(read(w), Each(testing::AllOf(testing::Ne(0), testing::FloatNear(0, 0.12F))));
}

TEST_P(Manual, Solver) {
  const ol::Device& gpu = shared();
  const ol::View a = gpu.upload(std::vector<double>{4, 2, 2, 5}).view({2, 2});
  const ol::View b = gpu.upload(std::vector<double>{8, 12});
  const ol::View x = gpu.alloc<double>(2);
#include "manual/commands/1.inc"
  EXPECT_THAT(gpu.download<double>(x).get(), ElementsAre(1, 2));
}

TEST_P(Manual, Sparse) {
  const ol::Device& gpu = shared();
  const ol::View x = floats({2}, {1, 1});
  const ol::View y = zeros({2});
  // [[1, 2], [0, 3]]
  const ol::sparse::Matrix a{ol::sparse::Pattern::csr(gpu, {2, 2}, {0, 2, 3}, {0, 1, 1}),
                             gpu.upload(std::array{1.0F, 2.0F, 3.0F}, ol::sealed)};
  gpu.submit(ol::sparse::Spmv{.a = a.transpose(), .x = x, .y = y});
  EXPECT_THAT(read(y), ElementsAre(1, 5));

  const ol::sparse::Matrix& b = a;
  const ol::sparse::Pattern places = ol::sparse::Pattern::of_product(a.pattern, b.pattern);
  const ol::sparse::Matrix c{places, gpu.alloc<float>(places.size())};
  gpu.submit(ol::sparse::Spgemm{a, b, c});  // again whenever the values change
  EXPECT_THAT(read(c.values), ElementsAre(1, 8, 9));
}

TEST_P(Manual, Einsum) {
  const ol::Device& gpu = shared();
  const ol::View q = floats({1, 2, 1}, {8, 16});
  const ol::View k = floats({2, 2, 1}, {1, 2, 3, 4});
  const std::string subscripts = "qhd,khd->hqk";
  const ol::View scores =
      gpu.alloc(q.dtype(), ol::tensor::einsum_shape(subscripts, {q.shape(), k.shape()}));
  gpu.submit(ol::tensor::Einsum{
      .subscripts = subscripts, .operands = {q, k}, .to = scores, .alpha = 0.125});
  EXPECT_EQ(scores.shape(), (ol::Shape{2, 1, 2}));
  EXPECT_THAT(read(scores), ElementsAre(1, 3, 4, 8));
}

}  // namespace
