#pragma once

/// \file
/// These functions report on devices, for Prometheus and Perfetto.

#include <string>
#include <vector>

#include <outlive/device.hpp>

namespace outlive {

/// Returns counters, gauges and histograms, in the text format of Prometheus. Any thread may call.
OUTLIVE_API std::string metrics(const std::vector<Device>& devices);

/// Returns what `Observation::trace` has kept, as JSON that Perfetto opens. It has a process for
/// each device, a lane for each stream, and a mark for each lost worker and for each job that
/// failed unrun. Times are by the device's clock, aligned so that no job starts before its submit.
OUTLIVE_API std::string perfetto_trace(const std::vector<Device>& devices);

}  // namespace outlive
