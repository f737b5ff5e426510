// Each library at a size that fills the card, beside the bare call. Calls are queued back to back.

#include <cufft.h>

#include <algorithm>
#include <cmath>

#include "baseline.hpp"
#include "row.hpp"

namespace bench {
namespace {

namespace ol = outlive;

// `bare` writes `raw_result`, which must come out as `result` does.
void compare(const Session& session, Row row, const ol::Device& gpu, const Baseline& cuda,
             const ol::Command auto& command, const ol::View& result,
             const std::function<void()>& bare, CUdeviceptr raw_result) {
  const auto ours = [&](int calls) {
    for (int i = 1; i < calls; ++i) gpu.submit(command);
    gpu.submit(command).get();
  };
  const auto baseline = [&](int calls) {
    for (int i = 0; i < calls; ++i) bare();
    cuda.synchronize();
  };
  ours(1);
  baseline(1);
  const auto values = gpu.download<std::complex<float>>(result).get();
  const std::span floats(reinterpret_cast<const float*>(values.data()), 2 * values.size());
  require(std::ranges::equal(floats, Baseline::download(raw_result, floats.size()),
                             [](float x, float y) { return std::abs(x - y) < 1e-3F; }),
          row.name);
  await_spares(gpu);
  alternate(row, 16, per_call(20, ours), per_call(20, baseline));
  session.print(row);
}

std::span<const std::complex<float>> as_complex(const std::vector<float>& parts) {
  return {reinterpret_cast<const std::complex<float>*>(parts.data()), parts.size() / 2};
}

void blas(const Session& session, const ol::Device& gpu, const Baseline& cuda) {
  constexpr int n = 2048;
  const std::vector<float> values = random_floats(std::size_t{2} * n * n, 6);
  const ol::View a = gpu.upload(as_complex(values)).view({n, n});
  const ol::blas::Gemm product{.a = a, .b = a, .c = gpu.alloc(a.dtype(), a.shape())};
  const auto* raw_a = reinterpret_cast<const cuComplex*>(Baseline::upload(values));
  const CUdeviceptr raw_c = Baseline::upload(values);
  const auto bare = [&, handle = cuda.make_cublas()] {
    const cuComplex one{1, 0};
    const cuComplex zero{0, 0};
    check(cublasCgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, raw_a, n, raw_a, n, &zero,
                      reinterpret_cast<cuComplex*>(raw_c), n));
  };
  compare(session, {"blas", "ms", "cublasCgemm"}, gpu, cuda, product, product.c, bare, raw_c);
}

void fft(const Session& session, const ol::Device& gpu, const Baseline& cuda) {
  constexpr int length = 4096;
  constexpr int batch = 32768;
  const std::vector<float> values = random_floats(std::size_t{2} * length * batch, 7);
  const ol::View signals = gpu.upload(as_complex(values)).view({batch, length});
  const ol::fft::Forward transform{.from = signals,
                                   .to = gpu.alloc(signals.dtype(), signals.shape())};
  auto* raw_from = reinterpret_cast<cufftComplex*>(Baseline::upload(values));
  const CUdeviceptr raw_to = Baseline::upload(values);
  cufftHandle plan = 0;
  check(cufftPlan1d(&plan, length, CUFFT_C2C, batch));
  check(cufftSetStream(plan, cuda.stream()));
  const auto bare = [&] {
    check(cufftExecC2C(plan, raw_from, reinterpret_cast<cufftComplex*>(raw_to), CUFFT_FORWARD));
  };
  compare(session, {"fft", "ms", "cufftExecC2C"}, gpu, cuda, transform, transform.to, bare, raw_to);
}

}  // namespace

void library_rows(const Session& session) {
  if (!session.wants("libraries", "blas") && !session.wants("libraries", "fft")) return;
  const ol::Device gpu = ol::Device::open("cuda:0");
  const Baseline cuda;
  if (session.wants("libraries", "blas")) blas(session, gpu, cuda);
  if (session.wants("libraries", "fft")) fft(session, gpu, cuda);
}

}  // namespace bench
