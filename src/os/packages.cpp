#include "os/packages.hpp"

#include <unistd.h>

#include "core/format.hpp"

namespace outlive::detail {

std::string install_command(std::string_view debian, std::string_view fedora) {
  // A container's root has no sudo.
  const char* as_root = ::geteuid() == 0 ? "" : "sudo ";
  if (::access("/usr/bin/apt-get", X_OK) == 0) return text("{}apt-get install {}", as_root, debian);
  if (::access("/usr/bin/dnf", X_OK) == 0) return text("{}dnf install {}", as_root, fedora);
  return text("install the package that Debian calls {}", debian);
}

}  // namespace outlive::detail
