#include "worker/libraries.hpp"

#include "backend/keeper.hpp"

namespace outlive::detail {

void Libraries::start(Library library) {
  Member& member = members_[static_cast<std::size_t>(library)];
  const std::scoped_lock lock(member.mutex);
  if (!member.state) launch(library, member);
}

void Libraries::launch(Library library, Member& member) {
  LibraryState state;
  try {
    member.actor = starter_(library);
  } catch (const std::exception& error) {
    state = state_after(error);
  }
  member.state = state;
  listener_(library, state);
}

void Libraries::issue(Opcode opcode, Reader fields, const Call& call) {
  const Library library = row(opcode).library;
  Member& member = members_[static_cast<std::size_t>(library)];
  std::unique_lock lock(member.mutex, std::try_to_lock);
  if (!lock) {
    call.before_blocking();  // The actor is busy with a slow command of another lane.
    outside_capture(
        [&] { lock.lock(); });  // That command may be waiting for all captures to close.
  }
  if (!member.actor) {
    throw unavailable(library, member.state.value_or(LibraryState{LibraryStatus::failed_to_start}));
  }
  try {
    member.actor->issue(opcode, fields, call);
  } catch (const BrokenHandle& error) {
    ++restarts_;
    member.actor.reset();
    if (member.budget.draw(Clock::now())) {
      launch(library, member);
    } else {
      member.state = {LibraryStatus::poisoned, error.what()};
      listener_(library, *member.state);
    }
    throw;
  }
}

}  // namespace outlive::detail
