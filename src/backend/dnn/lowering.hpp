#pragma once

// The dnn commands, decomposed for either backend's Runner.

#include "backend/kernels/attention_repair.hpp"
#include "backend/runner.hpp"
#include "command/dnn/commands.hpp"

namespace outlive::detail::neural {

void lower(Runner& runner, const dnn::Activation& command);
void lower(Runner& runner, const dnn::ActivationBackward& command);
void lower(Runner& runner, const dnn::Softmax& command);
void lower(Runner& runner, const dnn::SoftmaxBackward& command);
void lower(Runner& runner, const dnn::Dropout& command);
void lower(Runner& runner, const dnn::DropoutBackward& command);
void lower(Runner& runner, const dnn::Pooling& command);
void lower(Runner& runner, const dnn::PoolingBackward& command);
void lower(Runner& runner, const Norming& norm);

// Writes the function of x plus `bias`, which broadcasts to x. y may be x.
void activate(Runner& runner, dnn::Function function, const View& x,
              const std::optional<View>& bias, const View& y);

// Images.

// The axes of a dense image, from the outermost to the innermost.
Shape image_order(std::size_t rank, bool channels_last);

// Whether an image's channels lie closer together than its pixels.
bool has_channels_last(const View& image);

// Each backend has its own products for a convolution. These three are what they share.

// Serves an empty batch, and says whether it was one.
bool serve_if_empty(Runner& runner, const Convolving& command);

// The same command, with x, weight and y dense and of `dtype`.
Convolving staged(Runner& runner, Convolving command, bool channels_last, DType dtype);

// What is left after the products: the bias and the activation, or the bias's gradient.
void complete(Runner& runner, const Convolving& command);

// Attention.

// Runs the tasks of a Repair whose arrays hold `dtype`.
using RepairKernel = std::function<void(const Repair& repair, DType dtype)>;

// To products and a softmax, in f32 or f64.
void lower(Runner& runner, const Attending& attention, const RepairKernel& kernel);

// Takes out of the results whatever hidden keys have left there. It follows each engine's work, and
// takes its operands: of one dtype, with adjacent features, and with a dense bias and logsumexp.
void repair(const Attending& staged, const RepairKernel& kernel);

}  // namespace outlive::detail::neural
