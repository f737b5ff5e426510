#pragma once

// The layers of neural networks and their backward passes, as PyTorch defines them.
//
// Operands share a dtype: f64, f32, f16 or bf16. An image is [batch, channels, spatial axes...],
// and channels-last data is a choice of strides. `dx` is the gradient of a loss with respect to
// `x`, and so on; gradients are written, not added to.

#include <cstdint>
#include <optional>

#include <outlive/random_key.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace dnn {

enum class Function : std::uint8_t {
  identity,
  relu,
  gelu,
  gelu_tanh,  ///< The approximation of gelu by tanh.
  sigmoid,
  tanh,
  silu,
  softplus,
  elu,
};

/// y = activation(x * weight + bias), a cross-correlation over 1 to 3 spatial axes. The weight is
/// [output channels, input channels / groups, window...].
///
/// `padding`, `stride` and `dilation` hold a number for each spatial axis, one for all, or none for
/// the default.
struct Convolution {
  View x{};
  View weight{};
  View y{};
  std::optional<View> bias{};  ///< [output channels].
  Shape padding{};             ///< Zeros on each side.
  Shape stride{};
  Shape dilation{};
  std::int64_t groups = 1;
  Function activation = Function::identity;
  bool allow_tf32 = false;  ///< Lets a GPU round f32 inputs to 11 significant bits.
};

/// The gradients of a `Convolution` with no activation. This one is also a transposed convolution.
struct ConvolutionInputGradient {
  View weight{};
  View dy{};
  View dx{};
  Shape padding{};
  Shape stride{};
  Shape dilation{};
  std::int64_t groups = 1;
  bool allow_tf32 = false;
};

struct ConvolutionWeightGradient {
  View x{};
  View dy{};
  View dweight{};
  std::optional<View> dbias{};
  Shape padding{};
  Shape stride{};
  Shape dilation{};
  std::int64_t groups = 1;
  bool allow_tf32 = false;
};

enum class Pool : std::uint8_t {
  max,
  average,           ///< Padding counts as zeros.
  average_unpadded,  ///< Padding does not count.
};

/// Over 1 to 3 spatial axes. The shapes are given as for `Convolution`.
struct Pooling {
  View x{};
  View y{};
  Pool pool = Pool::max;
  Shape window{};
  Shape padding{};  ///< At most half the window.
  Shape stride{};   ///< By default, the window.
  Shape dilation{};
  bool ceil_mode = false;  ///< Keeps a last window that starts in x but runs past the padding.
};

/// The gradient of a maximum goes to the first of equal elements, or to the last NaN.
struct PoolingBackward {
  std::optional<View> x{};  ///< Only `Pool::max` needs it.
  View dy{};
  View dx{};
  Pool pool = Pool::max;
  Shape window{};
  Shape padding{};
  Shape stride{};
  Shape dilation{};
  bool ceil_mode = false;
};

struct Activation {
  View x{};
  View y{};
  Function function = Function::relu;
};

struct ActivationBackward {
  View x{};
  View dy{};
  View dx{};
  Function function = Function::relu;
};

struct Softmax {
  View x{};
  View y{};
  int axis = -1;     ///< A negative one counts from the end.
  bool log = false;  ///< Gives the logarithm.
};

struct SoftmaxBackward {
  View y{};
  View dy{};
  View dx{};
  int axis = -1;
  bool log = false;
};

/// Like every norm, y = (x - mean) / sqrt(variance + epsilon) weight + bias. Here the statistics
/// are those of a channel, and the parameters are [channels]. Beside an f16 or bf16 x, a norm's
/// parameters, their gradients and the running statistics may each be f32.
///
/// Training moves the running statistics, if given, by `momentum` towards the batch's mean and
/// unbiased variance. Otherwise they take the place of the batch's, and are only read.
struct BatchNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  std::optional<View> running_mean{};
  std::optional<View> running_variance{};
  bool training = true;
  double momentum = 0.1;
  double epsilon = 1e-5;
};

/// Like every norm's backward pass, it finds the statistics of x again, so none are saved for it.
struct BatchNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  std::optional<View> dbias{};
  std::optional<View> running_mean{};  ///< Needed unless `training`.
  std::optional<View> running_variance{};
  bool training = true;
  double epsilon = 1e-5;
};

/// Over the `last_axes`, whose shape the parameters have.
struct LayerNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

