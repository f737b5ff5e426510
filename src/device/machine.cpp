// What this machine offers, without opening a device.

#include "device/machine.hpp"

#include <array>

#include <outlive/machine.hpp>

#include "backend/platform.hpp"
#include "core/format.hpp"
#include "os/nvidia_driver.hpp"
#include "os/process.hpp"

namespace outlive {

std::vector<DeviceInfo> devices() {
  std::vector<DeviceInfo> found;
  try {
    found = detail::cuda_platform().devices();
  } catch (const Error&) {
    found.clear();  // The manifest says why.
  }
  found.push_back(detail::cpu_platform().devices().front());
  return found;
}

PeerLink peer_link(const DeviceInfo& from, const DeviceInfo& to) {
  if (from.backend != to.backend) return {};
  if (from.ordinal == to.ordinal) return {.access = true, .atomics = true};
  return detail::platform(from.backend).link(from.ordinal, to.ordinal);
}

AutoDevice auto_device() try {
  return {detail::cuda_platform().devices().front()};
} catch (const Error& error) {
  AutoDevice cpu{detail::cpu_platform().devices().front()};
  // NVIDIA's container runtime takes "none" for the driver without any GPU.
  const bool is_on_purpose =
      detail::are_gpus_hidden() || detail::environment("NVIDIA_VISIBLE_DEVICES") == "none";
  if (!is_on_purpose && detail::has_nvidia_driver()) {
    cpu.warning = detail::text(
        R"(the device "auto" is the CPU: {}. To use the CPU without this warning, ask for "cpu".)",
        error.what());
  }
  return cpu;
}

std::vector<ManifestEntry> manifest() {
  return detail::manifest_of(
      [](Backend backend, Library library) { return detail::platform(backend).probe(library); });
}

std::vector<ManifestEntry> detail::manifest_of(
    const std::function<LibraryState(Backend, Library)>& probe) {
  std::vector<ManifestEntry> entries;
  for (const Backend backend : {Backend::cuda, Backend::cpu}) {
    std::array<LibraryState, library_count> states;
    for (std::size_t i = 0; i < states.size(); ++i)
      states[i] = probe(backend, static_cast<Library>(i));
    for (std::size_t i = 0; i < opcode_count; ++i) {
      const auto opcode = static_cast<Opcode>(i);
      const auto library = static_cast<std::size_t>(row(opcode).library);
      entries.push_back(manifest_entry(backend, opcode, states[library]));
    }
  }
  return entries;
}

}  // namespace outlive
