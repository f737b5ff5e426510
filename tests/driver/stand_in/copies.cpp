// Copies, fills and stores that a stream makes without a kernel.

#include <algorithm>
#include <atomic>
#include <cstring>

#include "driver/stand_in/memory.hpp"
#include "driver/stand_in/streams.hpp"

namespace stand_in {
namespace {

// The driver takes this much from pageable memory without waiting for the stream.
constexpr std::size_t largest_inline_copy = 64 << 10;

void copy(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  std::byte* target = copy_operand(to, size, Use::write);
  const std::byte* source = copy_operand(from, size, Use::read);
  if (target != nullptr && source != nullptr)
    return enqueue(stream, [=] { std::memmove(target, source, size); });
  note("pageable_copies", static_cast<std::int64_t>(size));
  if (source == nullptr) source = reinterpret_cast<const std::byte*>(from);
  if (target != nullptr && size <= largest_inline_copy && !is_capturing(stream)) {
    return enqueue(stream, [target, bytes = std::vector(source, source + size)] {
      std::ranges::copy(bytes, target);
    });
  }
  drain(stream);
  std::memmove(target != nullptr ? target : reinterpret_cast<std::byte*>(to), source, size);
}

template <class Word>
void fill(CUdeviceptr to, Word value, std::size_t count, CUstream stream) {
  std::byte* target = copy_operand(to, count * sizeof(Word), Use::write);
  require(target != nullptr, CUDA_ERROR_INVALID_VALUE);
  enqueue(stream, [=] { std::fill_n(reinterpret_cast<Word*>(target), count, value); });
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return call_in_context([&] { copy(to, from, size, stream); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, std::size_t size, CUstream stream) {
  return call_in_context([&] { copy(reinterpret_cast<CUdeviceptr>(to), from, size, stream); });
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D*, CUstream) { return CUDA_ERROR_NOT_SUPPORTED; }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, std::size_t count, CUstream stream) {
  return call_in_context([&] { fill(to, value, count, stream); });
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, std::size_t count,
                          CUstream stream) {
  return call_in_context([&] { fill(to, value, count, stream); });
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, std::size_t count, CUstream stream) {
  return call_in_context([&] { fill(to, value, count, stream); });
}

CUresult cuStreamWriteValue64(CUstream stream, CUdeviceptr to, cuuint64_t value,
                              unsigned /*flags*/) {
  return call_in_context([&] {
    require(attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS) != 0,
            CUDA_ERROR_NOT_SUPPORTED);
    enqueue(stream, [=] {
      std::atomic_ref(*reinterpret_cast<cuuint64_t*>(reach(to, sizeof value, Use::write))) = value;
    });
  });
}
