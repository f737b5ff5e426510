#pragma once

#include <vector>

#include <outlive/health.hpp>

namespace outlive::detail {

struct Reading {
  const char* name;
  const char* help;
  double value;
};

// Those that NVML has for this device; none on the CPU, or without that library.
std::vector<Reading> read_sensors(const DeviceInfo& device);

}  // namespace outlive::detail
