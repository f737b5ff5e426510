#pragma once

// All that Outlive asks of cuDNN. cudnn-frontend is slow to compile, so only graph.cpp includes it,
// and this header includes little.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <outlive/dtype.hpp>
#include <outlive/shape.hpp>

struct cudnnContext;

namespace outlive::detail::cuda {

// All that a plan depends on. Every tensor is aligned to 16 bytes.
struct CudnnKey {
  enum class Kind : std::uint8_t {
    convolution,
    input_gradient,
    weight_gradient,
    attention,
    attention_backward,
  };

  // A convolution's gradients take the places of x, weight and y.
  enum Port : std::uint8_t {
    x,
    weight,
    y,
    bias,
    q,
    k,
    v,
    logsumexp,
    dy,
    dq,
    dk,
    dv,
    query_counts,
    key_counts,
  };
  static constexpr std::size_t ports = key_counts + 1;

  struct Tensor {
    DType dtype;
    Shape shape;
    Shape strides;

    bool operator==(const Tensor&) const = default;
  };

  Kind kind{};
  std::array<std::optional<Tensor>, ports> tensors{};

  Shape padding{};
  Shape stride{};
  Shape dilation{};
  bool relu = false;
  bool allow_tf32 = false;
  bool repeatable = true;

  float scale = 1;
  std::optional<int> left_bound{};   // Query i sees the keys past i - left_bound,
  std::optional<int> right_bound{};  // up to i + right_bound.

  bool operator==(const CudnnKey&) const = default;
};

using CudnnAddresses = std::array<void*, CudnnKey::ports>;

// A plan by the first engine of cuDNN's heuristics that keeps the precision, and is repeatable.
class CudnnGraph {
 public:
  CudnnGraph(cudnnContext* handle, const CudnnKey& key);
  CudnnGraph(const CudnnGraph&) = delete;
  CudnnGraph& operator=(const CudnnGraph&) = delete;
  ~CudnnGraph();

  // Why there is no such engine, if so.
  const std::optional<std::string>& refusal() const { return refusal_; }

  std::size_t workspace_size() const { return workspace_size_; }

  // On the handle's stream. Returns what went wrong.
  std::optional<std::string> run(cudnnContext* handle, const CudnnAddresses& addresses,
                                 void* workspace) const;

 private:
  struct Built;

  std::unique_ptr<Built> built_;
  std::optional<std::string> refusal_;
  std::size_t workspace_size_ = 0;
};

}  // namespace outlive::detail::cuda
