#include "command/channel.hpp"

#include <mutex>
#include <new>

#include "core/format.hpp"
#include "core/layout.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

// The file holds the header, the ring and the results. Its mapping repeats the ring.
constexpr std::int64_t largest_page = 64 << 10;
constexpr std::int64_t ring = Channel::ring_size;
constexpr std::int64_t results_in_file = largest_page + ring;
constexpr std::int64_t results_in_space = results_in_file + ring;

constexpr std::int64_t results_size(const Boot& boot) {
  const std::size_t size = sizeof(Progress) + boot.slots * sizeof(JobStatus) + boot.answer_room;
  return round_up(static_cast<std::int64_t>(size), largest_page);
}

// It is far more than the results of any device take.
constexpr std::int64_t space_size = results_in_space + (64 << 20);

}  // namespace

WireError::WireError(ErrorKind kind_of_error, std::string_view text) : kind(kind_of_error) {
  text.copy(message.data(), message.size());
}

Error WireError::decode() const {
  const WireError copy = *this;  // The worker may still be writing.
  return {copy.kind < ErrorKind::exception ? copy.kind : ErrorKind::library_error,
          std::string(copy.message.begin(), std::ranges::find(copy.message, '\0')),
          /*may_have_run=*/true};
}

// The host issues nothing after its own failure, so what the device found came before it.
std::optional<Error> JobStatus::failure_of(Ticket ticket, Ticket latest) const {
  if (found.load(latest) == ticket) return decode(finding);
  if (failed.load(latest) == ticket) return error.decode();
  return std::nullopt;
}

void JobReport::fail(const Error& error) const {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (status->failed.load(ticket) == ticket) return;
  status->error = WireError(error);
  status->failed.store(ticket);
}

Channel::Channel(const Boot& boot)
    : file_(File::in_memory("outlive-channel", results_in_file + results_size(boot))),
      space_(space_size) {
  static_assert(sizeof(Header) <= largest_page);
  space_.map(0, results_in_file, file_, 0, Protection::read_write);
  new (space_.base()) Header{boot, {}, {}, {}};
  map(Protection::read_write);
  space_.hide_from_forks();
}

Channel::Channel(File file) : file_(std::move(file)), space_(space_size) {
  space_.map(0, results_in_file, file_, 0, Protection::read);
  if (boot().build != Boot().build) {
    raise(ErrorKind::unavailable, "the worker is from Outlive {}, but the library is from {}",
          OUTLIVE_VERSION, boot().build.data());
  }
  map(Protection::read);
  space_.touch(largest_page, ring);
}

void Channel::map(Protection commands) {
  const std::int64_t size = results_size(boot());
  results_size_ = static_cast<std::size_t>(size);
  space_.map(results_in_file, ring, file_, largest_page, commands);
  space_.map(results_in_space, size, file_, results_in_file, Protection::read_write);
}

std::span<std::byte> Channel::results() const {
  return {space_.base() + results_in_space, results_size_};
}

Progress& Channel::progress() const { return *reinterpret_cast<Progress*>(results().data()); }

JobStatus& Channel::status(Slot slot) const {
  return reinterpret_cast<JobStatus*>(results().data() + sizeof(Progress))[slot];
}

std::byte* Channel::at(std::uint64_t position) const {
  return space_.base() + largest_page + position % ring_size;
}

// Each side stores its own word and then loads the other's, in one total order, so at least one of
// them sees the other and no wake-up is lost.
void Channel::publish(std::uint64_t head) const {
  header().head.store(head);
  if (progress().sleeping.load() != 0 && progress().sleeping.exchange(0) != 0) {
    ++header().doorbell;
    wake();
  }
}

void Channel::sleep(std::uint64_t position, Clock::duration limit) const {
  const std::uint32_t rings = header().doorbell.load();
  progress().sleeping.store(1);
  if (header().head.load() == position) futex_wait(header().doorbell, rings, limit);
  progress().sleeping.store(0);
}

void Channel::wake() const { futex_wake(header().doorbell); }

}  // namespace outlive::detail
