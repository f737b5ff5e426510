#pragma once

#include <outlive/machine.hpp>

namespace outlive::cli {

void print_info(const Machine& machine, bool as_json);

}  // namespace outlive::cli
