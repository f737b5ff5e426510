#include "llm/steps/stages.hpp"

#include <bit>

#include "core/dtype.hpp"
#include "llm/steps/sampling.hpp"

namespace outlive::detail::llm {
namespace {

// More prompts in a step would make the compiler take them all for short ones.
constexpr std::int64_t most_prompts = 16;

constexpr std::int64_t least_context = 4096;

// Records the stages of one engine.
class Tracer {
 public:
  Tracer(const Compiler& compiler, Model& model, const EngineInfo& info, const Bounds& bounds)
      : compiler_(compiler), model_(model), info_(info), bounds_(bounds) {}

  using Function = void (Tracer::*)(Trace&, const Extent& rows) const;

  // A GPU has other kernels for few rows, so there it also compiles for the `lesser` bounds.
  void compile(Stage& stage, Function function, std::int64_t most,
               std::vector<std::int64_t> lesser = {}) const {
    std::erase_if(lesser, [&](std::int64_t bound) {
      return bound >= most || compiler_.backend == Backend::cpu;
    });
    lesser.push_back(most);
    for (const std::int64_t bound : lesser) {
      Trace trace(model_.weights, info_.dtype);
      (this->*function)(trace, Extent::dynamic("rows", bound));
      stage.add(bound, std::move(trace), compiler_);
    }
  }

  void decode(Trace& trace, const Extent& rows) const { layers(trace, rows, rows, {}); }

  void prefill(Trace& trace, const Extent& rows) const {
    layers(trace, rows, bounds_.prompts, integers(trace, "starts", {bounds_.prompts + 1}));
  }

  void head(Trace& trace, const Extent& rows) const {
    const Architecture& architecture = *model_.architecture;
    const Value hidden =
        trace.input("hidden", info_.dtype,
                    {Extent::dynamic("tokens", std::max(bounds_.chunk, bounds_.batch)),
                     architecture.sizes.width});
    const Value picked = gather(hidden, integers(trace, "picks", {rows}));
    trace.output("logits", in_f32(architecture.logits(trace, picked)));
  }

  void penalize(Trace& trace, const Extent& rows) const {
    const Value scores = for_each_token(trace, "scores", rows);
    const Value history =
        tokens(trace, "history", {rows, Extent::dynamic("length", bounds_.context)});
    trace.update(scores, penalized(scores, history, settings(trace, rows)));
  }

  void truncate(Trace& trace, const Extent& rows) const {
    const Value scores = for_each_token(trace, "scores", rows);
    trace.update(scores, truncated(scores, settings(trace, rows)));
  }

  void draw(Trace& trace, const Extent& rows) const { draw_from(trace, rows, "logits"); }
  void draw_from_scores(Trace& trace, const Extent& rows) const {
    draw_from(trace, rows, "scores");
  }

  void alternatives(Trace& trace, const Extent& rows) const {
    const Chosen best = likeliest(for_each_token(trace, "logits", rows), bounds_.alternatives);
    trace.output("alternatives", best.tokens);
    trace.output("their_logprobs", best.logprobs);
  }

  // Each word is mixed with its place by the finalizer of SplitMix64. That is one to one, so a
  // change of one word always changes the sum, and any other change does so but for a chance of
  // 2^-64.
  void checksum(Trace& trace, const Extent& rows) const {
    const ModelSizes& sizes = model_.architecture->sizes;
    const std::int64_t words =
        page_size * 2 * sizes.key_heads * sizes.features * element_size(info_.dtype) / 8;
    const Value cache = trace.input("cache", DType::u64, {sizes.layers, cache_pages(), words});
    const Value places =
        reshape(arange(trace.tape, sizes.layers * words), {sizes.layers, 1, words});
    Value mixed = gather(cache, integers(trace, "checked", {rows}), 1) +
                  cast(places, DType::u64) * std::uint64_t{0x9e3779b97f4a7c15};
    mixed = (mixed ^ shift_right(mixed, 30)) * std::uint64_t{0xbf58476d1ce4e5b9};
    mixed = (mixed ^ shift_right(mixed, 27)) * std::uint64_t{0x94d049bb133111eb};
    trace.output("checksums", sum(sum(mixed ^ shift_right(mixed, 31), {2}), {0}));
  }

