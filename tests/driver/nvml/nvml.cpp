// A stand-in for NVML, on the machine that the stand-in for the driver plays. It follows nvml.h,
// which few toolkits have, and knows the cards 0 to 3.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace {

// NOLINTNEXTLINE(performance-enum-size): it is an int in nvml.h.
enum Return : int { success = 0, invalid_argument = 2, not_supported = 3, not_found = 6 };

struct Device {
  unsigned card;
  bool is_slice;
};

constexpr std::array<Device, 4> cards{{{0, false}, {1, false}, {2, false}, {3, false}}};
constexpr std::array<Device, 4> slices{{{0, true}, {1, true}, {2, true}, {3, true}}};

bool is_in_mig_mode() {
  const char* machine = std::getenv("STAND_IN_DRIVER");  // NOLINT(concurrency-mt-unsafe)
  int mig = 0;
  if (machine != nullptr) std::ifstream(machine + std::string("/mig")) >> mig;
  return mig != 0;
}

// Only a whole card has sensors.
Return give(const Device* device, unsigned* place, unsigned value) {
  if (device->is_slice) return invalid_argument;
  *place = value + device->card;
  return success;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Return nvmlInit_v2() { return success; }

Return nvmlSystemGetNVMLVersion(char* version, unsigned size) {
  std::snprintf(version, size, "13.580.1.2");
  return success;
}

// In MIG mode the driver gives the UUID of the slice, and the card has another.
Return nvmlDeviceGetHandleByUUID(const char* uuid, const Device** found) {
  const bool mig = is_in_mig_mode();
  const std::string start =
      (mig ? "MIG" : "GPU") + std::string("-abababab-abab-abab-abab-ababababab0");
  for (const Device& device : mig ? slices : cards) {
    if (uuid != start + std::to_string(device.card)) continue;
    *found = &device;
    return success;
  }
  return not_found;
}

Return nvmlDeviceGetDeviceHandleFromMigDeviceHandle(const Device* slice, const Device** card) {
  if (!slice->is_slice) return invalid_argument;
  *card = &cards.at(slice->card);
  return success;
}

Return nvmlDeviceGetTemperature(const Device* device, int /*sensor*/, unsigned* celsius) {
  return give(device, celsius, 40);
}

Return nvmlDeviceGetPowerUsage(const Device* device, unsigned* milliwatts) {
  return give(device, milliwatts, 250'499);
}

Return nvmlDeviceGetClockInfo(const Device* device, int /*clock*/, unsigned* megahertz) {
  return give(device, megahertz, 1979);
}

Return nvmlDeviceGetUtilizationRates(const Device* device, unsigned* percents) {
  if (is_in_mig_mode()) return not_supported;
  percents[1] = 0;
  return give(device, percents, 74);
}
}
#pragma GCC visibility pop
