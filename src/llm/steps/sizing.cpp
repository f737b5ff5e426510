#include "llm/steps/sizing.hpp"

#include "core/dtype.hpp"
#include "core/format.hpp"
#include "core/layout.hpp"
#include "core/numerics.hpp"
#include "plan/tensor_core_check.hpp"

namespace outlive::detail::llm {
namespace {

constexpr std::int64_t cpu_cache_bytes = 1 << 30;

// Stored scores grow with the context, so by default it is shorter then.
constexpr std::int64_t context_with_scores = 4096;

std::int64_t within(std::string_view name, std::int64_t value, std::int64_t least,
                    std::int64_t most) {
  if (value < least || value > most)
    refuse("{} is {}, but must be from {} to {}", name, value, least, most);
  return value;
}

DType dtype_for(const Model& model, std::optional<DType> wanted) {
  const auto is_served = [](DType dtype) {
    return dtype == DType::bf16 || dtype == DType::f16 || dtype == DType::f32;
  };
  if (wanted && !is_served(*wanted))
    refuse("a language model runs in bf16, f16 or f32, and not in {}", *wanted);
  const DType stored = model.weights.stored_dtype();
  return wanted.value_or(is_served(stored) ? stored : DType::f32);
}

Numerics default_numerics(const Device& device) {
  if (device.info().backend == Backend::cpu) return Numerics::exact;
  return tensor_cores_follow_the_rule(device) ? Numerics::exact_tensor_core : Numerics::repeatable;
}

std::int64_t tokens_that_fit(const Device& device, const ModelSizes& sizes,
                             const EngineInfo& info) {
  const Load load = device.load();
  const std::int64_t weights = info.parameters * element_size(info.dtype);
  const bool on_cpu = device.info().backend == Backend::cpu;
  std::int64_t room = load.memory.limit - load.memory.in_use;
  if (!on_cpu) room = std::min(room, load.free_memory + load.memory.reserved - load.memory.in_use);
  if (weights >= room) {
    raise(ErrorKind::out_of_memory, "the weights take {} in {}, and {} has {} free",
          byte_count(weights), info.dtype, device.info().name, byte_count(room));
  }
  const std::int64_t bytes = std::min((room - weights) / 2, on_cpu ? cpu_cache_bytes : room);
  const std::int64_t tokens =
      bytes / (2 * sizes.layers * element_size(info.dtype)) / sizes.key_heads / sizes.features;
  return std::clamp(tokens - tokens % page_size, page_size, most_cache_tokens(sizes));
}

}  // namespace

// The fused kernels of attention number the rows of all heads in 30 bits.
std::int64_t most_cache_tokens(const ModelSizes& sizes) {
  return std::min<std::int64_t>(1 << 20, (1 << 25) / sizes.key_heads) * page_size;
}

bool stores_scores(const Device& device, const EngineInfo& info) {
  return device.info().backend != Backend::cpu && is_exact(info.numerics) &&
         !sums_as_tensor_cores(info.numerics, info.dtype);
}

EngineInfo sized_for(const Device& device, const Model& model, const EngineOptions& options) {
  const ModelSizes& sizes = model.architecture->sizes;
  EngineInfo info{.architecture = model.type,
                  .parameters = model.weights.elements(),
                  .vocabulary = sizes.vocabulary,
                  .end_tokens = model.end_tokens,
                  .dtype = dtype_for(model, options.dtype),
                  .numerics = options.numerics ? *options.numerics : default_numerics(device),
                  .queue_limit = within("queue_limit", options.queue_limit, 0, 1 << 20)};
  const bool with_scores = stores_scores(device, info);
  const bool modest = with_scores || device.info().backend == Backend::cpu;
  info.batch = within("batch", options.batch.value_or(modest ? 16 : 64), 1, 1024);
  info.chunk = within("chunk", options.chunk.value_or(modest ? 256 : 2048), 1, 16384);

  info.context = options.context ? within("context", *options.context, 2,
                                          std::min(sizes.context, most_cache_tokens(sizes)))
                                 : std::min(sizes.context, with_scores ? context_with_scores
                                                                       : most_cache_tokens(sizes));
  const std::int64_t one_context = round_up(info.context, page_size);
  if (options.cache_tokens) {
    info.cache_tokens = round_up(within("cache_tokens", *options.cache_tokens,
                                        options.context.value_or(2), most_cache_tokens(sizes)),
                                 page_size);
  } else {
    info.cache_tokens = std::min(tokens_that_fit(device, sizes, info), info.batch * one_context);
    if (options.context) info.cache_tokens = std::max(info.cache_tokens, one_context);
  }
  info.context = std::min(info.context, info.cache_tokens);
  return info;
}

}  // namespace outlive::detail::llm
