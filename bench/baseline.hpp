#pragma once

// Hand-written CUDA, in the benchmark's own process. Its resources live as long as the process.

#include <cublas_v2.h>
#include <cuda.h>

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

template <class Status>
void check(Status status) {
  if (status != Status{})
    throw std::runtime_error("a baseline's CUDA call returned " + std::to_string(status));
}

class Baseline {
 public:
  Baseline();

  CUstream stream() const { return stream_; }
  void synchronize() const { check(cuStreamSynchronize(stream_)); }

  CUfunction compile(const char* code, const char* name) const;
  cublasHandle_t make_cublas() const;

  static CUdeviceptr upload(std::span<const float> values);
  static std::vector<float> download(CUdeviceptr from, std::size_t count);

 private:
  CUdevice device_ = 0;
  CUstream stream_ = nullptr;
};

}  // namespace bench
