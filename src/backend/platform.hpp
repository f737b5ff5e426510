#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "backend/engine.hpp"

namespace outlive::detail {

// Thrown by `make_engine` in a process whose environment does not show it the caller's device.
class HiddenDevice : public Error {
 public:
  explicit HiddenDevice(const std::string& message) : Error(ErrorKind::unavailable, message) {}
};

// As `nvidia-smi -L` writes a UUID after "GPU-" or "MIG-".
std::string uuid_text(const Identity& identity);

// Which processes may have a context on a device. An administrator sets it with `nvidia-smi -c`.
enum class ComputeMode : std::uint8_t { shared, exclusive_process, prohibited };

// A backend's way in. Only `make_engine` and `map` create a context. Any thread may call.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual bool is_compiled() const { return true; }

  // Never empty: throws `unavailable` with the reason.
  virtual std::vector<DeviceInfo> devices() = 0;

  virtual Identity identity(int /*ordinal*/) { return {}; }

  // Throws `unavailable` with the reason, if that device can never be opened as it is.
  virtual void require_usable(int /*ordinal*/) {}

  virtual ComputeMode compute_mode(int /*ordinal*/) { return ComputeMode::shared; }

  // Whether its contexts are clients of NVIDIA's Multi-Process Service, where a fault reaches all.
  virtual bool uses_mps(int /*ordinal*/) { return false; }

  // Whether the host may touch managed memory while the device runs other work.
  virtual bool shares_managed_pages(int /*ordinal*/) { return true; }

  // Between two different devices.
  virtual PeerLink link(int /*from*/, int /*to*/) { return {}; }

  // Whether this machine could start `library`.
  virtual LibraryState probe(Library library) = 0;

  // Memory that outlives any process that maps it. Throws `out_of_memory`.
  virtual File allocate(int ordinal, std::int64_t size) = 0;

  // All of such memory, for the caller's own code. Letting go waits for that code's queued work.
  virtual std::shared_ptr<std::byte> map(int ordinal, const File& memory, std::int64_t size,
                                         Protection protection) = 0;

  virtual std::unique_ptr<Engine> make_engine(const Channel& channel) = 0;
};

// Slabs are multiples of this: the granule of CUDA's virtual memory, and a huge page.
inline constexpr std::int64_t slab_granule = 2 << 20;

Platform& cpu_platform();
Platform& cuda_platform();  // CMake picks the real one, or one that says that it was not compiled.

inline Platform& platform(Backend backend) {
  return backend == Backend::cpu ? cpu_platform() : cuda_platform();
}

// The compiler's process: see `nvrtc_flag`. Returns its exit status.
int run_nvrtc(std::span<const char* const> arguments);

}  // namespace outlive::detail
