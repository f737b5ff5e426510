#pragma once

#include <string_view>

#include <outlive/health.hpp>
#include <outlive/options.hpp>

#include "command/channel.hpp"

namespace outlive::detail {

// The device that `name` means. Throws `invalid_argument` or `unavailable`.
DeviceInfo find_device(std::string_view name);

// Checks `options`, and fills in the defaults that depend on the device.
DeviceOptions complete(DeviceOptions options, const DeviceInfo& device);

// From completed options.
Boot make_boot(const DeviceOptions& options, const DeviceInfo& device, bool takes_remote_calls);

}  // namespace outlive::detail
