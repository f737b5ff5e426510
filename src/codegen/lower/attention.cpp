// Who serves attention: a fused kernel of ours, a library, or its decomposition. A gradient asks
// for the forward pass again, and gets the same node.

#include "codegen/lower/fused_attention.hpp"

namespace outlive::detail::codegen {
namespace {

// Without tensor cores, the decomposition's products are the faster while its scores are few.
std::optional<AttentionLaunch::Kernel> by_multiply_adds(const Target& target,
                                                        const AttentionLaunch& launch) {
  const double scores =
      static_cast<double>((launch.sequences * launch.query_tokens).most() * launch.heads) *
      static_cast<double>(launch.key_tokens.most());
  if ((launch.how.is_dense() && scores <= (target.options.allow_tf32 ? 0x1p28 : 0x1p24)) ||
      std::max(launch.features, launch.value_features) > 256) {
    return std::nullopt;
  }
  const bool few =
      launch.query_tokens.most() <= 4 * (launch.packed() ? launch.sequences.most() : 1);
  return few && launch.pass == AttentionLaunch::Pass::forward
             ? AttentionLaunch::Kernel::single_query
             : AttentionLaunch::Kernel::tiled;
}

bool suits_tensor_cores(const Target& target, const AttentionLaunch& launch) {
  return launch.aligned && std::max(launch.features, launch.value_features) <= 256 &&
         target.has_tensor_cores(launch.dtype);
}

// The copy engine needs the arrays' shapes on the host, and its swizzle repeats every 8 tokens.
bool suits_wgmma(const Target& target, const AttentionLaunch& launch) {
  const auto is_known = [&](AttentionArray array) {
    return std::ranges::all_of(launch.inputs.at(array).window.shape, [](const Extent& extent) {
      return known_to_host(extent) && extent.least() > 0;
    });
  };
  return suits_tensor_cores(target, launch) && target.has_wgmma(launch.dtype) &&
         launch.page_size % 8 == 0 && is_known(AttentionArray::q) && is_known(AttentionArray::k);
}

// A short chunk of a long context counts too, since unsplit it would leave most of the card idle.
bool is_decoding(const Target& target, const AttentionLaunch& launch) {
  const std::int64_t tiles = launch.query_tiles(128).most() * launch.heads;
  return launch.usual_queries() <= AttentionLaunch::few_queries ||
         (3 * tiles <= target.device.multiprocessors && launch.key_tokens.most() > 4096);
}

// The kernel for the launch's pass, or nothing if we have none that beats the decomposition.
std::optional<AttentionLaunch::Kernel> kernel_for(const Target& target,
                                                  const AttentionLaunch& launch) {
  using Kernel = AttentionLaunch::Kernel;
  using Pass = AttentionLaunch::Pass;
  if (!target.on_gpu()) return Kernel::cpu;
  const bool is_forward = launch.pass == Pass::forward || launch.pass == Pass::merge_spans;
  if (is_forward && suits_tensor_cores(target, launch))
    return suits_wgmma(target, launch) && !is_decoding(target, launch) ? Kernel::wgmma
                                                                       : Kernel::mma;
  if (suits_wgmma(target, launch)) return Kernel::wgmma;
  if (target.sums_as_tensor_cores(launch.dtype)) return Kernel::plain;
  return by_multiply_adds(target, launch);
}

std::optional<Id> by_library(Lowering& lowering, const ops::Composite& op, const Site& site) {
  // On Hopper our forward pass is as fast as cuDNN's, and our backward pass is faster.
  if (lowering.target.has_wgmma(site.dtype())) return std::nullopt;
  const Attending attending{op.attention,
                            {site.in(1), site.in(2), site.in(3)},
                            {site.shape(1), site.shape(2), site.shape(3)}};
  const std::vector<Id> forward = library_attention(lowering, attending);
  if (forward.empty()) return std::nullopt;
  if (!op.gradient_for) return forward[0];
  return library_attention_backward(lowering, attending, forward, site.in(4))[*op.gradient_for];
}

// A kernel with the decomposition's bits. It is for attending to a cache, since a gradient would
// compute the decomposition as well.
std::optional<Id> as_its_decomposition(Lowering& lowering, const ops::Composite& op,
                                       const Site& site) {
  const ops::Attention& how = op.attention;
  if (lowering.target.on_gpu() || op.gradient_for || how.has(ops::AttentionOperand::mask) ||
      !(how.from_end || how.has(ops::AttentionOperand::pages)))
    return std::nullopt;
  const auto choose = [](const AttentionLaunch& launch) {
    return launch.features <= chain_length ? std::optional(AttentionLaunch::Kernel::cpu_exact)
                                           : std::nullopt;
  };
  return FusedAttention(lowering, how, site, choose).result();
}

}  // namespace

Id attend(Lowering& lowering, const ops::Composite& op, const Site& site) {
  const Target& target = lowering.target;
  // The gradients of a bias and of pages are those of the decomposition.
  if (op.gradient_for > 2 || (op.gradient_for && op.attention.has(ops::AttentionOperand::pages)))
    return site.in(0);
  if (target.exact() && !target.sums_as_tensor_cores(site.dtype()))
    return as_its_decomposition(lowering, op, site).value_or(site.in(0));
  if (const auto served = by_library(lowering, op, site)) return *served;
  const FusedAttention fused(lowering, op.attention, site, [&](const AttentionLaunch& launch) {
    return kernel_for(target, launch);
  });
  return (op.gradient_for ? fused.gradient(*op.gradient_for) : fused.result()).value_or(site.in(0));
}

}  // namespace outlive::detail::codegen
