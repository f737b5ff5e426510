#pragma once

#include <span>

#include "backend/cuda/driver.hpp"
#include "backend/engine.hpp"

namespace outlive::detail::cuda {

using Event = Owned<CUevent, &DriverApi::cuEventDestroy>;

class CudaStream final : public Stream {
 public:
  CudaStream(Priority priority, std::span<const Event> events);
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;
  ~CudaStream() override;

  CUstream handle() const { return stream_.get(); }
  bool rehearsing() const { return rehearsing_; }

  void record(Slot slot) override;
  void wait(Slot slot) override;
  void mark(Mark& mark, Ticket ticket) override;
  void mark_from_host(Mark& mark, Ticket ticket) override;
  void synchronize() override;
  void rehearse(const std::function<void()>& issue) override;

 private:
  Owned<CUstream, &DriverApi::cuStreamDestroy> stream_;
  std::span<const Event> events_;
  bool rehearsing_ = false;
};

inline const CudaStream& stream_of(const Call& call) {
  return static_cast<const CudaStream&>(call.stream);
}

}  // namespace outlive::detail::cuda
