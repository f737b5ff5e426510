#include "backend/cuda/memory.hpp"

#include "backend/cuda/pinning.hpp"
#include "backend/cuda/staging.hpp"
#include "backend/cuda/status.hpp"
#include "backend/cuda/stream.hpp"
#include "backend/cuda/tiles.hpp"
#include "backend/stream_busy.hpp"
#include "backend/walk.hpp"

namespace outlive::detail::cuda {
namespace {

// The driver takes up to this much from pageable memory without waiting for the stream.
constexpr std::int64_t largest_inline_upload = 64 << 10;

void copy_bytes(const void* from, void* to, std::int64_t bytes, const Call& call) {
  check(driver().cuMemcpyAsync(device_pointer(to), device_pointer(from),
                               static_cast<std::size_t>(bytes), stream_of(call).handle()),
        "copy");
}

// Joins neighbours along a packed innermost axis into words of up to 16 bytes.
void widen(Move& move) {
  Walk& walk = move.walk;
  if (!packed_inside(walk, move.size)) return;
  auto sizes = static_cast<std::int64_t>(device_pointer(walk.from) | device_pointer(walk.to)) |
               walk.extents[0] * move.size | 16;
  for (int axis = 1; axis < walk.rank; ++axis) {
    sizes |= walk.from_strides[axis] | walk.to_strides[axis];
  }
  const std::int64_t word = sizes & -sizes;
  walk.count /= word / move.size;
  walk.extents[0] /= word / move.size;
  walk.from_strides[0] = walk.to_strides[0] = word;
  move.size = static_cast<int>(word);
}

}  // namespace

MemoryActor::MemoryActor(const Boot& boot)
    : kernel_(boot, own_source("memory.cuh", "move_elements")),
      tiled_kernel_(boot, own_source("memory_tiles.cuh", "copy_tiles")),
      pages_(boot.ordinal),
      scans_(boot, "status.cuh") {}

void MemoryActor::run(const Upload& command, const Call& call) {
  transfer(command, /*to_host=*/false, call);
}

void MemoryActor::run(const Download& command, const Call& call) {
  transfer(command, /*to_host=*/true, call);
}

// Where kernels cannot take the host's side, which is always row-major, only the driver copies it.
void MemoryActor::transfer(const Copy& command, bool to_host, const Call& call) {
  const View& host = to_host ? command.to : command.from;
  const Reach reach = reach_of(address(host));
  if (reach == Reach::direct || host.size() == 0) return run(command, call);
  const std::int64_t bytes = host.size() * element_size(host.dtype());
  if (reach == Reach::pageable && (to_host || bytes > largest_inline_upload)) {
    if (!may_synchronize(call)) return;
    if (driver().cuStreamQuery(stream_of(call).handle()) == CUDA_ERROR_NOT_READY)
      throw StreamBusy();
  }
  if (to_host) {
    const Staged from(*this, call, command.from, Access::read);
    copy_bytes(address(from.view()), address(host), bytes, call);
  } else {
    const Staged to(*this, call, command.to, Access::write);
    copy_bytes(address(host), address(to.view()), bytes, call);
    to.finish();
  }
}

void MemoryActor::run(const Copy& command, const Call& call) {
  Move move{.size = static_cast<int>(element_size(command.to.dtype())),
            .walk = plan_walk(command.from, command.to)};
  const Walk& walk = move.walk;
  if (walk.count == 0) return;
  if (walk.rank == 1 && packed_inside(walk, move.size)) {
    return copy_bytes(walk.from, walk.to, walk.count * move.size, call);
  }
  widen(move);
  if (const auto tiles = plan_tiles(walk, move.size)) {
    return tiled_kernel_.launch(call, geometry_of(*tiles), *tiles);
  }
  launch(move, call);
}

void MemoryActor::run(const Fill& command, const Call& call) {
  Move move{.kind = Move::Kind::fill,
            .size = static_cast<int>(element_size(command.to.dtype())),
            .walk = plan_walk(command.to, command.to)};
  if (move.walk.count == 0) return;
  Internals::store(command.value, command.to.dtype(), move.pattern);
  if (move.walk.rank > 1 || !packed_inside(move.walk, move.size) || move.size > 4) {
    return launch(move, call);
  }
  const CUdeviceptr to = device_pointer(move.walk.to);
  const auto count = static_cast<std::size_t>(move.walk.count);
  const auto word = static_cast<std::uint32_t>(move.pattern[0]);
  CUstream stream = stream_of(call).handle();
  switch (move.size) {
    case 1: return check(driver().cuMemsetD8Async(to, word & 0xff, count, stream), "fill");
    case 2: return check(driver().cuMemsetD16Async(to, word & 0xffff, count, stream), "fill");
    default: return check(driver().cuMemsetD32Async(to, word, count, stream), "fill");
  }
}

void MemoryActor::run(const Cast& command, const Call& call) {
  const Move move{.kind = Move::Kind::cast,
                  .from = math_type(command.from.dtype()),
                  .to = math_type(command.to.dtype()),
                  .walk = plan_walk(command.from, command.to)};
  launch(move, call);
}

// An event's time could only be asked for by the worker, which is not in a finished job's path.
void MemoryActor::run(const Stamp& command, const Call& call) {
  kernel_.launch(call, OwnKernel::one_thread(),
                 Move{.kind = Move::Kind::stamp,
                      .walk = {.to = static_cast<char*>(device_address(command.to))}});
}

void MemoryActor::run(const Check& command, const Call& call) {
  scans_.get(call, "scan_status")
      .launch(call, OwnKernel::one_thread(),
              StatusScan{.words = address(command.status),
                         .count = 1,
                         .wide = true,
                         .report = report_of(call),
                         .finding = command.finding});
}

void MemoryActor::launch(const Move& move, const Call& call) {
  kernel_.launch(call, move.walk.count, move);
}

std::unique_ptr<LibraryActor> start_memory(const Boot& boot) {
  return std::make_unique<MemoryActor>(boot);
}

}  // namespace outlive::detail::cuda
