#include "driver/stand_in/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <map>
#include <mutex>
#include <utility>

namespace stand_in {
namespace {

struct Range {
  enum class Kind : std::uint8_t { mapped, pinned, allocated };

  Kind kind;
  std::byte* host;
  std::size_t size;
  unsigned access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;

  bool allows(Use use) const {
    return use == Use::read ? access != CU_MEM_ACCESS_FLAGS_PROT_NONE
                            : access == CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  }
};

std::mutex ranges_mutex;
std::map<CUdeviceptr, Range> ranges;  // By their address on the device.

// Where host pointers are not valid on the device, it has pinned memory at this distance from them.
constexpr CUdeviceptr alias_distance = CUdeviceptr{1} << 56;

CUdeviceptr pinned_address(const void* host) {
  const bool same = attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) != 0;
  return reinterpret_cast<CUdeviceptr>(host) + (same ? 0 : alias_distance);
}

// Null if `address` is in no range.
std::byte* look_up(CUdeviceptr address, std::size_t size, Use use, CUresult if_forbidden) {
  const std::scoped_lock lock(ranges_mutex);
  const auto above = ranges.upper_bound(address);
  if (above == ranges.begin()) return nullptr;
  const auto& [begin, range] = *std::prev(above);
  if (address >= begin + range.size) return nullptr;
  require(address + size <= begin + range.size && range.allows(use), if_forbidden);
  return range.host + (address - begin);
}

// Refuses if the ranges of this kind would then take more than the setting `limit`.
void add_range(CUdeviceptr address, const Range& range, std::string_view limit) {
  const std::scoped_lock lock(ranges_mutex);
  std::size_t total = range.size;
  for (const auto& [begin, each] : ranges) total += each.kind == range.kind ? each.size : 0;
  const bool fits = std::cmp_less_equal(total, setting(limit, INT64_MAX));
  if (!fits) note("refusals", CUDA_ERROR_OUT_OF_MEMORY);
  require(fits, CUDA_ERROR_OUT_OF_MEMORY);
  require(ranges.emplace(address, range).second, CUDA_ERROR_INVALID_VALUE);
}

Range remove_range(CUdeviceptr address) {
  const std::scoped_lock lock(ranges_mutex);
  const auto entry = ranges.extract(address);
  require(!entry.empty(), CUDA_ERROR_INVALID_VALUE);
  return entry.mapped();
}

std::byte* map_pages(CUdeviceptr at, std::size_t size, int protection, int flags, int file = -1) {
  const int sharing = file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
  void* pages = ::mmap(reinterpret_cast<void*>(at), size, protection, flags | sharing, file, 0);
  require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
  return static_cast<std::byte*>(pages);
}

CUdeviceptr allocate(std::size_t size) {
  std::byte* pages = map_pages(0, size, PROT_READ | PROT_WRITE, 0);
  const auto address = reinterpret_cast<CUdeviceptr>(pages);
  add_range(address, {Range::Kind::allocated, pages, size}, "alloc_limit");
  return address;
}

bool host_may_write(const void* pointer) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (address < std::stoull(line.substr(line.find('-') + 1), nullptr, 16))
      return line[line.find(' ') + 2] == 'w';
  }
  return false;
}

std::size_t card_size() {
  return static_cast<std::size_t>(setting("memory", std::int64_t{8} << 30));
}
std::size_t granularity() { return static_cast<std::size_t>(setting("granularity", 2 << 20)); }

void require_pools() {
  require(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0, CUDA_ERROR_NOT_SUPPORTED);
}

void require_hints() {
  require(attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0, CUDA_ERROR_INVALID_DEVICE);
}

}  // namespace

std::byte* reach(CUdeviceptr address, std::size_t size, Use use) {
  std::byte* host = look_up(address, size, use, CUDA_ERROR_ILLEGAL_ADDRESS);
  require(host != nullptr, CUDA_ERROR_ILLEGAL_ADDRESS);
  return host;
}

std::byte* copy_operand(CUdeviceptr address, std::size_t size, Use use) {
  std::byte* host = look_up(address, size, use, CUDA_ERROR_INVALID_VALUE);
  return host != nullptr ? host
                         : look_up(address + alias_distance, size, use, CUDA_ERROR_INVALID_VALUE);
}

void overwrite_all_in_reach() {
  const std::scoped_lock lock(ranges_mutex);
  for (const auto& [address, range] : ranges) {
    if (range.allows(Use::write)) std::memset(range.host, 0x66, range.size);
  }
}

}  // namespace stand_in

using namespace stand_in;  // NOLINT(google-build-using-namespace)

CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice /*device*/) {
  return call([&] { *bytes = card_size(); });
}

CUresult cuMemGetInfo(std::size_t* free, std::size_t* total) {
  return call_in_context([&] { *free = *total = card_size(); });
}

CUresult cuMemGetAllocationGranularity(std::size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return call([&] { *bytes = granularity(); });
}

