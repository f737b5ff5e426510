#include "plan/call_commands.hpp"

#include <outlive/blaslt.hpp>
#include <outlive/dnn.hpp>

#include "autodiff/ops/indexing.hpp"
#include "codegen/strided/rows.hpp"
#include "command/memory.hpp"
#include "plan/job_launcher.hpp"

namespace outlive::detail {
namespace {

namespace calls = codegen::calls;

std::optional<View> if_present(std::span<const View> views, std::size_t which) {
  return which < views.size() && views[which].valid() ? std::optional(views[which]) : std::nullopt;
}

struct CommandWriter {
  Job& job;
  const CallSite& site;
  std::span<const View> in = site.operands;
  std::span<const View> out = site.results;

  void operator()(const calls::CheckIndices& call) const {
    const std::string pattern = ops::Indexing{0, 0, call.bounded}.complaint(
        call.operation, "{status}",
        known_to_host(call.extent) ? evaluate(call.extent, site.sizes) : call.extent);
    job.add(Check{in[0], Diagnosis{ErrorKind::invalid_data, pattern}.finding()});
  }

  void operator()(const calls::CheckLength& call) const {
    const std::string pattern = text("a length that was computed is not from 1 to {}", call.most);
    job.add(Check{in[0], Diagnosis{ErrorKind::invalid_data, pattern}.finding()});
  }

  void operator()(const calls::Sort& call) const {
    JobLauncher launcher(site.device, job);
    codegen::sort(launcher, call.descending, in[0], out[0], out[1]);
  }

  void operator()(const calls::Scan& call) const {
    using codegen::Combiner;
    JobLauncher launcher(site.device, job);
    codegen::scan(launcher, call.combine == Primitive::add ? Combiner::add : Combiner::multiply,
                  in[0], out[0]);
  }

  void operator()(const calls::If& /*call*/) const {
    job.add(If{in[0], site.bodies[0], site.bodies[1]});
  }

  void operator()(const calls::While& call) const {
    for (std::size_t i = 0; i < out.size(); ++i) job.add(Copy{in[i], out[i]});
    job.add(While{out[0], site.bodies[0], call.max_turns});
  }

  void operator()(const calls::UserKernel& own) const {
    const auto dimensions = [&](const Extents& extents) {
      Shape all = evaluate(extents, site.sizes);
      while (all.size() < 3) all.push_back(1);
      return jit::Dim3(all[0], all[1], all[2]);
    };
    jit::Launch launch{.kernel = *site.kernel,
                       .grid = dimensions(own.call->grid),
                       .block = dimensions(own.call->block),
                       .shared_bytes = own.call->shared_bytes,
                       .trusted = own.call->trusted};
    for (std::size_t input = 0, output = 0; const auto& argument : own.call->arguments) {
      if (std::holds_alternative<Value>(argument)) {
        launch.arguments.push_back(jit::in(in[input++]));
      } else if (const auto* extent = std::get_if<Extent>(&argument)) {
        launch.arguments.emplace_back(evaluate(*extent, site.sizes));
      } else if (const auto* number = std::get_if<Scalar>(&argument)) {
        launch.arguments.emplace_back(*number);
      } else {
        job.add(Fill{out[output], 0});
        launch.arguments.emplace_back(out[output++]);
      }
    }
    job.add(launch);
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
      case Computed::result:
        return add(dnn::Convolution{in[0], in[1],
                                    call.channels_last ? out[0].permute({0, 3, 1, 2}) : out[0]});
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

void add_command(Job& job, const calls::Command& command, const CallSite& site) {
  std::visit(CommandWriter{job, site}, command);
}

}  // namespace outlive::detail
