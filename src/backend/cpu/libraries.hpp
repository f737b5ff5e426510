#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backend/engine.hpp"
#include "backend/kernel_table.hpp"
#include "core/layout.hpp"

namespace outlive::detail::cpu {

// A shared object. It is opened by its first launch, so that a constructor that crashes is that
// job's fault.
class Kernel {
 public:
  using Entry = void(const std::uint32_t* grid, const std::uint32_t* block,
                     const std::byte* arguments, std::size_t first_block, std::size_t last_block);

  explicit Kernel(std::string binary) : binary_(std::move(binary)) {}
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  // Opens it if it is not open yet. Throws if that fails.
  Entry* load();

  // Runs all blocks, on all cores. `arguments` are laid out like the members of a struct.
  void run(const std::array<std::uint32_t, 3>& grid, const std::array<std::uint32_t, 3>& block,
           std::span<const std::byte> arguments);

 private:
  std::string binary_;
  std::mutex mutex_;
  File file_;
  void* handle_ = nullptr;
  Entry* entry_ = nullptr;
};

class StridedKernels;

std::unique_ptr<LibraryActor> start_memory();
std::unique_ptr<LibraryActor> start_jit(KernelTable<Kernel>& kernels);
std::unique_ptr<LibraryActor> start_blas();
std::unique_ptr<LibraryActor> start_blaslt(StridedKernels& kernels);
std::unique_ptr<LibraryActor> start_dnn(StridedKernels& kernels);
std::unique_ptr<LibraryActor> start_fft();
std::unique_ptr<LibraryActor> start_random();
std::unique_ptr<LibraryActor> start_solver();
std::unique_ptr<LibraryActor> start_sparse();
std::unique_ptr<LibraryActor> start_tensor(StridedKernels& kernels);
std::unique_ptr<LibraryActor> start_custom();
std::unique_ptr<LibraryActor> start_collective();

// A zeroed, row-major array of the worker's own, with a view of it.
template <Element T>
struct Dense {
  explicit Dense(const Shape& shape)
      : values(static_cast<std::size_t>(checked_bytes(dtype_of<T>, shape)) / sizeof(T)),
        view(view_at(values.data(), dtype_of<T>, shape)) {}
  Dense(Dense&&) noexcept = default;
  Dense& operator=(Dense&&) noexcept = default;

  std::vector<T> values;
  View view;
};

// Runs a Copy on all cores.
void copy_now(const View& from, const View& to);

// Runs a Cast on the calling thread.
void cast_now(const View& from, const View& to);

// What `view` holds now, as a row-major array of T.
template <Element T>
Dense<T> dense_copy(const View& view) {
  Dense<T> copy(view.shape());
  cast_now(view, copy.view);
  return copy;
}

}  // namespace outlive::detail::cpu
