#include "llm/scheduling/channel.hpp"

#include "core/format.hpp"

namespace outlive::detail::llm {

void Channel::add(Sample sample) {
  const std::scoped_lock lock(mutex_);
  if (!ended_) unread_.samples.push_back(std::move(sample));
}

void Channel::finish(Finish finish) {
  const std::scoped_lock lock(mutex_);
  if (!ended_.exchange(true)) unread_.finish = finish;
}

void Channel::fail(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (!ended_.exchange(true)) error_ = error;
}

void Channel::wake() {
  const std::scoped_lock lock(mutex_);
  if (!reader_ || (unread_.samples.empty() && !ended_)) return;
  const Promise<Piece> reader = std::move(*reader_);
  reader_.reset();
  if (unread_.samples.empty() && error_) return void(reader.fail(*error_));
  Piece piece{std::exchange(unread_.samples, {}), unread_.finish};
  // A reader that has cancelled its future finds the samples at its next call.
  if (!reader.succeed(piece)) unread_ = std::move(piece);
}

Future<Piece> Channel::next() {
  const std::scoped_lock lock(mutex_);
  if (reader_ && !reader_->state()->ready())
    refuse("a stream has one reader at a time, and another is still waiting");
  Future<Piece> future = reader_.emplace().future();
  wake();
  return future;
}

}  // namespace outlive::detail::llm
