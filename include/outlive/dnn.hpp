#pragma once

/// \file
/// These commands are the layers of neural networks and their backward passes, as PyTorch defines
/// them.
///
/// Operands share a dtype, which is f64, f32, f16 or bf16. Sums are kept in f32 or wider. An image
/// is [batch, channels, spatial axes...], and channels-last data is a choice of strides. `dx` is
/// the gradient of a loss with respect to `x`, and so on. Gradients are written and not added to,
/// and no output may overlap an input. One device gives the same bits from run to run, unless
/// `allow_atomics` is set.
///
/// **Generated kernels.** All but convolution and attention is written as maps and reductions in
/// the tape's operations, and compiled by the worker. So an activation and its slope are those of
/// the tape, with the functions of `repeatable`. One kernel serves all sizes and strides of a
/// command in one dtype, except that each pooling window of up to 32 elements has its own. On a
/// GPU, a loop of 2^20 elements or more whose arrays lie in aligned vectors gets a faster kernel
/// with the same results. That one is compiled for which strides are 0 or 1, and for the length of
/// a row to within a factor of two. Kernels are kept in the disk cache.
///
/// A GPU compiles a kernel when a command first needs it, and only the jobs on that stream wait.
/// The CPU compiles when a loop has over 65,536 elements, or has been interpreted for half a second
/// in all. Until then the interpreter serves, with the same bits but far more slowly, and it serves
/// for good if there is no C++ compiler. A compile counts against the `run_limit` of the job that
/// waits for it. So on the CPU a job with a limit waits only for a loop of over 2^22 elements.
///
/// **Extra passes.** These operands are copied unless they are dense and aligned to 16 bytes, in
/// the order that their command works in:
///
/// - A convolution is channels-last if x or y is, and then its weight is too. Otherwise, and always
///   on the CPU, it is row-major.
/// - The inputs of pooling are channels-last or row-major, whichever x is.
/// - Attention is row-major. cuDNN's also takes other orders, and gaps before the last axis.
/// - A batch, instance or group norm with 8 axes is row-major.
///
/// All others are used where they lie, except that a GPU first transposes an input whose innermost
/// axis is not that of the output.
///
/// **Limits.** Each operand of a convolution or of attention has under 2^31 elements, as has each
/// channel of a pooled image. A padded axis, a window and a stride are at most 2^30. The other
/// commands take any size, also an empty one. Of a convolution or pooling only the batch may be
/// empty, and of attention also the queries.
///
/// **Envelope.** The tests hold each result to the following error, plus one rounding to its dtype.
/// u is the unit roundoff of the accumulator, u' is that of the dtype, and s(n) = 8 (4 + sqrt n) u.
///
/// - A convolution or an average of k terms is within 2 (k + 4) u (sum of |term|), or 2^-9 of that
///   sum more with TF32. A bias or an activation may see the sum rounded to the dtype.
/// - An activation is within 32 u (1 + |x|), times |dy| for the gradient.
/// - A softmax of n elements within 8 of each other is within s(n) |y|, or s(n) (1 + |y|) for the
///   logarithm.
/// - A norm of n elements, with the normalized value z, is within (s(n) + 4 u |mean| / deviation)
///   ((1 + |z|) |weight| + |bias|).
/// - Attention over n keys, with d features of q and v together and inputs of size 1, is within
///   (s(n) + 4 d u + 4 u') (sum of |weight v|).
///
/// The gradients of the last three are held to the same factors, times the sizes of their terms.

#include <cstdint>
#include <optional>

#include <outlive/random_key.hpp>
#include <outlive/view.hpp>

