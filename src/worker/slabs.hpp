#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/engine.hpp"

namespace outlive::detail {

// The slabs that a worker has mapped, by name. Any thread may call.
class Slabs {
 public:
  explicit Slabs(Engine& engine) : engine_(engine) {}
  Slabs(const Slabs&) = delete;
  Slabs& operator=(const Slabs&) = delete;
  ~Slabs();

  // Returns false if the driver or the system refuses. The slab then waits for `require`.
  bool map(std::uint64_t name, const Slab& slab, const File& memory);
  void forget(std::uint64_t name);

  // Tries again to map the refused slabs that `commands` have an address in. Throws `out_of_memory`
  // if one is still refused.
  void require(std::span<const std::byte> commands);
  bool any_refused() const { return any_refused_.load(std::memory_order_acquire); }

  // It does nothing to a slab that is not mapped.
  void protect(std::uint64_t name, Protection protection);

  // All that `commands` have an address in, and perhaps some that other fields happen to point to.
  std::vector<std::uint64_t> named_in(std::span<const std::byte> commands) const;
  bool has_all(std::span<const std::uint64_t> names) const;

  // How many have been unmapped so far.
  std::uint64_t forgotten() const { return forgotten_; }

 private:
  using ByName = std::map<std::uint64_t, Slab>;

  std::optional<Error> try_to_map(std::uint64_t name, const Slab& slab, const File& memory);
  std::vector<std::uint64_t> named_in(std::span<const std::byte> commands,
                                      const ByName& among) const;
  void drop_refused(std::uint64_t name);

  Engine& engine_;

  // Held while a slab is mapped or unmapped, and taken before `mutex_`.
  std::mutex mapping_;
  ByName refused_;
  std::map<std::uint64_t, File> refused_memory_;
  std::atomic<bool> any_refused_{false};

  mutable std::mutex mutex_;
  ByName slabs_;
  std::atomic<std::uint64_t> forgotten_{0};
};

}  // namespace outlive::detail
