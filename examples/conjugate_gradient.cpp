// Solves a x = b by conjugate gradients. The scalars of each step never leave the device, so the
// host queues ten steps at a time and waits only to look at the residual.
//
//   outlive-conjugate-gradient [DEVICE]

#include <cmath>
#include <iostream>

#include <outlive/outlive.hpp>

namespace {

namespace ol = outlive;
namespace blas = ol::blas;

constexpr std::int64_t order = 1000;
constexpr double tolerance = 1e-11;

// 0 over 0 is a system that is already solved.
constexpr const char* divide = R"(
__global__ void divide(const double* top, const double* bottom, double sign, double* ratio) {
  *ratio = *top == 0 ? 0 : sign * *top / *bottom;
})";

// The covariance of a smooth process, which is positive definite.
std::vector<double> covariance() {
  std::vector<double> matrix(order * order);
  for (std::int64_t i = 0; i < order * order; ++i)
    matrix[i] = std::pow(0.8, std::abs(i / order - i % order));
  return matrix;
}

}  // namespace

int main(int count, char** arguments) try {
  const ol::Device gpu = ol::Device::open(count > 1 ? arguments[1] : "auto");
  const ol::jit::Kernel kernel = gpu.compile({.code = divide, .name = "divide"}).get();
  const ol::View a = gpu.upload(covariance(), ol::sealed).view({order, order});
  const std::vector<double> ones(order, 1);
  const ol::View b = gpu.upload(ones, ol::sealed);
  const ol::View x = gpu.alloc<double>(order);
  const ol::View residual = gpu.upload(ones);
  const ol::View direction = gpu.upload(ones);
  const ol::View image = gpu.alloc<double>(order);
  const ol::Buffer<double> curvature = gpu.alloc<double>(1);
  const ol::Buffer<double> ratio = gpu.alloc<double>(1);
  ol::Buffer<double> square = gpu.alloc<double>(1);
  ol::Buffer<double> next_square = gpu.alloc<double>(1);
  const auto set_ratio = [&](const ol::View& top, const ol::View& bottom, double sign) {
    return ol::jit::Launch{.kernel = kernel, .arguments = {top, bottom, sign, ol::jit::out(ratio)}};
  };

  int steps = 0;
  gpu.submit(blas::Dot{.x = residual, .y = residual, .result = square});
  while (std::sqrt(gpu.download(square).get()[0] / order) > tolerance && steps < order) {
    ol::Job job;
    for (const int until = steps + 10; steps < until; ++steps) {
      job.add(blas::Gemv{.a = a, .x = direction, .y = image});
      job.add(blas::Dot{.x = direction, .y = image, .result = curvature});
      job.add(set_ratio(square, curvature, 1));
      job.add(blas::Axpy{.x = direction, .y = x, .alpha = ratio});
      job.add(set_ratio(square, curvature, -1));
      job.add(blas::Axpy{.x = image, .y = residual, .alpha = ratio});
      job.add(blas::Dot{.x = residual, .y = residual, .result = next_square});
      job.add(set_ratio(next_square, square, 1));
      job.add(blas::Scal{.x = direction, .alpha = ratio});
      job.add(blas::Axpy{.x = residual, .y = direction});
      std::swap(square, next_square);
    }
    gpu.submit(std::move(job));
  }

  // The residual that the steps kept has drifted, so measure the true one.
  gpu.submit(ol::Copy{.from = b, .to = residual});
  gpu.submit(blas::Gemv{.a = a, .x = x, .y = residual, .alpha = -1, .beta = 1});
  gpu.submit(blas::Nrm2{.x = residual, .result = square});
  std::cout << steps << " steps on " << gpu.info().name << "; relative residual "
            << gpu.download(square).get()[0] / std::sqrt(order) << '\n';
  return steps < order ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
