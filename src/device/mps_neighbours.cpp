#include "device/mps_neighbours.hpp"

#include <fcntl.h>

#include "os/process.hpp"

namespace outlive::detail {
namespace {

File open_pipe_directory() {
  const std::string chosen = environment("CUDA_MPS_PIPE_DIRECTORY");
  const ForkGuard guard;
  return File(::open(chosen.empty() ? "/tmp/nvidia-mps" : chosen.c_str(),
                     O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

off_t byte_for(const Identity& gpu) {
  std::uint32_t hash = 0;
  for (const char each : gpu) hash = 31 * hash + static_cast<unsigned char>(each);
  return hash;
}

struct flock lock_on(off_t byte, short type) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0};
}

}  // namespace

MpsNeighbours::MpsNeighbours(const Identity& gpu)
    : directory_(open_pipe_directory()), byte_(byte_for(gpu)) {}

void MpsNeighbours::set_busy(bool busy) {
  if (std::exchange(busy_, busy) == busy) return;
  struct flock lock = lock_on(byte_, busy ? F_RDLCK : F_UNLCK);
  if (::fcntl(directory_.get(), F_OFD_SETLK, &lock) != 0) directory_ = File();
}

bool MpsNeighbours::is_locked_by_another() const {
  struct flock lock = lock_on(byte_, F_WRLCK);
  return ::fcntl(directory_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

// If two try at once, each may see the other, and both try again later.
bool MpsNeighbours::take_turn() {
  set_busy(!is_locked_by_another());
  if (busy_ && is_locked_by_another()) set_busy(false);
  return busy_;
}

bool MpsNeighbours::others_are_idle() const { return directory_ && !is_locked_by_another(); }

}  // namespace outlive::detail
