#include "worker/slabs.hpp"

#include <algorithm>
#include <set>

#include "core/format.hpp"

namespace outlive::detail {

Slabs::~Slabs() {
  for (const auto& [name, slab] : slabs_) {
    try {
      engine_.unmap(slab);
    } catch (const Error&) {
      return;  // A faulted context unmaps nothing.
    }
  }
}

std::optional<Error> Slabs::try_to_map(std::uint64_t name, const Slab& slab, const File& memory) {
  try {
    engine_.map(slab, memory);
  } catch (const Error& error) {
    const bool refusal =
        error.kind() == ErrorKind::out_of_memory || error.kind() == ErrorKind::library_error;
    if (!refusal || !memory) throw;
    engine_.check_alive();
    return error;
  }
  const std::scoped_lock lock(mutex_);
  slabs_.emplace(name, slab);
  return std::nullopt;
}

bool Slabs::map(std::uint64_t name, const Slab& slab, const File& memory) {
  const std::scoped_lock mapping(mapping_);
  if (!try_to_map(name, slab, memory)) return true;
  refused_memory_.emplace(name, memory.duplicate());
  refused_.emplace(name, slab);
  any_refused_ = true;
  return false;
}

void Slabs::require(std::span<const std::byte> commands) {
  const std::scoped_lock mapping(mapping_);
  for (const std::uint64_t name : named_in(commands, refused_)) {
    const Slab& slab = refused_.at(name);
    if (const auto error = try_to_map(name, slab, refused_memory_.at(name))) {
      raise(ErrorKind::out_of_memory,
            "the worker has no room for the {} that hold a buffer of this job: {}",
            byte_count(slab.size), error->what());
    }
    drop_refused(name);
  }
}

void Slabs::drop_refused(std::uint64_t name) {
  refused_.erase(name);
  refused_memory_.erase(name);
  any_refused_ = !refused_.empty();
}

void Slabs::forget(std::uint64_t name) {
  const std::scoped_lock mapping(mapping_);
  if (refused_.contains(name)) return drop_refused(name);
  std::unique_lock lock(mutex_);
  const auto entry = slabs_.extract(name);
  lock.unlock();
  if (!entry) return;
  ++forgotten_;
  engine_.unmap(entry.mapped());
}

void Slabs::protect(std::uint64_t name, Protection protection) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = slabs_.find(name); found != slabs_.end())
    engine_.protect(found->second, protection);
}

std::vector<std::uint64_t> Slabs::named_in(std::span<const std::byte> commands) const {
  std::unique_lock lock(mutex_);
  const ByName mapped = slabs_;
  lock.unlock();
  return named_in(commands, mapped);
}

std::vector<std::uint64_t> Slabs::named_in(std::span<const std::byte> commands,
                                           const ByName& among) const {
  struct Named {
    std::int64_t begin;
    std::uint64_t name;
  };
  std::map<std::int64_t, Named> by_end;
  const Bases bases = engine_.bases();
  for (const auto& [name, slab] : among) {
    const std::int64_t begin = bases.of(slab.placement) + slab.offset;
    by_end.emplace(begin + slab.size, Named{begin, name});
  }

  std::set<std::uint64_t> names;
  for (; commands.size() >= sizeof(std::int64_t); commands = commands.subspan(1)) {
    const auto word = Reader(commands).read<std::int64_t>();
    const auto slab = by_end.upper_bound(word);
    if (slab != by_end.end() && slab->second.begin <= word) names.insert(slab->second.name);
  }
  return {names.begin(), names.end()};
}

bool Slabs::has_all(std::span<const std::uint64_t> names) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(names, [&](std::uint64_t name) { return slabs_.contains(name); });
}

}  // namespace outlive::detail
