#include <iostream>

#include <outlive/outlive.hpp>
namespace ol = outlive;

int main() try {
  const ol::Device gpu = ol::Device::open("auto");
  const ol::Buffer<float> w = gpu.upload(std::vector<float>{1, 2, 3, 4}, ol::sealed);
  const ol::Buffer<float> x = gpu.alloc<float>(2);
  const ol::Buffer<float> y = gpu.alloc<float>(2);

  // A kernel that stores through a null pointer.
  auto bad = gpu.compile({.code = "__global__ void bad(int* p) { *p = 1; }", .name = "bad"});
  const auto crash = gpu.submit(ol::jit::Launch{.kernel = bad.get(), .arguments = {nullptr}});

  // A request that is in flight at the same time.
  ol::Job job;
  job.upload(x, std::vector<float>{1, 1});
  job.add(ol::blas::Gemm{.a = x.view({1, 2}), .b = w.view({2, 2}), .c = y.view({1, 2})});
  const auto answer = job.download(y);
  gpu.submit(std::move(job));

  std::cout << crash.result().error().what() << '\n';              // a kernel faulted: ...
  std::cout << answer.get()[0] << ' ' << answer.get()[1] << '\n';  // 4 6
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
