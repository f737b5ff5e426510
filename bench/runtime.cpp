// What safety costs: ordinary work through Outlive, beside the same work in plain CUDA.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include <outlive/outlive.hpp>

#include "baseline.hpp"
#include "row.hpp"

namespace bench {
namespace {

namespace ol = outlive;

void tiny_kernels(const Session& session, const ol::Device& gpu, const Baseline& cuda,
                  bool awaited) {
  constexpr const char* code =
      R"(extern "C" __global__ void step(unsigned* x) { *x = *x * 3 + 1; })";
  const ol::Buffer<unsigned> state = gpu.alloc<unsigned>(1);
  const ol::jit::Launch launch{.kernel = gpu.compile({.code = code, .name = "step"}).get(),
                               .arguments = {state}};
  CUfunction function = cuda.compile(code, "step");
  CUdeviceptr raw_state = Baseline::upload(std::array{0.0F});
  std::array<void*, 1> arguments{&raw_state};
  await_spares(gpu);

  const auto ours = [&](int count) {
    for (int i = 1; i <= count; ++i) {
      const ol::Future<void> done = gpu.submit(launch);
      if (awaited || i == count) done.get();
    }
  };
  const auto baseline = [&](int count) {
    for (int i = 1; i <= count; ++i) {
      check(
          cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, cuda.stream(), arguments.data(), nullptr));
      if (awaited || i == count) cuda.synchronize();
    }
  };
  ours(1000);
  baseline(1000);
  require(
      gpu.download(state).get()[0] == std::bit_cast<unsigned>(Baseline::download(raw_state, 1)[0]),
      "launch");

  Row row{awaited ? "round_trip" : "launch", "us",
          awaited ? "launch + stream synchronize" : "driver API loop"};
  const int calls = awaited ? 5'000 : 50'000;
  alternate(row, 16, per_call(calls, ours), per_call(calls, baseline));
  session.print(row);
}

void sgemm(const Session& session, const ol::Device& gpu, const Baseline& cuda) {
  constexpr int n = 4096;
  constexpr std::size_t count = std::size_t{n} * n;
  const std::vector<float> a = random_floats(count, 1);
  const std::vector<float> b = random_floats(count, 2);
  const ol::blas::Gemm product{.a = gpu.upload(a).view({n, n}),
                               .b = gpu.upload(b).view({n, n}),
                               .c = gpu.alloc(ol::DType::f32, {n, n})};
  const std::array raw{Baseline::upload(a), Baseline::upload(b), Baseline::upload(a)};
  cublasHandle_t handle = cuda.make_cublas();

  // Each product is awaited, so that the latency of completion counts.
  const auto ours = [&](int calls) {
    for (int i = 0; i < calls; ++i) gpu.submit(product).get();
  };
  const auto baseline = [&](int calls) {
    const float one = 1;
    const float zero = 0;
    const auto at = [&](std::size_t i) { return reinterpret_cast<float*>(raw[i]); };
    for (int i = 0; i < calls; ++i) {
      check(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, at(1), n, at(0), n, &zero,
                        at(2), n));
      cuda.synchronize();
    }
  };
  ours(1);
  baseline(1);
  require(
      std::ranges::equal(gpu.download<float>(product.c).get(), Baseline::download(raw[2], count),
                         [](float x, float y) { return std::abs(x - y) < 1e-3F; }),
      "sgemm");
  await_spares(gpu);
  Row row{"sgemm", "ms", "cuBLAS"};
  alternate(row, 16, per_call(20, ours), per_call(20, baseline));
  session.print(row);
}

void transfers(const Session& session, const ol::Device& gpu, const Baseline& cuda) {
  constexpr std::size_t bytes = 256 << 20;
  const std::vector<float> values = random_floats(bytes / sizeof(float), 3);
  ol::HostBuffer<float> frame = gpu.pinned<float>(values.size());
  std::ranges::copy(values, frame.begin());
  const ol::Buffer<float> buffer = gpu.upload(frame);
  require(std::ranges::equal(gpu.download(buffer, ol::pinned).get(), values), "transfers");
  void* raw_frame = nullptr;
  check(cuMemHostAlloc(&raw_frame, bytes, 0));
  std::ranges::copy(values, static_cast<float*>(raw_frame));
  const CUdeviceptr raw_buffer = Baseline::upload(values);
  await_spares(gpu);

  for (const bool up : {true, false}) {
    Row row{up ? "upload" : "download", "ms", "pinned cuMemcpy"};
    if (!session.wants("runtime", row.name)) continue;
    const auto ours = [&](int calls) {
      for (int i = 0; i < calls; ++i) {
        up ? gpu.upload(buffer, frame).get()
           : static_cast<void>(gpu.download(buffer, ol::pinned).get());
      }
    };
    const auto baseline = [&](int calls) {
      for (int i = 0; i < calls; ++i) {
        check(up ? cuMemcpyHtoDAsync(raw_buffer, raw_frame, bytes, cuda.stream())
                 : cuMemcpyDtoHAsync(raw_frame, raw_buffer, bytes, cuda.stream()));
        cuda.synchronize();
      }
    };
    alternate(row, 16, per_call(6, ours), per_call(6, baseline));
    session.print(row);
  }
}

}  // namespace

void runtime_rows(const Session& session) {
  const auto wants = [&](const char* row) { return session.wants("runtime", row); };
  if (std::ranges::none_of(std::array{"launch", "round_trip", "sgemm", "upload", "download"},
                           wants))
    return;
  const ol::Device gpu = ol::Device::open("cuda:0");
  const Baseline cuda;
  if (wants("launch")) tiny_kernels(session, gpu, cuda, /*awaited=*/false);
  if (wants("round_trip")) tiny_kernels(session, gpu, cuda, /*awaited=*/true);
  if (wants("sgemm")) sgemm(session, gpu, cuda);
  if (wants("upload") || wants("download")) transfers(session, gpu, cuda);
}

}  // namespace bench
