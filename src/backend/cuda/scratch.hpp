#pragma once

// Memory of a worker's own, such as a library's workspace.

#include <vector>

#include "backend/cuda/driver.hpp"

namespace outlive::detail::cuda {

class Scratch {
 public:
  explicit Scratch(std::size_t size) {
    check(api_.cuMemAlloc(&address_, size), "allocate a workspace");
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { api_.cuMemFree(address_); }

  void* get() const { return reinterpret_cast<void*>(address_); }

 private:
  const DriverApi& api_ = driver();
  CUdeviceptr address_ = 0;
};

// Workspaces for captured commands that never run at the same time. Each lives for as long as some
// graph uses it. CUDA's own allocation nodes would cost every launch, and no loop may hold one.
class Shelf {
 public:
  struct Piece {
    explicit Piece(std::size_t bytes) : memory(bytes), size(bytes) {}

    Scratch memory;
    std::size_t size;
    bool lent = false;
  };

  // What serves each `Temporary` of this thread, while it captures a command.
  static inline thread_local Shelf* current = nullptr;

  // Throws NotCapturable past `max_size`.
  std::shared_ptr<Piece> lend(std::size_t size);

  std::size_t max_size = 0;

 private:
  std::vector<std::weak_ptr<Piece>> pieces_;
};

// For the work that is put on `stream` while it lives. Neither end waits for the device.
//
// On a card without memory pools each stream keeps its pieces for reuse, and the constructor waits
// for the stream on the rare occasions when it frees them.
class Temporary {
 public:
  // Once for each engine.
  static void set_up(int ordinal);

  // Frees what is kept for a stream whose work has ended.
  static void forget(CUstream stream);

  Temporary(CUstream stream, std::size_t size);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  void* get() const { return piece_ ? piece_->memory.get() : reinterpret_cast<void*>(address_); }

 private:
  const DriverApi& api_ = driver();
  CUstream stream_;
  CUdeviceptr address_ = 0;
  std::shared_ptr<Shelf::Piece> piece_;
};

}  // namespace outlive::detail::cuda
