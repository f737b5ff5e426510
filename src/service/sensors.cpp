#include "service/sensors.hpp"

#include "backend/platform.hpp"

namespace outlive::detail {
namespace {

// NVML comes with the driver, and its header with only some toolkits. Each call gives 0 on success.
struct Nvml {
  using Device = void*;

  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(library.find(name));
    return function != nullptr && function(arguments...) == 0;
  }

  SharedLibrary library = load_nvml();
  bool started = call("nvmlInit_v2");
};

// NVML numbers the GPUs in its own way, so this asks by UUID. A MIG slice has a UUID of its own,
// with another prefix, and the sensors are those of the card that it is a part of.
Nvml::Device card_of(const Nvml& nvml, const DeviceInfo& device) {
  const std::string uuid = uuid_text(cuda_platform().identity(device.ordinal));
  for (const char* prefix : {"GPU-", "MIG-"}) {
    Nvml::Device found = nullptr;
    if (!nvml.call("nvmlDeviceGetHandleByUUID", (prefix + uuid).c_str(), &found)) continue;
    Nvml::Device parent = nullptr;
    return nvml.call("nvmlDeviceGetDeviceHandleFromMigDeviceHandle", found, &parent) ? parent
                                                                                     : found;
  }
  return nullptr;
}

}  // namespace

std::vector<Reading> read_sensors(const DeviceInfo& device) try {
  if (device.backend != Backend::cuda) return {};
  static const auto& nvml = *new Nvml;
  Nvml::Device gpu = nvml.started ? card_of(nvml, device) : nullptr;
  if (gpu == nullptr) return {};

  constexpr int core_sensor = 0;
  constexpr int multiprocessor_clock = 1;
  std::vector<Reading> readings;
  std::array<unsigned, 2> words{};
  if (nvml.call("nvmlDeviceGetTemperature", gpu, core_sensor, words.data()))
    readings.push_back({"gpu_temperature_celsius", "Of the GPU's die.", words[0] * 1.0});
  if (nvml.call("nvmlDeviceGetPowerUsage", gpu, words.data()))
    readings.push_back({"gpu_power_watts", "Drawn by the whole card.", words[0] / 1e3});
  if (nvml.call("nvmlDeviceGetClockInfo", gpu, multiprocessor_clock, words.data()))
    readings.push_back({"gpu_clock_hertz", "Of the multiprocessors.", words[0] * 1e6});
  if (nvml.call("nvmlDeviceGetUtilizationRates", gpu, words.data()))
    readings.push_back(
        {"gpu_utilization_ratio", "Of the time in which any kernel ran.", words[0] / 1e2});
  return readings;
} catch (const Error&) {
  return {};
}

}  // namespace outlive::detail