struct LayerNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  std::optional<View> dbias{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

/// Over each channel of each image. The parameters are [channels].
struct InstanceNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  double epsilon = 1e-5;
};

struct InstanceNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  std::optional<View> dbias{};
  double epsilon = 1e-5;
};

/// Over each of `groups` runs of channels of each image. The parameters are [channels].
struct GroupNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  std::int64_t groups = 1;
  double epsilon = 1e-5;
};

struct GroupNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  std::optional<View> dbias{};
  std::int64_t groups = 1;
  double epsilon = 1e-5;
};

/// y = x / sqrt(mean of x^2 + epsilon) weight, over the `last_axes`.
struct RmsNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

struct RmsNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

/// y = softmax(scale q k^T + bias) v, where each operand is [batch, heads, positions, features].
/// If k and v have fewer heads, each serves a run of those of q. A query that sees no key gives 0.
/// A bias of -inf hides a key, and a hidden key or value has no effect, even if it is NaN.
struct Attention {
  View q{};
  View k{};
  View v{};
  View y{};
  std::optional<View> logsumexp{};  ///< Written: [batch, heads, queries] of f32, or f64 beside f64.
  std::optional<View> bias{};       ///< [batch, heads, queries, keys], where any extent may be 1.
  std::optional<double> scale{};    ///< By default 1 / sqrt(features of q).
  bool causal = false;              ///< Query i sees no key past i.
  std::int64_t window = 0;          ///< Unless 0, query i sees only keys j with |i - j| < window.
};

/// `y` and `logsumexp` are what `Attention` wrote.
struct AttentionBackward {
  View q{};
  View k{};
  View v{};
  View y{};
  View logsumexp{};
  View dy{};
  View dq{};
  View dk{};
  View dv{};
  std::optional<View> bias{};
  std::optional<View> dbias{};
  std::optional<double> scale{};
  bool causal = false;
  std::int64_t window = 0;
  bool allow_atomics = false;  ///< Lets a GPU add up faster, in an order that changes the bits.
};

/// Zeroes each element with `probability`, and divides the others by 1 - probability. Element i, in
/// row-major order, is decided by word `key.offset + i` of the Philox stream of `key.seed`.
struct Dropout {
  View x{};
  View y{};
  double probability = 0.5;
  random::Key key{};
};

/// The same key gives the same mask, so none is stored.
struct DropoutBackward {
  View dy{};
  View dx{};
  double probability = 0.5;
  random::Key key{};
};

}  // namespace dnn

namespace detail {
class Program;
OUTLIVE_API void record(Program& program, const dnn::Convolution& command);
OUTLIVE_API void record(Program& program, const dnn::ConvolutionInputGradient& command);
OUTLIVE_API void record(Program& program, const dnn::ConvolutionWeightGradient& command);
OUTLIVE_API void record(Program& program, const dnn::Pooling& command);
OUTLIVE_API void record(Program& program, const dnn::PoolingBackward& command);
OUTLIVE_API void record(Program& program, const dnn::Activation& command);
OUTLIVE_API void record(Program& program, const dnn::ActivationBackward& command);
OUTLIVE_API void record(Program& program, const dnn::Softmax& command);
OUTLIVE_API void record(Program& program, const dnn::SoftmaxBackward& command);
OUTLIVE_API void record(Program& program, const dnn::BatchNorm& command);
OUTLIVE_API void record(Program& program, const dnn::BatchNormBackward& command);
OUTLIVE_API void record(Program& program, const dnn::LayerNorm& command);
OUTLIVE_API void record(Program& program, const dnn::LayerNormBackward& command);
OUTLIVE_API void record(Program& program, const dnn::InstanceNorm& command);
OUTLIVE_API void record(Program& program, const dnn::InstanceNormBackward& command);
OUTLIVE_API void record(Program& program, const dnn::GroupNorm& command);
OUTLIVE_API void record(Program& program, const dnn::GroupNormBackward& command);
OUTLIVE_API void record(Program& program, const dnn::RmsNorm& command);
OUTLIVE_API void record(Program& program, const dnn::RmsNormBackward& command);
OUTLIVE_API void record(Program& program, const dnn::Attention& command);
OUTLIVE_API void record(Program& program, const dnn::AttentionBackward& command);
OUTLIVE_API void record(Program& program, const dnn::Dropout& command);
OUTLIVE_API void record(Program& program, const dnn::DropoutBackward& command);
}  // namespace detail

}  // namespace outlive
