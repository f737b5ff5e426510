#pragma once

#include <string>
#include <string_view>

namespace outlive::detail {

// The command that installs a package of this system, given its names in Debian and in Fedora.
std::string install_command(std::string_view debian, std::string_view fedora);

}  // namespace outlive::detail
