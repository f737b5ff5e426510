#pragma once

#include "llm/steps/stages.hpp"

namespace outlive::detail::llm {

// The keys and values of all layers, in pages on the device. They are still there after a worker
// has been lost, though its kernels may have stored into them. Checksums tell which pages they have
// left alone.
class Cache {
 public:
  using Checksums = Future<std::vector<Checksum>>;

  // Adds its arrays to `arrays`. That and `stage`, which takes checksums, must outlive it.
  Cache(Device device, const ModelSizes& sizes, const EngineInfo& info, std::int64_t most_checked,
        Stage& stage, Arrays& arrays);

  // With the one for padding.
  std::int64_t pages() const { return memory_.shape()[1]; }

  // For at most `most_checked` pages.
  Checksums add_checksums(Job& job, std::vector<PageNumber> pages);

  // Makes stale contents readable, and waits for the checksums of any number of pages. If that
  // fails it gives none. `clear` must follow in either case.
  std::vector<Checksum> revive(std::span<const PageNumber> pages);

  // Fills the other pages with zeros, since attention also reads the slots that it masks. `kept` is
  // in rising order.
  void clear(std::span<const PageNumber> kept) const;

 private:
  Device device_;
  std::int64_t most_checked_;
  Stage& stage_;
  const Arrays& arrays_;
  View memory_;  // [layers, pages, slots, 2 * key_heads, features]
};

}  // namespace outlive::detail::llm
