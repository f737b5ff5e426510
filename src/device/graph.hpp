#pragma once

#include <outlive/device.hpp>

#include "command/graph/graph.hpp"

namespace outlive::detail {

// What `Device::record` does, with a choice of the order.
Graph record_graph(const Device& device, const Job& job, OrderOf order_of);

}  // namespace outlive::detail
