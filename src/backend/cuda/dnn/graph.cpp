#include "backend/cuda/dnn/graph.hpp"

#include <cuda.h>
#include <cudnn.h>
#include <dlfcn.h>

#include <string_view>

namespace {

// cudnn-frontend gives up on a machine that has the runtimes of two CUDA versions. So it is shown
// only ours, and only libraries that `load_cudnn` has found.
void* open_if_ours(const char* name) {
  const bool other_runtime = std::string_view(name).starts_with("libcudart") &&
                             !std::string_view(name).ends_with(std::to_string(CUDA_VERSION / 1000));
  return other_runtime ? nullptr : ::dlopen(name, RTLD_NOW | RTLD_NOLOAD);
}

thread_local bool planning_f64 = false;
decltype(&cudnnBackendSetAttribute) set_attribute = nullptr;

// cudnn-frontend gives each convolution an alpha and a beta of type float, and for f64 data cuDNN
// reads their bytes as doubles. They are a convolution's only floats.
cudnnStatus_t set_widened(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
                          cudnnBackendAttributeType_t type, std::int64_t count,
                          const void* values) {
  if (!planning_f64 || type != CUDNN_TYPE_FLOAT || count != 1) {
    return set_attribute(descriptor, name, type, count, values);
  }
  const double wide = *static_cast<const float*>(values);
  return set_attribute(descriptor, name, CUDNN_TYPE_DOUBLE, count, &wide);
}

void* find_symbol(void* library, const char* name) {
  void* const found = ::dlsym(library, name);
  if (found == nullptr || std::string_view(name) != "cudnnBackendSetAttribute") return found;
  set_attribute = reinterpret_cast<decltype(set_attribute)>(found);
  return reinterpret_cast<void*>(&set_widened);
}

}  // namespace

#define dlopen(name, flags) open_if_ours(name)
#define dlsym(library, name) find_symbol(library, name)
#include <cudnn_frontend.h>
#undef dlopen
#undef dlsym

void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace outlive::detail::cuda {
namespace {

namespace frontend = cudnn_frontend;
using Tensor = std::shared_ptr<frontend::graph::Tensor_attributes>;
using Kind = CudnnKey::Kind;
using Note = frontend::NumericalNote_t;
using enum CudnnKey::Port;

frontend::DataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::f64: return frontend::DataType_t::DOUBLE;
    case DType::f16: return frontend::DataType_t::HALF;
    case DType::bf16: return frontend::DataType_t::BFLOAT16;
    case DType::i32: return frontend::DataType_t::INT32;
    default: return frontend::DataType_t::FLOAT;
  }
}

std::vector<std::int64_t> list(const Shape& shape) { return {shape.begin(), shape.end()}; }

std::int64_t uid(std::size_t port) { return static_cast<std::int64_t>(port) + 1; }

class Builder {
 public:
  Builder(frontend::graph::Graph& graph, const CudnnKey& key) : graph_(graph), key_(key) {}

  void build() {
    const DType dtype = key_.tensors[y]->dtype;
    const auto accumulator = data_type(dtype == DType::f64 ? dtype : DType::f32);
    graph_.set_io_data_type(data_type(dtype))
        .set_intermediate_data_type(accumulator)
        .set_compute_data_type(accumulator);
    switch (key_.kind) {
      case Kind::convolution: return convolution();
      case Kind::input_gradient:
        return output(x, graph_.conv_dgrad(input(y), input(weight),
                                           sliding<frontend::graph::Conv_dgrad_attributes>()));
      case Kind::weight_gradient:
        return output(weight, graph_.conv_wgrad(input(y), input(x),
                                                sliding<frontend::graph::Conv_wgrad_attributes>()));
      case Kind::attention: return attention();
      case Kind::attention_backward: return attention_backward();
    }
  }

 private:
  bool has(CudnnKey::Port port) const { return key_.tensors[port].has_value(); }

  void describe(CudnnKey::Port port, frontend::graph::Tensor_attributes& tensor) const {
    const auto& [dtype, shape, strides] = *key_.tensors[port];
    tensor.set_uid(uid(port))
        .set_data_type(data_type(dtype))
        .set_dim(list(shape))
        .set_stride(list(strides));
  }

  Tensor input(CudnnKey::Port port) {
    frontend::graph::Tensor_attributes tensor;
    describe(port, tensor);
    return graph_.tensor(tensor);
  }

  void output(CudnnKey::Port port, const Tensor& tensor) const {
    describe(port, tensor->set_output(true));
  }

