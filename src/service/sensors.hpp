#pragma once

#include <vector>

#include <outlive/health.hpp>

#include "os/shared_library.hpp"

namespace outlive::detail {

inline constexpr const char* nvml_file = "libnvidia-ml.so.1";

// Throws `unavailable`.
inline SharedLibrary load_nvml() { return {"NVML", {nvml_file}}; }

struct Reading {
  const char* name;
  const char* help;
  double value;
};

// Those that NVML has for this device, or for the card of a MIG slice; none on the CPU, or without
// that library.
std::vector<Reading> read_sensors(const DeviceInfo& device);

}  // namespace outlive::detail
