#pragma once

#include <span>

#include "backend/capture.hpp"
#include "backend/cuda/scratch.hpp"

namespace outlive::detail::cuda {

using Event = Owned<CUevent, &DriverApi::cuEventDestroy>;

// A card without 64-bit stream writes has its marks written by a host function.
enum class MarkWriter : bool { host, device };

class CudaStream final : public Stream {
 public:
  CudaStream(Priority priority, std::span<const Event> events, MarkWriter mark_writer);

  // A stream that only captures graphs.
  CudaStream();
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  CUstream handle() const { return stream_.get(); }
  bool rehearsing() const { return rehearsing_; }
  bool captures() const { return captures_; }

  void record(Slot slot) override;
  void wait(Slot slot) override;
  void mark(Mark& mark, Ticket ticket) override;
  void mark_from_host(Mark& mark, Ticket ticket) override;
  void synchronize() override;
  bool holds(const View& condition) override;
  void rehearse(const std::function<void()>& issue) override;

 private:
  Owned<CUstream, &DriverApi::cuStreamDestroy> stream_;
  std::span<const Event> events_;
  MarkWriter mark_writer_ = MarkWriter::host;
  bool rehearsing_ = false;
  bool captures_ = false;
};

// Waits for the work so far on all streams that run jobs, before something goes that it may use.
// Synchronising the context would break any capture that another thread has open.
void await_all_streams() noexcept;

// To put work on. After this the command can no longer move to another thread, so plans and kernels
// are best fetched first.
inline const CudaStream& stream_of(const Call& call) {
  call.may_move = false;
  return static_cast<const CudaStream&>(call.stream);
}

// Comes first in a command that waits for its stream, or whose library does. A rehearsal cannot
// wait, so there the command does nothing; a graph runs it between its captured parts.
[[nodiscard]] inline bool may_synchronize(const Call& call) {
  call.before_blocking();
  if (stream_of(call).captures()) throw NotCapturable();
  return !stream_of(call).rehearsing();
}

}  // namespace outlive::detail::cuda