// A handle is a descriptor.
CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, std::size_t size,
                     const CUmemAllocationProp*, unsigned long long /*flags*/) {
  return call([&] {
    require(size % granularity() == 0, CUDA_ERROR_INVALID_VALUE);
    const int file = ::memfd_create("stand-in", MFD_CLOEXEC);
    require(file >= 0 && ::ftruncate(file, static_cast<off_t>(size)) == 0,
            CUDA_ERROR_OUT_OF_MEMORY);
    *handle = file;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call([&] { ::close(static_cast<int>(handle)); });
}

CUresult cuMemExportToShareableHandle(void* shared, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType, unsigned long long /*flags*/) {
  return call([&] { *static_cast<int*>(shared) = ::dup(static_cast<int>(handle)); });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* shared,
                                        CUmemAllocationHandleType) {
  return call_in_context([&] {
    *handle =
        ::fcntl(static_cast<int>(reinterpret_cast<std::intptr_t>(shared)), F_DUPFD_CLOEXEC, 0);
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* base, std::size_t size, std::size_t alignment,
                             CUdeviceptr preferred, unsigned long long /*flags*/) {
  return call([&] {
    require(std::cmp_less_equal(size, setting("address_limit", INT64_MAX)),
            CUDA_ERROR_OUT_OF_MEMORY);
    const CUdeviceptr hint = setting("grants_addresses", 1) != 0 ? preferred : 0;
    std::byte* pages = map_pages(hint, size + alignment, PROT_NONE, 0);
    const std::size_t skipped = -reinterpret_cast<CUdeviceptr>(pages) % alignment;
    ::munmap(pages, skipped);
    ::munmap(pages + skipped + size, alignment - skipped);
    *base = reinterpret_cast<CUdeviceptr>(pages + skipped);
  });
}

CUresult cuMemAddressFree(CUdeviceptr base, std::size_t size) {
  return call([&] { ::munmap(reinterpret_cast<void*>(base), size); });
}

CUresult cuMemMap(CUdeviceptr address, std::size_t size, std::size_t /*offset*/,
                  CUmemGenericAllocationHandle handle, unsigned long long /*flags*/) {
  return call_in_context([&] {
    add_range(address,
              {Range::Kind::mapped, reinterpret_cast<std::byte*>(address), size,
               CU_MEM_ACCESS_FLAGS_PROT_NONE},
              "map_limit");
    map_pages(address, size, PROT_READ | PROT_WRITE, MAP_FIXED, static_cast<int>(handle));
  });
}

CUresult cuMemUnmap(CUdeviceptr address, std::size_t size) {
  return call_in_context([&] {
    remove_range(address);
    map_pages(address, size, PROT_NONE, MAP_FIXED);
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, std::size_t /*size*/, const CUmemAccessDesc* access,
                        std::size_t /*count*/) {
  return call_in_context([&] {
    const std::scoped_lock lock(ranges_mutex);
    require(ranges.contains(address), CUDA_ERROR_INVALID_VALUE);
    ranges.at(address).access = access->flags;
  });
}

CUresult cuMemHostRegister(void* host, std::size_t size, unsigned flags) {
  return call_in_context([&] {
    const bool read_only = (flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0;
    require(
        attribute(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) != 0 &&
            (!read_only || attribute(CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED) != 0),
        CUDA_ERROR_NOT_SUPPORTED);
    require(read_only || host_may_write(host), CUDA_ERROR_INVALID_VALUE);
    const unsigned access =
        read_only ? CU_MEM_ACCESS_FLAGS_PROT_READ : CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    add_range(pinned_address(host),
              {Range::Kind::pinned, static_cast<std::byte*>(host), size, access}, "pin_limit");
  });
}

CUresult cuMemHostUnregister(void* host) {
  return call_in_context([&] { remove_range(pinned_address(host)); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned /*flags*/) {
  return call_in_context([&] {
    *address = pinned_address(host);
    require(copy_operand(*address, 1, Use::read) != nullptr, CUDA_ERROR_INVALID_VALUE);
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, std::size_t size) {
  return call_in_context([&] {
    *address = allocate(size);
    note("allocations", static_cast<std::int64_t>(size));
  });
}

// It does not wait, so work that still uses the memory faults.
CUresult cuMemFree(CUdeviceptr address) {
  return call_in_context([&] {
    const Range range = remove_range(address);
    ::munmap(range.host, range.size);
  });
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool* /*pool*/, CUdevice /*device*/) {
  return call(require_pools);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool, CUmemPool_attribute, void* /*value*/) {
  return call(require_pools);
}

CUresult cuMemAllocAsync(CUdeviceptr* address, std::size_t size, CUstream /*stream*/) {
  return call_in_context([&] {
    require_pools();
    *address = allocate(size);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  const CUhostFn free = [](void* pages) {
    ::munmap(pages, remove_range(reinterpret_cast<CUdeviceptr>(pages)).size);
  };
  return cuLaunchHostFunc(stream, free, reinterpret_cast<void*>(address));
}

CUresult cuMemAllocManaged(CUdeviceptr* address, std::size_t size, unsigned /*flags*/) {
  return call_in_context([&] {
    require(attribute(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) != 0, CUDA_ERROR_NOT_SUPPORTED);
    *address = allocate(size);
  });
}

// Hints are checked, and then forgotten.
CUresult cuMemPrefetchAsync(CUdeviceptr, std::size_t, CUmemLocation, unsigned, CUstream) {
  return call_in_context(require_hints);
}

CUresult cuMemAdvise(CUdeviceptr, std::size_t, CUmem_advise, CUmemLocation) {
  return call_in_context(require_hints);
}

CUresult cuMemRangeGetAttribute(void* value, std::size_t /*value_size*/,
                                CUmem_range_attribute which, CUdeviceptr, std::size_t) {
  return call_in_context([&] {
    require_hints();
    *static_cast<int*>(value) = which == CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY ? 0 : CU_DEVICE_INVALID;
  });
}
