#pragma once

#include "backend/cuda/driver.hpp"
#include "os/forks.hpp"

namespace outlive::detail::cuda {

// A hold on the primary context, which CUDA's libraries and other frameworks in the process share.
class Context {
 public:
  explicit Context(int ordinal) : device_(device_at(ordinal)) {
    check(driver().cuDevicePrimaryCtxRetain(&context_, device_), "create a context");
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() {
    if (usable()) driver().cuDevicePrimaryCtxRelease(device_);
  }

  CUcontext get() const { return context_; }

  // CUDA does not cross a fork.
  bool usable() const { return !owner_process_.has_forked(); }

  void enter() const { check(driver().cuCtxSetCurrent(context_), "enter the context"); }

 private:
  OwnerProcess owner_process_;
  CUdevice device_;
  CUcontext context_ = nullptr;
};

}  // namespace outlive::detail::cuda
