#pragma once

/// \file
/// Runs a published language model on token ids. Text, chat templates and HTTP are in the Python
/// package.
///
///     const ol::llm::Engine engine(gpu, "models/SmolLM2-135M");
///     const ol::llm::Stream stream = engine.submit({.prompt = {6403, 1980}, .max_tokens = 32});
///     for (const ol::llm::Sample& sample : stream.rest().samples) use(sample.token);
///
/// Any architecture or setting that the engine lacks is refused by name.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <outlive/device.hpp>

namespace outlive::detail::llm {
class Channel;
class Service;
}  // namespace outlive::detail::llm

namespace outlive::llm {

/// A Token is an index into the model's vocabulary.
using Token = std::int32_t;

/// This says how a token is drawn from the logits. The penalties come first, then the temperature,
/// then `top_k`, then `top_p`. A token that ties with the last one that these keep is kept too.
struct Sampling {
  /// With 0 the likeliest token is taken, and of several the first.
  double temperature = 1;

  /// Keeps only so many of the likeliest tokens. With 0 it keeps all.
  std::int64_t top_k = 0;

  /// Keeps only the fewest of the likeliest tokens whose probabilities add up to this.
  double top_p = 1;

  /// These are subtracted from the logit of a token that has been generated: the first once, and
  /// the second for each time.
  double presence_penalty = 0;
  double frequency_penalty = 0;

  /// For a token in the prompt or the answer, this divides a positive logit and multiplies a
  /// negative one.
  double repetition_penalty = 1;

  /// A draw depends on this and on the token's position. Without one the engine picks one, which
  /// `Stream::seed` tells.
  std::optional<std::uint64_t> seed{};
};

/// Says what to generate.
struct Request {
  std::vector<Token> prompt{};

  /// The most tokens to generate. By default, all that the context has room for.
  std::optional<std::int64_t> max_tokens{};

  Sampling sampling{};

  /// Generating one of these ends the stream, with that token as its last.
  std::vector<Token> stop_tokens{};

  /// Whether to go on past the model's own `end_tokens`.
  bool ignore_end = false;

  /// How many of the likeliest tokens to report beside each one that is drawn, up to 20.
  std::int64_t alternatives = 0;
};

/// A Candidate is a token, and the natural logarithm of its probability before any penalty or
/// temperature.
struct Candidate {
  Token token = 0;
  float logprob = 0;
};

/// A Sample is one token that was drawn. Its alternatives start with the likeliest.
struct Sample {
  Token token = 0;
  float logprob = 0;
  std::vector<Candidate> alternatives{};
};

/// Says why a stream ended.
enum class Finish : std::uint8_t {
  stop,       ///< A stop token or an end token was drawn.
  length,     ///< `max_tokens` were drawn.
  cancelled,  ///< `Stream::cancel` was called.
};

/// Returns the name of the enumerator.
OUTLIVE_API std::string_view to_string(Finish finish);

/// This is what a stream has gained since it was last read. It has a sample, a `finish`, or both.
struct Piece {
  std::vector<Sample> samples{};
  std::optional<Finish> finish{};
};

/// A Stream is the answer to one request. The engine never waits for its reader. Copies share it,
/// and dropping the last one cancels the request. Any thread may use it, but only one `next` may be
/// unresolved.
class OUTLIVE_API Stream {
 public:
  /// Resolves as soon as there is anything new. Cancelling the future loses nothing. If the request
  /// has failed, the future fails once the samples before that have been read.
  Future<Piece> next() const;

  /// Waits for the end, and returns all that has not been read.
  Piece rest() const;

  /// Ends the stream at once. Its pages are free after the step that is running.
  void cancel() const;

  /// Returns the seed of the request, whether it was given or picked.
  std::uint64_t seed() const { return seed_; }

 private:
  friend class Engine;

  Stream(std::shared_ptr<detail::llm::Channel> channel, std::uint64_t seed);

  std::shared_ptr<detail::llm::Channel> channel_;
  std::uint64_t seed_;
};

/// These options size an Engine, and choose its arithmetic.
struct EngineOptions {
  /// `bf16`, `f16` or `f32`. By default, that of the weights' file.
  std::optional<DType> dtype{};

  /// By default `exact_tensor_core` on a card whose tensor cores follow that rule, `repeatable` on
  /// any other card, and `exact` on the CPU.
  std::optional<Numerics> numerics{};

  /// The most tokens of a prompt and its answer together. By default, as many as both the model and
  /// the cache allow.
  std::optional<std::int64_t> context{};