namespace outlive {
namespace dnn {

/// Names an activation. `softplus` and `elu` have PyTorch's default coefficients.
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

/// Computes `y = activation(x * weight + bias)`, a cross-correlation over 1 to 3 spatial axes. The
/// weight is [output channels, input channels / groups, window...]. `padding`, `stride` and
/// `dilation` hold a number for each spatial axis, one for all, or none for the default.
///
/// A GPU uses the first repeatable engine of cuDNN's heuristics that is neither FFT nor Winograd,
/// and keeps the 256 latest plans. cuDNN fuses a bias and `relu` into a 16-bit, channels-last
/// convolution with one group and channels in multiples of 8. Otherwise they are one more pass over
/// y. Where cuDNN has no engine, the operands are copied to the other order, or failing that to
/// f32. The CPU unfolds the image for OpenBLAS, widens 16-bit operands to f32 first, and ignores
/// `allow_tf32`.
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

/// Computes the gradient by x of a `Convolution` with no activation. It is also a transposed
/// convolution.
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

/// Computes the gradients by the weight and the bias of a `Convolution` with no activation.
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

/// Says what pooling makes of a window. A maximum is NaN if its window holds one.
enum class Pool : std::uint8_t {
  max,
  average,           ///< Padding counts as zeros.
  average_unpadded,  ///< Padding does not count.
};

/// Pools over 1 to 3 spatial axes. The shapes are given as for `Convolution`.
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

/// Computes the gradient of `Pooling`. That of a maximum goes to the last NaN, or else to the first
/// of equal elements.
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

/// Applies an activation to each element.
struct Activation {
  View x{};
  View y{};
  Function function = Function::relu;
};

/// Computes the gradient of `Activation`, from its input.
struct ActivationBackward {
  View x{};
  View dy{};
  View dx{};
  Function function = Function::relu;
};

/// Computes a softmax along one axis. That of nothing but -inf is NaN.
struct Softmax {
  View x{};
  View y{};
  int axis = -1;     ///< A negative one counts from the end.
  bool log = false;  ///< Gives the logarithm.
};

/// Computes the gradient of `Softmax`, from its output.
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

/// Computes the gradients of `BatchNorm`. Like every norm's backward pass, it finds the statistics
/// of x again in a pass that it makes anyway, so none are saved for it.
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

/// Normalizes over the `last_axes`, whose shape the parameters have.
struct LayerNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

/// Computes the gradients of `LayerNorm`.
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

/// Normalizes each channel of each image. The parameters are [channels].
struct InstanceNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  double epsilon = 1e-5;
};

/// Computes the gradients of `InstanceNorm`.
struct InstanceNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  std::optional<View> dbias{};
  double epsilon = 1e-5;
};

/// Normalizes each of `groups` runs of channels of each image. The parameters are [channels].
struct GroupNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  std::optional<View> bias{};
  std::int64_t groups = 1;
  double epsilon = 1e-5;
};

/// Computes the gradients of `GroupNorm`.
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

/// Computes y = x / sqrt(mean of x^2 + epsilon) weight, over the `last_axes`.
struct RmsNorm {
  View x{};
  View y{};
  std::optional<View> weight{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

/// Computes the gradients of `RmsNorm`.
struct RmsNormBackward {
  View x{};
  View dy{};
  View dx{};
  std::optional<View> weight{};
  std::optional<View> dweight{};
  int last_axes = 1;
  double epsilon = 1e-5;
};

/// Computes y = softmax(scale q k^T + bias) v, where each operand is [batch, heads, positions,
/// features]. If k and v have fewer heads, each serves a run of those of q. A query that sees no
/// key gives 0. `causal` and `window` line up the first query with the first key, as PyTorch's
/// `is_causal` does. A bias of -inf hides a key too, and a bias of integers is refused. A hidden
/// key or value has no effect, forward or backward, even if it is NaN.
///
/// cuDNN's fused kernels serve if all of these hold:
///
/// - The dtype is f16 or bf16, and the features of q and of v are multiples of 8, up to 128.
/// - The compute capability is at least 8.0. The backward pass has no `dbias`, and needs
///   `allow_atomics` except on 9.x.
/// - A bias has all queries and all keys, and the keys are a multiple of 8.
/// - The scale is positive, there are at least 2 keys, and there are at most 65535 heads and 65535
///   in the batch.
/// - Under a `window` that hides earlier keys, there are no more queries than keys.
///
/// If cuDNN then has no engine, the job fails as `unsupported`. Otherwise cuBLAS or OpenBLAS and a
/// softmax serve, in f32 or f64, which is several times slower. That holds 2^24 scores at a time,
/// or all of them for a `dbias`.
///
/// Both ways multiply a hidden key by 0, which gives NaN if the key is not finite. So where keys
/// are hidden, one more kernel looks for NaNs in the results, and computes them again from only the
/// keys that each query sees. For plain causal attention it reads one or two rows of each head, and
/// otherwise all rows. Computing again is far slower, so clear a cache that has overflowed if you
/// go on using it.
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

/// Computes the gradients of `Attention`. `y` and `logsumexp` are what that wrote.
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
/// row-major order, is kept if word `key.offset + i` of the Philox stream of `key.seed` is at least
/// `probability` times 2^32. So the mask is the same on every backend and for all strides. Add the
/// number of elements to the offset for a fresh one.
///
/// The mask takes a pass of its own and a byte for each element, except for large, aligned,
/// row-major arrays of up to 32 bits on a GPU.
struct Dropout {
  View x{};
  View y{};
  double probability = 0.5;
  random::Key key{};
};

/// Computes the gradient of `Dropout`. The same key gives the same mask, so none is stored.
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