 private:
  Extent cache_pages() const { return Extent::dynamic("cache_pages", bounds_.cache_pages); }

  static Value integers(Trace& trace, const std::string& name, const Extents& shape) {
    return trace.input(name, DType::i32, shape);
  }

  static Value settings(Trace& trace, const Extent& rows) {
    return trace.input("settings", DType::f64, {rows, Settings().size()});
  }

  Value for_each_token(Trace& trace, const std::string& name, const Extent& rows) const {
    return trace.input(name, DType::f32, {rows, info_.vocabulary});
  }

  // Each `pending_token` becomes the draw that it stands for.
  Value tokens(Trace& trace, const std::string& name, const Extents& shape) const {
    const Value given = integers(trace, name, shape);
    const Value earlier = integers(trace, "drawn", {bounds_.batch});
    const Value row = minimum(maximum(-1 - given, 0), bounds_.batch - 1);
    return where(given < 0, gather(earlier, row), given);
  }

  void layers(Trace& trace, const Extent& rows, const Extent& sequences,
              std::optional<Value> starts) const {
    const Batch batch{
        .tokens = tokens(trace, "tokens", {rows}),
        .positions = integers(trace, "positions", {rows}),
        .slots = integers(trace, "slots", {rows}),
        .lengths = integers(trace, "lengths", {sequences}),
        .pages = integers(trace, "pages", {sequences, Extent::dynamic("width", bounds_.width())}),
        .starts = std::move(starts),
        .cache_pages = cache_pages()};
    trace.output("hidden", model_.architecture->hidden_states(trace, batch));
  }

  void draw_from(Trace& trace, const Extent& rows, const std::string& scores) const {
    const Chosen chosen = drawn(for_each_token(trace, "logits", rows),
                                for_each_token(trace, scores, rows), settings(trace, rows));
    trace.output("drawn", chosen.tokens);
    trace.output("logprobs", chosen.logprobs);
  }

  const Compiler& compiler_;
  Model& model_;
  const EngineInfo& info_;
  const Bounds& bounds_;
};

}  // namespace

// The decomposition pads each prompt of a step to the length of all, so it gets one at a time. Its
// memory follows the bound of the context.
Bounds::Bounds(const Device& device, const ModelSizes& sizes, const EngineInfo& info)
    : StepLimits{info.batch, info.chunk, std::min({most_prompts, info.batch, info.chunk}),
                 std::max<std::int64_t>(info.chunk / 4 / page_size, 1)},
      context(std::min(sizes.context, std::int64_t{std::bit_ceil(static_cast<std::uint32_t>(
                                          std::max(info.context, least_context)))})),
      cache_pages(most_cache_tokens(sizes) / page_size + 1),
      alternatives(std::min(most_alternatives, info.vocabulary)),
      stores_scores(llm::stores_scores(device, info)) {
  if (stores_scores) {
    prompts = 1;
    context = info.context;
  }
}

Stages::Stages(const Compiler& compiler, Model& model, const EngineInfo& info,
               const Bounds& bounds) {
  const Tracer tracer(compiler, model, info, bounds);
  const std::vector<std::int64_t> few{1, 16};
  tracer.compile(prefill, &Tracer::prefill, bounds.chunk, {256});
  tracer.compile(head, &Tracer::head, bounds.batch, few);
  model.weights.require_all_used();
  tracer.compile(decode, &Tracer::decode, bounds.batch, few);
  tracer.compile(penalize, &Tracer::penalize, bounds.batch);
  tracer.compile(truncate, &Tracer::truncate, bounds.batch);
  tracer.compile(draw, &Tracer::draw, bounds.batch, few);
  tracer.compile(draw_from_scores, &Tracer::draw_from_scores, bounds.batch);
  tracer.compile(alternatives, &Tracer::alternatives, bounds.batch);
  tracer.compile(checksum, &Tracer::checksum, bounds.most_checked);
}

void Stages::wait_for_compilers() const {
  for (const Stage* stage : {&decode, &prefill, &head, &penalize, &truncate, &draw,
                             &draw_from_scores, &alternatives, &checksum})
    stage->wait_for_compilers();
}

}  // namespace outlive::detail::llm
