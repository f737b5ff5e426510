#include "os/whole_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "core/format.hpp"
#include "os/resources.hpp"

namespace outlive::detail {
namespace {

// Where `path` leads through any links, also if no file is there yet.
std::filesystem::path end_of_links(std::filesystem::path path) {
  constexpr int max_links = 40;  // As many as Linux follows.
  for (int links = 0; links < max_links; ++links) {
    std::error_code no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = path.parent_path() / next;
  }
  return path;
}

}  // namespace

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (!file_ || ::fstat(file_.get(), &status) != 0) raise_errno("open " + path_.string());
  if (S_ISDIR(status.st_mode)) reject("it is a folder; name the file within it");
  if (!S_ISREG(status.st_mode)) reject("it is not a regular file");
  size_ = static_cast<std::uint64_t>(status.st_size);
}

std::string InputFile::start(std::uint64_t count) const {
  const std::vector<std::byte> bytes = read(0, std::min(count, size_), "the start");
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

void InputFile::reject(const std::string& cause) const {
  raise(ErrorKind::invalid_data, "{}: {}", path_.string(), cause);
}

void InputFile::require(std::uint64_t offset, std::uint64_t count, std::string_view what) const {
  if (offset > size_ || count > size_ - offset) {
    reject(text("it is cut short: {} needs {} bytes from byte {}, but the file has {}", what, count,
                offset, size_));
  }
}

std::vector<std::byte> InputFile::read(std::uint64_t offset, std::uint64_t count,
                                       std::string_view what) const {
  require(offset, count, what);
  std::vector<std::byte> bytes(count);
  for (std::uint64_t done = 0; done < count;) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(file_.get(), &bytes[done], count - done, static_cast<off_t>(offset + done)));
    if (got < 0) raise_errno("read " + path_.string());
    if (got == 0) reject("it shrank while it was read");
    done += got;
  }
  return bytes;
}

void require_memory_for(const std::filesystem::path& path, std::uint64_t bytes) {
  struct sysinfo machine{};
  const std::uint64_t swap = ::sysinfo(&machine) == 0 ? machine.totalswap * machine.mem_unit : 0;
  if (bytes > static_cast<std::uint64_t>(resources().total_memory()) + swap) {
    raise(ErrorKind::out_of_memory, "{}: it has {}, which is more than {}", path.string(),
          byte_count(static_cast<std::int64_t>(bytes)),
          resources().is_memory_limited() ? "the memory limit of this process's cgroup"
                                          : "this machine's memory");
  }
}

void replace_file(const std::filesystem::path& path,
                  std::span<const std::span<const std::byte>> pieces) {
  const std::filesystem::path target = end_of_links(path);
  const std::filesystem::path folder = target.has_parent_path() ? target.parent_path() : ".";
  const std::filesystem::path draft = folder / text(".outlive-{:08x}.part", std::random_device()());
  const std::string action = "write " + path.string();
  struct stat old{};
  const bool exists = ::stat(target.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) raise_errno(action);
  if (exists && !S_ISREG(old.st_mode))
    raise(ErrorKind::unavailable, "{}: it is not a regular file", action);
  const File file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (!file) raise_errno(action);
  try {
    if (exists && ::fchmod(file.get(), old.st_mode & 0777) != 0) raise_errno(action);
    for (std::span<const std::byte> rest : pieces) {
      while (!rest.empty()) {
        const ssize_t written = TEMP_FAILURE_RETRY(::write(file.get(), rest.data(), rest.size()));
        if (written < 0) raise_errno(action);
        rest = rest.subspan(written);
      }
    }
    if (::fsync(file.get()) != 0 || ::rename(draft.c_str(), target.c_str()) != 0)
      raise_errno(action);
  } catch (const Error&) {
    ::unlink(draft.c_str());
    throw;
  }
  // Or the rename could be lost.
  ::fsync(File(::open(folder.c_str(), O_RDONLY | O_CLOEXEC)).get());
}

}  // namespace outlive::detail