  /// The most requests that are served at once: by default 64 on a GPU, and 16 on the CPU.
  std::optional<std::int64_t> batch{};

  /// The most tokens of prompts in one step, which bounds the pause that a new request causes in
  /// the others: by default 2,048 on a GPU, and 256 on the CPU.
  std::optional<std::int64_t> chunk{};

  /// The tokens whose keys and values the cache holds. By default it takes up to half of the memory
  /// that the weights leave on a GPU, and up to 1 GiB on the CPU.
  std::optional<std::int64_t> cache_tokens{};

  /// Requests that may wait beside those of a full batch.
  std::int64_t queue_limit = 1024;

  /// Whether a prompt reuses the pages of earlier ones that start like it. That changes no answer,
  /// but a client can tell from the time that somebody has sent such a prompt.
  bool share_prefixes = true;

  /// Hears how many bytes of the weights have been loaded, on the thread that makes the engine.
  std::function<void(std::int64_t loaded, std::int64_t total)> progress{};
};

/// An EngineInfo is the model that an engine runs, and its options with the defaults filled in.
struct EngineInfo {
  std::string architecture{};  ///< The `model_type` of config.json.
  std::int64_t parameters = 0;
  std::int64_t vocabulary = 0;
  std::vector<Token> end_tokens{};
  DType dtype{};
  Numerics numerics{};
  std::int64_t context = 0;
  std::int64_t batch = 0;
  std::int64_t chunk = 0;
  std::int64_t cache_tokens = 0;
  std::int64_t queue_limit = 0;
};

/// The first four of these describe the present, and the others count from the start.
struct EngineStatistics {
  // These describe the present.
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  std::int64_t pages = 0;
  std::int64_t pages_in_use = 0;  ///< Held by requests. The others may still hold a prefix.

  // These count from the start.
  std::uint64_t accepted = 0;
  std::uint64_t refused = 0;  ///< For a full queue.
  std::uint64_t failed = 0;
  std::uint64_t steps = 0;
  std::uint64_t prompt_tokens = 0;
  std::uint64_t shared_tokens = 0;  ///< Found in the cache, and so not computed.
  std::uint64_t generated_tokens = 0;
  std::uint64_t evictions = 0;   ///< A request gave up its pages, and waited again.
  std::uint64_t recoveries = 0;  ///< A step failed, as by a fault, and the cache was repaired.
};

/// Returns the `model_type` in the folder's config.json. It throws `unsupported` unless an Engine
/// runs that architecture, and needs no weights to tell.
OUTLIVE_API std::string architecture_of(const std::filesystem::path& folder);

/// Serves requests in batches that change with each step. After a fault every stream goes on, and
/// no token is lost or repeated. In both exact numerics an answer depends on its request alone, and
/// is the same on every device. Any thread may call.
class OUTLIVE_API Engine {
 public:
  /// `folder` holds config.json, and model.safetensors or an index of shards. This returns once the
  /// weights are in sealed memory and all kernels are compiled. An architecture or a setting that
  /// Outlive lacks throws `unsupported`, with its name.
  Engine(const Device& device, const std::filesystem::path& folder,
         const EngineOptions& options = {});

  /// Takes over the contents of another.
  Engine(Engine&&) noexcept;

  /// Drops its own contents, and takes over those of another.
  Engine& operator=(Engine&&) noexcept;

  /// Closes the engine.
  ~Engine();

  /// Starts an answer, and never waits. It throws `invalid_argument` for a request that is
  /// malformed or does not fit the context, and `overloaded` if the queue is full.
  Stream submit(Request request) const;

  /// Draws each token of `answer` again, after the tokens before it. So it gives what `submit` gave
  /// if the answer is right, and ends as `cancelled` if that was cut short. It reads the tokens as
  /// it does a prompt, which is far quicker than generating them.
  Stream replay(Request request, const std::vector<Token>& answer) const;

  /// Describes the model, and the options with their defaults filled in.
  const EngineInfo& info() const;

  /// Returns its counts of requests, tokens and pages.
  EngineStatistics statistics() const;

  /// Returns why the engine has stopped for good, if it has. It was closed, or its device has
  /// failed.
  std::optional<Error> failure() const;

  /// Fails the unfinished streams as `closed`, and frees the device's memory. So does the
  /// destructor.
  void close() const;

 private:
  detail::llm::Service& service() const;

  std::unique_ptr<detail::llm::Service> service_;
};

}  // namespace outlive::llm
