#pragma once

#include <memory>

#include "backend/cuda/driver.hpp"
#include "backend/cuda/kernel.hpp"
#include "backend/engine.hpp"
#include "backend/kernel_table.hpp"

namespace outlive::detail::cuda {

std::unique_ptr<Engine> make_engine(const Channel& channel, int ordinal);

std::unique_ptr<LibraryActor> start_memory(const Boot& boot);
std::unique_ptr<LibraryActor> start_jit(KernelTable<Kernel>& kernels);
std::unique_ptr<LibraryActor> start_blas(const Boot& boot);
std::unique_ptr<LibraryActor> start_blaslt(const Boot& boot);
std::unique_ptr<LibraryActor> start_dnn(const Boot& boot);
std::unique_ptr<LibraryActor> start_fft(const Boot& boot);
std::unique_ptr<LibraryActor> start_random(const Boot& boot);
std::unique_ptr<LibraryActor> start_solver(const Boot& boot);
std::unique_ptr<LibraryActor> start_sparse(const Boot& boot);
std::unique_ptr<LibraryActor> start_tensor(const Boot& boot);
std::unique_ptr<LibraryActor> start_cutensor(const Boot& boot);
std::unique_ptr<LibraryActor> start_custom();
std::unique_ptr<LibraryActor> start_collective(const Boot& boot);

std::shared_ptr<Capturer> make_capturer(const Boot& boot, Stream& lane);

// These need no device. They throw `unavailable`.
void load_cublas();
void load_cublaslt();
void load_cudnn();
void load_cufft();
void load_cusolver();
void load_cusparse();
void load_cutensor();
void load_nccl();
void load_nvrtc();

}  // namespace outlive::detail::cuda
