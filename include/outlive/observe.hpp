#pragma once

#include <string>
#include <vector>

#include <outlive/device.hpp>

namespace outlive {

/// Counters, gauges and histograms, in the text format of Prometheus. Any thread may call.
OUTLIVE_API std::string metrics(const std::vector<Device>& devices);

/// What `Observation::trace` has kept, as JSON that Perfetto opens: a process for each device, a
/// lane for each stream, and a mark for each lost worker.
OUTLIVE_API std::string perfetto_trace(const std::vector<Device>& devices);

}  // namespace outlive
