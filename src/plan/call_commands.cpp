#include "plan/call_commands.hpp"

#include <outlive/blaslt.hpp>
#include <outlive/dnn.hpp>

#include "command/memory.hpp"
#include "core/format.hpp"

namespace outlive::detail::codegen {
namespace {

std::optional<View> if_present(std::span<const View> views, std::size_t which) {
  return which < views.size() && views[which].valid() ? std::optional(views[which]) : std::nullopt;
}

struct CommandWriter {
  Job& job;
  std::span<const View> in;
  std::span<const View> out;

  void operator()(const calls::CheckIndices& call) const {
    const std::string pattern = text("{}: the index {{status}} is outside an axis of {} elements",
                                     call.operation, call.extent);
    job.add(Check{in[0], Diagnosis{ErrorKind::invalid_data, pattern}.finding()});
  }

  void operator()(const calls::Matmul& call) const {
    using blaslt::Activation;
    job.add(blaslt::Matmul{.a = in[0],
                           .b = in[1],
                           .d = out[0],
                           .bias = if_present(in, 2),
                           .activation = call.gelu ? Activation::gelu_tanh : Activation::identity,
                           .aux = if_present(out, 1),
                           .allow_tf32 = call.allow_tf32});
  }

  void operator()(const calls::Convolution& call) const {
    const auto add = [&](auto command) {
      command.padding = call.padding;
      command.stride = call.stride;
      command.dilation = call.dilation;
      command.groups = call.groups;
      command.allow_tf32 = call.allow_tf32;
      job.add(command);
    };
    using Computed = calls::Convolution::Computed;
    switch (call.computed) {
      case Computed::image: return add(dnn::ConvolutionInputGradient{in[0], in[1], out[0]});
      case Computed::weight: return add(dnn::ConvolutionWeightGradient{in[0], in[1], out[0]});
      case Computed::result: return add(dnn::Convolution{in[0], in[1], out[0]});
    }
  }

  void operator()(const calls::Attention& call) const {
    job.add(dnn::Attention{.q = in[0],
                           .k = in[1],
                           .v = in[2],
                           .y = out[0].permute(calls::swap_heads()),
                           .logsumexp = if_present(out, 1),
                           .scale = call.scale,
                           .causal = call.causal});
  }

  void operator()(const calls::AttentionBackward& call) const {
    job.add(dnn::AttentionBackward{.q = in[0],
                                   .k = in[1],
                                   .v = in[2],
                                   .y = in[3],
                                   .logsumexp = in[4],
                                   .dy = in[5],
                                   .dq = out[0].permute(calls::swap_heads()),
                                   .dk = out[1].permute(calls::swap_heads()),
                                   .dv = out[2].permute(calls::swap_heads()),
                                   .scale = call.forward.scale,
                                   .causal = call.forward.causal,
                                   .allow_atomics = call.allow_atomics});
  }
};

}  // namespace

void add_command(Job& job, const calls::Command& command, std::span<const View> operands,
                 std::span<const View> results) {
  std::visit(CommandWriter{job, operands, results}, command);
}

}  // namespace outlive::detail::codegen
