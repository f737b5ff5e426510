#include "device/answers.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include "core/format.hpp"
#include "device/remote.hpp"

namespace outlive::detail {
namespace {

RemoteAnswer copy_of_answer(std::span<const std::byte> bytes) {
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return {*copy, copy};
}

// The mapping needs no descriptor, so any number of answers can wait to be read.
RemoteAnswer map_answer(const Socket& answers, std::size_t size) {
  char nothing = 0;
  File file;
  answers.receive(nothing, Blocking::no, &file);
  if (!file) raise(ErrorKind::unavailable, "its file did not arrive, as when descriptors run out");
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || std::cmp_less(status.st_size, size))
    raise(ErrorKind::invalid_data, "its file is too short");
  void* start = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(), 0);
  if (start == MAP_FAILED) raise_errno("map its file");
  return {{static_cast<std::byte*>(start), size},
          {start, [size](void* mapped) { ::munmap(mapped, size); }}};
}

}  // namespace

std::optional<Error> take_answer(const Channel& channel, const Socket& answers, Work& work,
                                 std::optional<Error> refusal) try {
  const CallOutcome& outcome = channel.progress().call;
  if (const Ticket ticket = work.route.use.ticket; outcome.ticket.load(ticket) != ticket) {
    if (refusal || !work.answer) return refusal;
    raise(ErrorKind::invalid_data, "the worker left none");
  }
  const std::size_t size = outcome.size;
  const std::span room = channel.answer_room();
  RemoteAnswer answer =
      size <= room.size() ? copy_of_answer(room.first(size)) : map_answer(answers, size);
  answer.elapsed = std::chrono::nanoseconds(outcome.nanoseconds);
  if (outcome.raised != 0) {
    const std::string_view letters(reinterpret_cast<const char*>(answer.contents.data()), size);
    refusal = {ErrorKind::exception, std::string(letters.substr(0, letters.find('\0'))),
               /*may_have_run=*/true};
  }
  if (work.answer) *work.answer = std::move(answer);
  return refusal;
} catch (const Error& error) {
  return Error(error.kind(), text("the call's answer was lost: {}", error.what()),
               /*may_have_run=*/true);
}

}  // namespace outlive::detail
