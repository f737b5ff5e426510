#include "llm/steps/runner.hpp"

#include "device/internal_memory.hpp"
#include "llm/steps/sampling.hpp"

namespace outlive::detail::llm {
namespace {

// A table of pages or a history costs little more for being wide, so few widths will do.
std::int64_t padded_width(std::int64_t width, std::int64_t most) {
  std::int64_t padded = 64;
  while (padded < width) padded *= 4;
  return std::min(padded, most);
}

std::int64_t history_length(const Step::Draw& draw) {
  return has_penalties(draw.sequence->request.sampling) ? draw.position + 1 : 0;
}

template <class Test>
bool any_request(const Step& step, const Test& test) {
  return std::ranges::any_of(step.draws,
                             [&](const Step::Draw& draw) { return test(draw.sequence->request); });
}

}  // namespace

Runner::Runner(Device device, const Compiler& compiler, Model& model, const EngineInfo& info,
               const Weights::Progress& progress)
    : device_(std::move(device)),
      vocabulary_(info.vocabulary),
      bounds_(device_, model.architecture->sizes, info),
      stages_(compiler, model, info, bounds_),
      arrays_(model.weights.load(device_, info.dtype, progress)),
      a_weight_(arrays_.begin()->second),
      cache_(device_, model.architecture->sizes, info, bounds_.most_checked, stages_.checksum,
             arrays_) {
  const ModelSizes& sizes = model.architecture->sizes;
  const std::int64_t rows = bounds_.batch;
  const std::int64_t tokens = std::max(bounds_.chunk, rows);
  const auto integers = [](const Shape& shape) { return Type{DType::i32, shape}; };
  arguments_ = Packet(device_,
                      {{"settings", {DType::f64, {rows, Settings().size()}}},
                       {"picks", integers({rows})},
                       {"lengths", integers({rows})},
                       {"starts", integers({bounds_.prompts + 1})},
                       {"tokens", integers({tokens})},
                       {"positions", integers({tokens})},
                       {"slots", integers({tokens})},
                       {"pages", integers({rows, bounds_.width()})}},
                      arrays_);
  results_ = Packet(device_,
                    {{"drawn", integers({rows})},
                     {"logprobs", {DType::f32, {rows}}},
                     {"alternatives", integers({rows, bounds_.alternatives})},
                     {"their_logprobs", {DType::f32, {rows, bounds_.alternatives}}}},
                    arrays_);
  arrays_["hidden"] = internal_scratch(device_, info.dtype, {tokens, sizes.width});
  arrays_["logits"] = internal_scratch(device_, DType::f32, {rows * vocabulary_});
  arrays_["scores"] = internal_scratch(device_, DType::f32, {rows * vocabulary_});
  arrays_["history"] = internal_scratch(device_, DType::i32, {rows * bounds_.context});
  stages_.wait_for_compilers();
  warm_up();
}

// Recording a sort or a running sum compiles its kernels, and recording any plan takes its working
// memory. Neither should wait until a request needs it.
void Runner::warm_up() {
  const Lengths all{{"rows", bounds_.batch},
                    {"tokens", bounds_.batch},
                    {"width", bounds_.width()},
                    {"length", bounds_.context},
                    {"cache_pages", cache_.pages()}};
  stages_.prefill.graph(
      {{"rows", bounds_.chunk}, {"width", bounds_.width()}, {"cache_pages", cache_.pages()}},
      arrays_);
  for (Stage* stage : {&stages_.decode, &stages_.head, &stages_.penalize, &stages_.truncate,
                       &stages_.draw, &stages_.draw_from_scores, &stages_.alternatives})
    stage->graph(all, arrays_);
  stages_.checksum.graph({{"rows", 1}, {"cache_pages", cache_.pages()}}, arrays_);
  if (device_.info().backend == Backend::cpu) return;

  // A GPU's worker compiles kernels of its own as it first meets a plan's checks, so it gets a step
  // that is all padding.
  Job job;
  job.add(Fill{arguments_.memory(), 0});
  add_stages(job, {.decodes = true, .tokens = 1, .width = 1, .rows = 1});
  cache_.add_checksums(job, {0});
  if (!device_.submit(std::move(job)).result()) clear({});
}

Runner::Results Runner::write(Job& job, const Step& step) {
  const Form form = form_of(step);
  job.label(text("{} of {} tokens", step.decodes ? "decoding" : "prefill", step.tokens));
  describe_tokens(step, form);
  describe_draws(step, form);
  arguments_.upload(job);
  if (form.history > 0) upload_history(job, step, form);
  step.decodes ? job.add(joined_stages(form)) : add_stages(job, form);
  Results results{job.download<unsigned char>(results_.memory())};
  std::vector<PageNumber> checked;
  std::ranges::transform(step.checked, std::back_inserter(checked), &FullPage::number);
  if (!checked.empty()) results.checksums = cache_.add_checksums(job, std::move(checked));
  return results;
}

Runner::Form Runner::form_of(const Step& step) const {
  const bool on_cpu = device_.info().backend == Backend::cpu;
  std::int64_t width = 1;
  for (const Step::Chunk& chunk : step.chunks)
    width = std::max(width, (chunk.end - 1) / page_size + 1);
  std::int64_t history = 0;
  for (const Step::Draw& draw : step.draws) history = std::max(history, history_length(draw));
  return {.decodes = step.decodes,
          .tokens = step.decodes ? padded_length(step.tokens, bounds_.batch)
                                 : padded_length(step.tokens, bounds_.chunk, on_cpu ? 4 : 16),
          .width = (bounds_.stores_scores ? padded_length(width, bounds_.width())
                                          : padded_width(width, bounds_.width())),
          .rows = padded_length(std::ssize(step.draws), bounds_.batch),
          .history = history > 0 ? padded_width(history, bounds_.context) : 0,
          .truncates = any_request(
              step, [&](const Request& each) { return truncates(each.sampling, vocabulary_); }),
          .has_alternatives =
              any_request(step, [](const Request& each) { return each.alternatives > 0; })};
}

// Padding is token 0 at position 0. It belongs to no sequence, and is stored in page 0.
void Runner::describe_tokens(const Step& step, const Form& form) {
  const std::int64_t tokens = form.tokens;
  const std::int64_t width = form.width;
  const std::int64_t sequences = step.decodes ? tokens : bounds_.prompts;

  std::vector<std::int32_t> ids(tokens);
  std::vector<std::int32_t> positions(tokens);
  std::vector<std::int32_t> slots(tokens);
  std::vector<std::int32_t> lengths(sequences);
  std::vector<std::int32_t> starts(sequences + 1, static_cast<std::int32_t>(step.tokens));
  std::vector<PageNumber> pages(sequences * width);
  std::int32_t row = 0;
  for (std::int64_t index = 0; const auto& [sequence, begin, end] : step.chunks) {
    const std::vector<PageNumber>& own = sequence->table.pages;
    std::copy_n(own.begin(), std::min(std::ssize(own), width), pages.begin() + index * width);
    lengths[index] = static_cast<std::int32_t>(end);
    starts[index++] = row;
    for (std::int64_t position = begin; position < end; ++position, ++row) {
      ids[row] = sequence->tokens[position];
      positions[row] = static_cast<std::int32_t>(position);
      slots[row] =
          static_cast<std::int32_t>(own[position / page_size] * page_size + position % page_size);
    }
  }
  arguments_.write("tokens", ids);
  arguments_.write("positions", positions);
  arguments_.write("slots", slots);
  arguments_.write("lengths", lengths);
  arguments_.write("pages", pages);
  if (!step.decodes) arguments_.write("starts", starts);
}

// The rows of the padding repeat the last draw.
void Runner::describe_draws(const Step& step, const Form& form) {
  const std::int64_t rows = form.rows;
  std::vector<Settings> settings(rows);
  std::vector<std::int32_t> picks(rows);
  for (std::int64_t row = 0; row < rows; ++row) {
    const Step::Draw& draw = step.draws[std::min(row, std::ssize(step.draws) - 1)];
    settings[row] = settings_for(draw.sequence->request, draw.position, vocabulary_);
    picks[row] = static_cast<std::int32_t>(draw.row);
  }
  arguments_.write("settings", settings);
  arguments_.write("picks", picks);
}

void Runner::upload_history(Job& job, const Step& step, const Form& form) const {
  std::vector<Token> history(form.rows * form.history);
  for (std::int64_t row = 0; const Step::Draw& draw : step.draws) {
    std::copy_n(draw.sequence->tokens.begin(), history_length(draw),
                history.begin() + row++ * form.history);
  }
  job.upload(arrays_.at("history").view({form.rows * form.history}), history);
}

// A stage runs only if some row needs it, and leaves the draws of the other rows as they would be.
void Runner::add_stages(Job& job, const Form& form) {
  const auto add = [&](Stage& stage, const Lengths& lengths) {
    job.add(stage.graph(lengths, arrays_));
  };
  add(form.decodes ? stages_.decode : stages_.prefill,
      {{"rows", form.tokens}, {"width", form.width}, {"cache_pages", cache_.pages()}});
  if (form.rows == 0) return;
  add(stages_.head, {{"rows", form.rows}, {"tokens", form.tokens}});
  const Lengths rows{{"rows", form.rows}};
  const bool changes_scores = form.history > 0 || form.truncates;
  if (changes_scores) {
    const Shape used{form.rows * vocabulary_};
    job.add(Copy{arrays_.at("logits").view(used), arrays_.at("scores").view(used)});
  }
  if (form.history > 0) add(stages_.penalize, {{"rows", form.rows}, {"length", form.history}});
  if (form.truncates) add(stages_.truncate, rows);
  add(changes_scores ? stages_.draw_from_scores : stages_.draw, rows);
  if (form.has_alternatives) add(stages_.alternatives, rows);
}

// Each graph costs the device a few microseconds. Steps that read prompts are long, and have too
// many forms for this.
Graph Runner::joined_stages(const Form& form) {
  return joined_.get(form, [&] {
    Job job;
    add_stages(job, form);
    return device_.record(job);
  });
}

std::vector<Sample> Runner::samples(const Step& step,
                                    std::span<const unsigned char> results) const {
  std::vector<Sample> all;
  for (const Step::Draw& draw : step.draws) {
    const std::int64_t row = std::ssize(all);
    Sample& sample = all.emplace_back(Sample{results_.read<Token>(results, "drawn", row),
                                             results_.read<float>(results, "logprobs", row)});
    const std::int64_t first = row * bounds_.alternatives;
    const std::int64_t count = std::min(draw.sequence->request.alternatives, bounds_.alternatives);
    for (std::int64_t i = first; i < first + count; ++i) {
      sample.alternatives.push_back({results_.read<Token>(results, "alternatives", i),
                                     results_.read<float>(results, "their_logprobs", i)});
    }
  }
  return all;
}

// Each step overwrites all else that it reads. The results come last: each step reads those, so
// none runs unless all of this has been submitted.
void Runner::clear(std::span<const PageNumber> kept) const {
  cache_.clear(kept);
  device_.submit(Fill{results_.memory(), 0});
}

bool Runner::has_lost_weights() const {
  const Result<void> outcome = device_.synchronize(a_weight_).result();
  return !outcome && outcome.error().kind() == ErrorKind::stale_buffer;
}

}  // namespace outlive::detail::llm
