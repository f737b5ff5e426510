#pragma once

#include <atomic>
#include <mutex>

#include <outlive/llm.hpp>

namespace outlive::detail::llm {

using outlive::llm::Finish;
using outlive::llm::Piece;
using outlive::llm::Request;
using outlive::llm::Sample;
using outlive::llm::Token;

// Carries one request's answer from the engine's thread to its reader. Any thread may call.
class Channel {
 public:
  // These three only take note, and `wake` then tells the reader. After the end they do nothing.
  void add(Sample sample);
  void finish(Finish finish);
  void fail(const Error& error);

  // A continuation may run inside this, so the caller holds no lock.
  void wake();

  Future<Piece> next();

  bool ended() const { return ended_; }

 private:
  std::recursive_mutex mutex_;  // Such a continuation may call `next`.
  std::atomic<bool> ended_{false};
  Piece unread_;
  std::optional<Error> error_;
  std::optional<Promise<Piece>> reader_;
};

}  // namespace outlive::detail::llm
