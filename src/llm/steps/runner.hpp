#pragma once

#include "llm/steps/cache.hpp"
#include "llm/steps/packet.hpp"

namespace outlive::detail::llm {

// A model on a device: its weights, its cache and its plans. It turns a step into one job. One
// thread at a time may call.
class Runner {
 public:
  // The downloads of one step, which succeed or fail together.
  struct Results {
    Future<std::vector<unsigned char>> draws;
    std::optional<Cache::Checksums> checksums{};
  };

  Runner(Device device, const Compiler& compiler, Model& model, const EngineInfo& info,
         const Weights::Progress& progress);

  const Bounds& bounds() const { return bounds_; }

  // Adds all that the step does to `job`.
  Results write(Job& job, const Step& step);

  // A sample for each of the step's draws.
  std::vector<Sample> samples(const Step& step, std::span<const unsigned char> results) const;

  Cache& cache() { return cache_; }

  // Makes the memory valid again after a failure. Of the cache, only the pages in `kept` stay.
  void clear(std::span<const PageNumber> kept) const;

  // Whether the weights are lost too, which only a hardware error causes.
  bool has_lost_weights() const;

 private:
  // What decides the commands of a step. Its sizes are padded.
  struct Form {
    bool decodes;
    std::int64_t tokens;
    std::int64_t width;        // Of the table of pages.
    std::int64_t rows;         // That draw.
    std::int64_t history = 0;  // Its length, if a row has penalties.
    bool truncates = false;
    bool has_alternatives = false;

    auto operator<=>(const Form&) const = default;
  };

  Form form_of(const Step& step) const;
  void describe_tokens(const Step& step, const Form& form);
  void describe_draws(const Step& step, const Form& form);
  void upload_history(Job& job, const Step& step, const Form& form) const;
  void add_stages(Job& job, const Form& form);
  Graph joined_stages(const Form& form);
  void warm_up();

  Device device_;
  std::int64_t vocabulary_;
  Bounds bounds_;
  Stages stages_;
  Arrays arrays_;
  View a_weight_;
  Cache cache_;
  Packet arguments_;
  Packet results_;
  RecordedGraphs<Form> joined_;
};

}  // namespace outlive::detail::llm
