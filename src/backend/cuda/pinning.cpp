#include "backend/cuda/pinning.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "backend/cuda/driver.hpp"
#include "core/format.hpp"

namespace outlive::detail::cuda {
namespace {

// A range that is not reached directly.
struct IndirectRange {
  CUdeviceptr begin;
  CUdeviceptr alias;  // 0 if it is pageable.
};

// On most machines there are none, and this is all that a look-up costs.
std::atomic<bool> any_indirect{false};

struct IndirectRanges {
  std::mutex mutex;
  std::map<CUdeviceptr, IndirectRange> by_end;
};

IndirectRanges& indirect_ranges() {
  static auto& ranges = *new IndirectRanges;  // Threads may outlive static objects.
  return ranges;
}

std::optional<IndirectRange> find_indirect(const void* address) {
  if (!any_indirect.load(std::memory_order_acquire)) return std::nullopt;
  auto& [mutex, by_end] = indirect_ranges();
  const std::scoped_lock lock(mutex);
  const auto found = by_end.upper_bound(device_pointer(address));
  if (found == by_end.end() || found->second.begin > device_pointer(address)) return std::nullopt;
  return found->second;
}

}  // namespace

Reach reach_of(const void* address) {
  const auto range = find_indirect(address);
  return !range ? Reach::direct : range->alias != 0 ? Reach::aliased : Reach::pageable;
}

void* device_address(const void* address) {
  const auto range = find_indirect(address);
  if (!range) return const_cast<void*>(address);
  if (range->alias == 0) {
    raise(ErrorKind::out_of_memory, "a kernel needs host memory that the driver refused to pin");
  }
  return reinterpret_cast<void*>(range->alias + (device_pointer(address) - range->begin));
}

Pin::Pin(int ordinal, std::span<std::byte> memory, Protection protection, Need need)
    : memory_(memory.data()) {
  const bool read_only = protection == Protection::read;
  const bool same_address =
      attribute(ordinal, CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0;
  CUresult result = CUDA_ERROR_NOT_SUPPORTED;
  if (!read_only ||
      attribute(ordinal, CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED) != 0) {
    const unsigned access = read_only ? CU_MEMHOSTREGISTER_READ_ONLY : 0;
    result =
        driver().cuMemHostRegister(memory_, memory.size(), CU_MEMHOSTREGISTER_DEVICEMAP | access);
  }
  CUdeviceptr alias = 0;
  if (result == CUDA_SUCCESS && !same_address) {
    result = driver().cuMemHostGetDevicePointer(&alias, memory_, 0);
    if (result != CUDA_SUCCESS) driver().cuMemHostUnregister(memory_);
  }
  // An error of the whole context comes again with the next call, so none is lost here.
  if (need == Need::required) check(result, "pin host memory");
  if (result == CUDA_SUCCESS) reach_ = same_address ? Reach::direct : Reach::aliased;
  if (reach_ == Reach::direct) return;
  const IndirectRange range{device_pointer(memory_), reach_ == Reach::aliased ? alias : 0};
  auto& [mutex, by_end] = indirect_ranges();
  const std::scoped_lock lock(mutex);
  by_end.emplace(range.begin + memory.size(), range);
  any_indirect = true;
}

Pin::~Pin() {
  if (reach_ != Reach::pageable) driver().cuMemHostUnregister(memory_);
  if (reach_ == Reach::direct) return;
  auto& [mutex, by_end] = indirect_ranges();
  const std::scoped_lock lock(mutex);
  by_end.erase(by_end.upper_bound(device_pointer(memory_)));
}

}  // namespace outlive::detail::cuda
