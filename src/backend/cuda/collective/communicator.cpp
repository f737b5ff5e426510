#include "backend/cuda/collective/communicator.hpp"

#include <nccl.h>

#include <bit>

#include "backend/cuda/capture_gate.hpp"
#include "backend/cuda/libraries.hpp"
#include "core/format.hpp"
#include "os/waiting.hpp"

namespace outlive::detail::cuda {
namespace {

using namespace std::chrono_literals;

struct Nccl {
  SharedLibrary library = toolkit_library(Toolkit::nccl);
  OUTLIVE_IMPORT(ncclAllGather);
  OUTLIVE_IMPORT(ncclAllReduce);
  OUTLIVE_IMPORT(ncclBroadcast);
  OUTLIVE_IMPORT(ncclCommAbort);
  OUTLIVE_IMPORT(ncclCommFinalize);
  OUTLIVE_IMPORT(ncclCommGetAsyncError);
  OUTLIVE_IMPORT(ncclCommInitRankConfig);
  OUTLIVE_IMPORT(ncclGetErrorString);
  OUTLIVE_IMPORT(ncclGetLastError);
  OUTLIVE_IMPORT(ncclGetUniqueId);
  OUTLIVE_IMPORT(ncclGroupEnd);
  OUTLIVE_IMPORT(ncclGroupStart);
  OUTLIVE_IMPORT(ncclRecv);
  OUTLIVE_IMPORT(ncclReduce);
  OUTLIVE_IMPORT(ncclReduceScatter);
  OUTLIVE_IMPORT(ncclSend);
};

const Nccl& nccl() {
  static const auto& loaded = *new Nccl;  // Threads may outlive static objects.
  return loaded;
}

bool is_failure(ncclResult_t result) { return result != ncclSuccess && result != ncclInProgress; }

// A peer that has gone shows as an error of the network.
void check_result(ncclResult_t result) {
  if (!is_failure(result)) return;
  raise(result == ncclRemoteError || result == ncclSystemError ? ErrorKind::aborted
                                                               : ErrorKind::library_error,
        "NCCL: {}: {}", nccl().ncclGetErrorString(result), nccl().ncclGetLastError(nullptr));
}

ncclResult_t state_of(ncclComm_t handle) {
  ncclResult_t state = ncclSuccess;
  const ncclResult_t result = nccl().ncclCommGetAsyncError(handle, &state);
  return result == ncclSuccess ? state : result;
}

ncclDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return ncclFloat64;
    case DType::f32: return ncclFloat32;
    case DType::f16: return ncclFloat16;
    case DType::bf16: return ncclBfloat16;
    case DType::i8: return ncclInt8;
    case DType::i32: return ncclInt32;
    case DType::u32: return ncclUint32;
    case DType::i64: return ncclInt64;
    case DType::u64: return ncclUint64;
    default: return ncclUint8;
  }
}

// What is only moved goes as bytes.
ncclResult_t enqueue(const Exchange& exchange, ncclComm_t handle, CUstream stream) {
  constexpr std::array reductions{ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg};
  const ncclRedOp_t reduction = reductions.at(static_cast<std::size_t>(exchange.reduction));
  const View& any = exchange.any();
  const ncclDataType_t type = type_of(any.dtype());
  const std::size_t count = any.size();
  const std::size_t bytes = count * size_of(any.dtype());
  const char* from = address(any);
  char* to = address(exchange.to.value_or(any));
  const Nccl& api = nccl();
  switch (exchange.opcode) {
    case Opcode::all_reduce:
      return api.ncclAllReduce(from, to, count, type, reduction, handle, stream);
    case Opcode::broadcast:
      return api.ncclBroadcast(from, to, bytes, ncclUint8, exchange.peer, handle, stream);
    case Opcode::reduce_to_root:
      return api.ncclReduce(from, to, count, type, reduction, exchange.peer, handle, stream);
    case Opcode::all_gather: return api.ncclAllGather(from, to, bytes, ncclUint8, handle, stream);
    case Opcode::reduce_scatter:
      return api.ncclReduceScatter(from, to, exchange.to->size(), type, reduction, handle, stream);
    case Opcode::send: return api.ncclSend(from, bytes, ncclUint8, exchange.peer, handle, stream);
    default: return api.ncclRecv(to, bytes, ncclUint8, exchange.peer, handle, stream);
  }
}

}  // namespace

void load_nccl() { nccl(); }

Address new_nccl_address() {
  ncclUniqueId id{};
  check_result(nccl().ncclGetUniqueId(&id));
  return std::bit_cast<Address>(id);
}

Communicator::Communicator(const Connect& join) : board_(join.noticeboard()) {
  CUcontext context = nullptr;
  check(driver().cuCtxGetCurrent(&context), "find the context");
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  try {
    const CaptureGate alone(CaptureGate::Side::context);
    check_result(nccl().ncclCommInitRankConfig(&handle_, join.terms.size,
                                               std::bit_cast<ncclUniqueId>(join.addresses.front()),
                                               join.terms.rank, &config));
    await(never);
  } catch (...) {
    abort();
    throw;
  }
  watcher_ = std::jthread([this, context](const std::stop_token& stop) { watch(stop, context); });
}

Communicator::~Communicator() {
  watcher_ = {};
  abort();
}

void Communicator::abort() {
  const std::scoped_lock lock(mutex_);
  if (handle_ != nullptr) nccl().ncclCommAbort(std::exchange(handle_, nullptr));
}

// The word is set before the abort, so whatever that cuts short is seen to have failed.
void Communicator::watch(const std::stop_token& stop, CUcontext context) {
  driver().cuCtxSetCurrent(context);
  for (; !stop.stop_requested() && board_.ended == 0; std::this_thread::sleep_for(5ms)) {
    const std::scoped_lock lock(mutex_);
    if (is_failure(state_of(handle_))) board_.ended = 1;
  }
  if (board_.ended != 0) abort();
}

void Communicator::await(Clock::time_point limit) {
  const auto settled = [&] {
    const std::scoped_lock lock(mutex_);
    if (handle_ == nullptr) throw epoch_ended.error(0, 1);
    const ncclResult_t state = state_of(handle_);
    check_result(state);
    if (board_.ended != 0) throw epoch_ended.error(0, 1);
    return state == ncclSuccess;
  };
  nap_until(settled, limit);
}

void Communicator::issue(std::span<const Exchange> exchanges, CUstream stream) try {
  std::unique_lock lock(mutex_);
  if (handle_ == nullptr) throw epoch_ended.error(0, 1);
  check_result(nccl().ncclGroupStart());
  ncclResult_t result = ncclSuccess;
  for (const Exchange& exchange : exchanges) {
    if (!is_failure(result)) result = enqueue(exchange, handle_, stream);
  }
  const ncclResult_t closing = nccl().ncclGroupEnd();
  lock.unlock();
  check_result(is_failure(result) ? result : closing);
  await(never);
} catch (...) {
  // NCCL's own thread may yet launch these, on buffers that their job is about to let go of.
  board_.ended = 1;
  abort();
  throw;
}

void Communicator::finish() {
  std::unique_lock lock(mutex_);
  if (handle_ == nullptr) return;
  check_result(nccl().ncclCommFinalize(handle_));
  lock.unlock();
  await(after(2s));
}

}  // namespace outlive::detail::cuda
