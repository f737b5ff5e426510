#include <cublasLt.h>

#include <outlive/blaslt.hpp>

#include "comparison.hpp"

namespace bench {
namespace {

constexpr int n = 8192;

void measure(const Comparison& comparison) {
  const ol::Device& gpu = comparison.gpu;
  std::vector<ol::BFloat16> values;
  for (const float value : random_floats(std::size_t{n} * n, 8)) values.emplace_back(value / 8);
  const ol::View a = gpu.upload(values).view({n, n});
  const ol::blaslt::Matmul layer{a, a, gpu.alloc(a.dtype(), a.shape()), a.view({n}),
                                 ol::blaslt::Activation::gelu_tanh};

  const std::span pairs(reinterpret_cast<const float*>(values.data()), values.size() / 2);
  const auto* raw_a = reinterpret_cast<const void*>(Baseline::upload(pairs));
  const CUdeviceptr raw_d = Baseline::upload(pairs);
  const std::size_t workspace_size = 32 << 20;
  CUdeviceptr workspace = 0;
  check(cuMemAlloc(&workspace, workspace_size));
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t description = nullptr;
  cublasLtMatrixLayout_t layout = nullptr;
  cublasLtMatmulPreference_t preference = nullptr;
  const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_GELU_BIAS;
  check(cublasLtCreate(&handle));
  check(cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
  check(cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                       sizeof epilogue));
  check(cublasLtMatmulDescSetAttribute(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                       static_cast<const void*>(&raw_a), sizeof raw_a));
  check(cublasLtMatrixLayoutCreate(&layout, CUDA_R_16BF, n, n, n));
  check(cublasLtMatmulPreferenceCreate(&preference));
  check(cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                             &workspace_size, sizeof workspace_size));
  cublasLtMatmulHeuristicResult_t choice{};
  int found = 0;
  check(cublasLtMatmulAlgoGetHeuristic(handle, description, layout, layout, layout, layout,
                                       preference, 1, &choice, &found));
  const auto bare = [&] {
    const float one = 1;
    const float zero = 0;
    auto* d = reinterpret_cast<void*>(raw_d);
    check(cublasLtMatmul(handle, description, &one, raw_a, layout, raw_a, layout, &zero, d, layout,
                         d, layout, &choice.algo, reinterpret_cast<void*>(workspace),
                         workspace_size, comparison.cuda.stream()));
  };
  comparison.run(
      {"blaslt", "ms", "cublasLtMatmul"}, [&] { return gpu.submit(layer); }, bare,
      [&] { comparison.require_close(layer.d.view({64, n}), raw_d, 0.02); });
}

const Compared row("libraries/blaslt", measure);

}  // namespace
}  // namespace bench
