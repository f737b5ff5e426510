#include "os/address_space.hpp"

#include <sys/mman.h>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

constexpr int reserved = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

int flags(Protection protection) {
  return protection == Protection::read ? PROT_READ : PROT_READ | PROT_WRITE;
}

std::byte* checked(void* address, std::string_view action) {
  if (address == MAP_FAILED) raise_errno(action);
  return static_cast<std::byte*>(address);
}

}  // namespace

AddressSpace::AddressSpace(std::int64_t size, std::uint64_t preferred)
    : base_(
          checked(::mmap(reinterpret_cast<void*>(preferred), static_cast<std::size_t>(size),
                         PROT_NONE, reserved, -1, 0),
                  text("reserve {} of address space, which `ulimit -v` bounds", byte_count(size)))),
      size_(static_cast<std::size_t>(size)) {}

AddressSpace::~AddressSpace() { ::munmap(base_, size_); }

void AddressSpace::map(std::int64_t offset, std::int64_t size, const File& file,
                       std::int64_t file_offset, Protection protection) const {
  const auto length = static_cast<std::size_t>(size);
  checked(::mmap(base_ + offset, length, flags(protection), MAP_SHARED | MAP_FIXED, file.get(),
                 file_offset),
          "map shared memory");
}

void AddressSpace::protect(std::int64_t offset, std::int64_t size, Protection protection) const {
  if (::mprotect(base_ + offset, static_cast<std::size_t>(size), flags(protection)) != 0) {
    raise_errno("change the protection of memory");
  }
}

void AddressSpace::unmap(std::int64_t offset, std::int64_t size) const {
  const auto length = static_cast<std::size_t>(size);
  checked(::mmap(base_ + offset, length, PROT_NONE, reserved | MAP_FIXED, -1, 0), "unmap memory");
}

void AddressSpace::discard(std::int64_t offset, std::int64_t size) const {
  ::madvise(base_ + offset, static_cast<std::size_t>(size), MADV_REMOVE);
}

void AddressSpace::hide_from_forks() const { ::madvise(base_, size_, MADV_DONTFORK); }

void AddressSpace::touch(std::int64_t offset, std::int64_t size) const {
  constexpr std::int64_t smallest_page = 4096;
  const volatile std::byte* bytes = base_ + offset;
  for (std::int64_t at = 0; at < size; at += smallest_page) {
    [[maybe_unused]] const std::byte value = bytes[at];
  }
}

}  // namespace outlive::detail
