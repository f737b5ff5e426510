// The engine of language models, and its streams.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string_view.h>

#include <outlive/llm.hpp>

#include "session.hpp"

namespace outlive::python {
namespace {

using LoadProgress = Callback<void(std::int64_t, std::int64_t)>;

llm::EngineOptions engine_options(const Record& given) {
  llm::EngineOptions options;
  read_field(given, "dtype", options.dtype);
  if (std::string name; read_field(given, "numerics", name)) options.numerics = numerics_of(name);
  read_field(given, "context", options.context);
  read_field(given, "batch", options.batch);
  read_field(given, "chunk", options.chunk);
  read_field(given, "cache_tokens", options.cache_tokens);
  read_field(given, "queue_limit", options.queue_limit);
  read_field(given, "share_prefixes", options.share_prefixes);
  return options;
}

llm::Request request_of(std::vector<llm::Token> prompt, const Record& given) {
  llm::Request request{std::move(prompt)};
  read_field(given, "max_tokens", request.max_tokens);
  read_field(given, "temperature", request.sampling.temperature);
  read_field(given, "top_k", request.sampling.top_k);
  read_field(given, "top_p", request.sampling.top_p);
  read_field(given, "presence_penalty", request.sampling.presence_penalty);
  read_field(given, "frequency_penalty", request.sampling.frequency_penalty);
  read_field(given, "repetition_penalty", request.sampling.repetition_penalty);
  read_field(given, "seed", request.sampling.seed);
  read_field(given, "stop_tokens", request.stop_tokens);
  read_field(given, "ignore_end", request.ignore_end);
  read_field(given, "alternatives", request.alternatives);
  return request;
}

// Each sample is its token, its logprob and its alternatives.
auto piece_for_python(const llm::Piece& piece) {
  using Alternatives = std::vector<std::pair<llm::Token, float>>;
  std::vector<std::tuple<llm::Token, float, Alternatives>> samples;
  for (const llm::Sample& sample : piece.samples) {
    Alternatives others;
    for (const auto& [token, logprob] : sample.alternatives) others.emplace_back(token, logprob);
    samples.emplace_back(sample.token, sample.logprob, std::move(others));
  }
  return std::pair(std::move(samples),
                   piece.finish ? std::optional(to_string(*piece.finish)) : std::nullopt);
}

Record engine_info(const llm::Engine& engine) {
  const llm::EngineInfo& info = engine.info();
  return record_of("architecture"_a = info.architecture, "parameters"_a = info.parameters,
                   "vocabulary"_a = info.vocabulary, "end_tokens"_a = info.end_tokens,
                   "dtype"_a = info.dtype, "numerics"_a = to_string(info.numerics),
                   "context"_a = info.context, "batch"_a = info.batch, "chunk"_a = info.chunk,
                   "cache_tokens"_a = info.cache_tokens, "queue_limit"_a = info.queue_limit);
}

Record engine_statistics(const llm::Engine& engine) {
  const llm::EngineStatistics now = unlocked([&] { return engine.statistics(); });
  return record_of("running"_a = now.running, "waiting"_a = now.waiting, "pages"_a = now.pages,
                   "pages_in_use"_a = now.pages_in_use, "accepted"_a = now.accepted,
                   "refused"_a = now.refused, "failed"_a = now.failed, "steps"_a = now.steps,
                   "prompt_tokens"_a = now.prompt_tokens, "shared_tokens"_a = now.shared_tokens,
                   "generated_tokens"_a = now.generated_tokens, "evictions"_a = now.evictions,
                   "recoveries"_a = now.recoveries);
}

}  // namespace

void bind_language_models(nb::module_& module) {
  nb::class_<llm::Stream>(module, "TokenStream")
      .def("next", [](const llm::Stream& self) { return pending(self.next(), piece_for_python); })
      .def("cancel", &llm::Stream::cancel)
      .def("seed", &llm::Stream::seed);

  nb::class_<llm::Engine>(module, "Engine")
      .def("submit",
           [](const llm::Engine& self, std::vector<llm::Token> prompt, const Record& settings) {
             return self.submit(request_of(std::move(prompt), settings));
           })
      .def("replay",
           [](const llm::Engine& self, std::vector<llm::Token> prompt, const Record& settings,
              const std::vector<llm::Token>& answer) {
             return self.replay(request_of(std::move(prompt), settings), answer);
           })
      .def("info", engine_info)
      .def("statistics", engine_statistics)
      .def("failure",
           [](const llm::Engine& self) {
             const std::optional<Error> failure = self.failure();
             return failure ? std::optional(text_of(failure->what())) : std::nullopt;
           })
      .def("close", &llm::Engine::close, Blocks());

  module.def("architecture_of", [](const nb::bytes& folder) {
    return llm::architecture_of(std::string(folder.c_str(), folder.size()));
  });
  module.def("engine", [](const Session& session, const nb::bytes& folder, const Record& given,
                          const LoadProgress& progress) {
    llm::EngineOptions options = engine_options(given);
    const std::string path(folder.c_str(), folder.size());
    const Interruptible guard;
    options.progress = [&](std::int64_t loaded, std::int64_t total) {
      const std::scoped_lock lock(guard);
      call_with(progress, nb::make_tuple(loaded, total));
    };
    return with_threads(llm::Engine(session.device(), path, options));
  });
}

}  // namespace outlive::python
