#pragma once

#include <mutex>
#include <thread>

#include "backend/cuda/driver.hpp"
#include "command/collective.hpp"
#include "core/time.hpp"

struct ncclComm;

namespace outlive::detail::cuda {

Address new_nccl_address();

// One epoch of NCCL. It is nonblocking, since only such a one may be aborted at any moment, and a
// thread of its own does that when the noticeboard says so. One other thread at a time.
class Communicator {
 public:
  explicit Communicator(const Connect& join);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator();

  Noticeboard& board() const { return board_; }

  // Returns when their kernels are on the stream. An abort ends those as if all had gone well.
  void issue(std::span<const Exchange> exchanges, CUstream stream);

  // Lets what it has sent reach the others.
  void finish();

 private:
  void watch(const std::stop_token& stop, CUcontext context);
  void await(Clock::time_point limit);
  void abort();

  Noticeboard& board_;
  std::mutex mutex_;  // Around each call of NCCL.
  ncclComm* handle_ = nullptr;
  std::jthread watcher_;
};

}  // namespace outlive::detail::cuda