  template <class Attributes>
  Attributes sliding() const {
    return Attributes()
        .set_padding(list(key_.padding))
        .set_stride(list(key_.stride))
        .set_dilation(list(key_.dilation));
  }

  void convolution() {
    const auto as = [](frontend::PointwiseMode_t mode) {
      return frontend::graph::Pointwise_attributes().set_mode(mode);
    };
    Tensor result = graph_.conv_fprop(input(x), input(weight),
                                      sliding<frontend::graph::Conv_fprop_attributes>());
    if (has(bias))
      result = graph_.pointwise(result, input(bias), as(frontend::PointwiseMode_t::ADD));
    if (key_.relu) result = graph_.pointwise(result, as(frontend::PointwiseMode_t::RELU_FWD));
    output(y, result);
  }

  template <class Attributes>
  Attributes scoring() {
    Attributes attributes;
    attributes.set_attn_scale(key_.scale);
    if (has(bias)) attributes.set_bias(input(bias));
    if (key_.left_bound) attributes.set_diagonal_band_left_bound(*key_.left_bound);
    if (key_.right_bound) attributes.set_diagonal_band_right_bound(*key_.right_bound);
    if (has(key_counts)) {
      attributes.set_padding_mask(true)
          .set_seq_len_q(input(query_counts))
          .set_seq_len_kv(input(key_counts));
    }
    return attributes;
  }

  void attention() {
    const auto [result, statistics] =
        graph_.sdpa(input(q), input(k), input(v),
                    scoring<frontend::graph::SDPA_attributes>().set_generate_stats(has(logsumexp)));
    output(y, result);
    if (has(logsumexp)) output(logsumexp, statistics);
  }

  void attention_backward() {
    const auto [of_q, of_k, of_v] = graph_.sdpa_backward(
        input(q), input(k), input(v), input(y), input(dy), input(logsumexp),
        scoring<frontend::graph::SDPA_backward_attributes>().set_deterministic_algorithm(
            key_.repeatable));
    output(dq, of_q);
    output(dk, of_k);
    output(dv, of_v);
  }

  frontend::graph::Graph& graph_;
  const CudnnKey& key_;
};

std::vector<Note> barred_notes(const CudnnKey& key) {
  // Transforms err in proportion to the largest element near by, not to the terms of a sum.
  std::vector<Note> notes{Note::DOWN_CONVERT_INPUTS, Note::REDUCED_PRECISION_REDUCTION, Note::FFT,
                          Note::WINOGRAD};
  if (key.repeatable) notes.push_back(Note::NONDETERMINISTIC);
  if (key.tensors[y]->dtype == DType::f32 && !key.allow_tf32) notes.push_back(Note::TENSOR_CORE);
  return notes;
}

frontend::error_t plan(frontend::graph::Graph& graph, cudnnHandle_t handle, const CudnnKey& key) {
  planning_f64 = key.tensors[y]->dtype == DType::f64;
  Builder(graph, key).build();
  frontend::error_t status = graph.validate();
  if (status.is_good()) status = graph.build_operation_graph(handle);
  if (status.is_good()) {
    status =
        graph.create_execution_plans({frontend::HeurMode_t::A, frontend::HeurMode_t::FALLBACK});
  }
  return status.is_good() ? graph.deselect_numeric_notes(barred_notes(key)).build_plans() : status;
}

}  // namespace

struct CudnnGraph::Built {
  frontend::graph::Graph graph;
};

CudnnGraph::CudnnGraph(cudnnHandle_t handle, const CudnnKey& key)
    : built_(std::make_unique<Built>()) {
  [[maybe_unused]] static const void* const library = frontend::cudnn_dlhandle =
      open_if_ours(("libcudnn.so." + std::to_string(CUDNN_MAJOR)).c_str());
  if (frontend::error_t status = plan(built_->graph, handle, key); status.is_bad()) {
    refusal_ = status.get_message();
    built_.reset();
    return;
  }
  workspace_size_ = static_cast<std::size_t>(built_->graph.get_workspace_size());
}

CudnnGraph::~CudnnGraph() = default;

std::optional<std::string> CudnnGraph::run(cudnnHandle_t handle, const CudnnAddresses& addresses,
                                           void* workspace) const {
  std::unordered_map<std::int64_t, void*> by_uid;
  for (std::size_t port = 0; port < addresses.size(); ++port) {
    if (addresses[port] != nullptr) by_uid.emplace(uid(port), addresses[port]);
  }
  frontend::error_t status = built_->graph.execute(handle, by_uid, workspace);
  return status.is_good() ? std::nullopt : std::optional(status.get_message());
}

}  // namespace outlive::detail::cuda
