#include "os/file_contents.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

namespace outlive::detail {
namespace {

// A process may have only some 65,000 mappings, so they are kept for files that are worth one.
constexpr std::size_t least_mapped_size = 1 << 20;

}  // namespace

FileContents::FileContents(const File& file) {
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) raise_errno("read a file");
  size_ = static_cast<std::size_t>(status.st_size);
  if (size_ < least_mapped_size) {
    const auto read = std::make_shared<std::string>(file.read_all());
    data_ = {read, reinterpret_cast<std::byte*>(read->data())};
    size_ = read->size();
    return;
  }
  void* mapped = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(), 0);
  if (mapped == MAP_FAILED) raise_errno("map a file");
  data_ = {static_cast<std::byte*>(mapped),
           [size = size_](std::byte* start) { ::munmap(start, size); }};
}

}  // namespace outlive::detail
