#include "device/inventory.hpp"

#include <cstring>

namespace outlive::detail {
namespace {

// Each costs every new spare some start-up time. A service has far fewer shapes than this.
constexpr std::size_t max_rehearsals = 128;

// Only the addresses are kept, not the buffers: a rehearsal never touches them.
Inventory::Entry rehearsal_entry(const Program& program, const Rehearsal& rehearsal) {
  struct Address {
    std::size_t position;
    Placement placement;
    std::int64_t offset;
  };
  std::vector<Address> addresses;
  const auto bytes = program.bytes().subspan(rehearsal.begin, rehearsal.end - rehearsal.begin);
  for (const Operand& operand : program.operands_in(bytes)) {
    addresses.push_back({operand.position - rehearsal.begin, operand.allocation().placement,
                         Bases().address(operand.view)});
  }
  const std::string command(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return {{.kind = Request::Kind::rehearse}, [command, addresses](const Bases& bases) {
            std::string placed = command;
            for (const auto& [position, placement, offset] : addresses) {
              const std::int64_t address = bases.of(placement) + offset;
              std::memcpy(&placed[position], &address, sizeof address);
            }
            return File::holding(placed);
          }};
}

}  // namespace

std::uint64_t Inventory::add(Entry entry) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t version = latest_ + 1;
  if (!closed_) {
    entry.request.version = version;
    if (entry.request.kind == Request::Kind::forget) removals_.push_back(version);
    if (entry.request.kind == Request::Kind::set_up) latest_set_up_ = version;
    entries_.emplace(version, std::move(entry));
  }
  latest_ = version;
  supervisor_.ring();
  return version;
}

std::uint64_t Inventory::remove(std::uint64_t version) {
  if (owner_process_.has_forked()) return version;
  std::unique_lock lock(mutex_);
  const auto removed = entries_.extract(version);  // Closing its descriptor can take a while.
  refused_.erase(version);
  lock.unlock();
  return add({{.kind = Request::Kind::forget, .subject = version}});
}

void Inventory::note_refusal(std::uint64_t slab) {
  const std::scoped_lock lock(mutex_);
  if (entries_.contains(slab)) refused_.insert(slab);
  has_seen_refusal_ = true;
}

bool Inventory::was_refused(std::uint64_t slab) const {
  const std::scoped_lock lock(mutex_);
  return refused_.contains(slab);
}

void Inventory::require(LibrarySet libraries) {
  if ((libraries & ~required_) == 0) return;
  const LibrarySet added = libraries & ~required_.fetch_or(libraries);
  for (std::size_t i = 0; i < library_count; ++i) {
    const auto library = static_cast<Library>(i);
    if ((added & only(library)) != 0)
      add({{.kind = Request::Kind::start_library, .library = library}});
  }
}

void Inventory::rehearse(const Program& program) {
  for (const Rehearsal& rehearsal : program.rehearsals()) {
    std::unique_lock lock(mutex_);
    if (rehearsed_.size() >= max_rehearsals) return;
    if (!rehearsed_.insert(rehearsal.key).second) continue;
    lock.unlock();
    add(rehearsal_entry(program, rehearsal));
  }
}

void Inventory::set_up(Program call) {
  add({{.kind = Request::Kind::set_up},
       [call = std::make_shared<const Program>(std::move(call))](const Bases& bases) {
         std::string placed(call->bytes().size(), '\0');
         call->emit(reinterpret_cast<std::byte*>(placed.data()), bases);
         return File::holding(placed);
       }});
}

std::optional<Inventory::Entry> Inventory::next_after(std::uint64_t version) const {
  const std::scoped_lock lock(mutex_);
  const auto next = entries_.upper_bound(version);
  if (next == entries_.end()) return std::nullopt;
  return next->second;
}

void Inventory::all_sent(std::uint64_t version) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(removals_, [&](std::uint64_t removal) {
    if (removal <= version) entries_.erase(removal);
    return removal <= version;
  });
}

void Inventory::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  const auto released = std::exchange(entries_, {});
  lock.unlock();
}

}  // namespace outlive::detail
