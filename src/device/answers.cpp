#include "device/answers.hpp"

#include "command/control.hpp"
#include "core/format.hpp"
#include "device/remote.hpp"

namespace outlive::detail {

std::optional<Error> take_answer(const Socket& answers, Work& work, std::optional<Error> refusal) {
  CallOutcome answer;
  File file;
  // The job ran alone, so no later job's answer can be there.
  if (answers.receive(answer, Blocking::no, &file) != Traffic::moved ||
      answer.ticket != work.route.use.ticket) {
    if (refusal || !work.answer) return refusal;
    return Error(ErrorKind::library_error, "the worker sent no answer", /*may_have_run=*/true);
  }
  try {
    if (!file) raise(ErrorKind::unavailable, "this process has no file descriptor left");
    const FileContents contents(file);
    if (work.answer) *work.answer = {contents, std::chrono::nanoseconds(answer.nanoseconds)};
    if (answer.raised == 0) return refusal;
    const std::string_view letters(reinterpret_cast<const char*>(contents.bytes().data()),
                                   contents.bytes().size());
    return Error(ErrorKind::exception, std::string(letters.substr(0, letters.find('\0'))),
                 /*may_have_run=*/true);
  } catch (const Error& error) {
    return Error(error.kind(), text("the call's answer was lost: {}", error.what()),
                 /*may_have_run=*/true);
  }
}

}  // namespace outlive::detail
