#include "os/file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/format.hpp"

namespace outlive::detail {

void raise_errno(std::string_view action) {
  const int code = errno;
  raise(code == ENOMEM ? ErrorKind::out_of_memory : ErrorKind::unavailable, "cannot {}: {}", action,
        std::generic_category().message(code));
}

File::~File() {
  if (!*this) return;
  const ForkGuard guard;
  close_in_forks(descriptor_, false);
  ::close(descriptor_);
}

File File::in_memory(const char* name, std::int64_t size) {
  const ForkGuard guard;
  File file(::memfd_create(name, MFD_CLOEXEC));
  if (!file || ::ftruncate(file.get(), size) != 0) raise_errno("create shared memory");
  return file;
}

File File::holding(std::string_view bytes) {
  File file = in_memory("outlive-data", 0);
  if (::pwrite(file.get(), bytes.data(), bytes.size(), 0) != std::ssize(bytes)) {
    raise_errno("write to shared memory");
  }
  return file;
}

File File::duplicate_of(int descriptor, int at_least) {
  const ForkGuard guard;
  File copy(::fcntl(descriptor, F_DUPFD_CLOEXEC, at_least));
  if (!copy) raise_errno("duplicate a file descriptor");
  return copy;
}

std::string File::read_all() const {
  struct stat status{};
  if (::fstat(get(), &status) != 0) raise_errno("read a file");
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  if (::pread(get(), bytes.data(), bytes.size(), 0) != status.st_size) {
    raise_errno("read a file");
  }
  return bytes;
}

}  // namespace outlive::detail
