// NCCL_SOCKET_IFNAME decides where NCCL's bootstrap, its proxies, its socket transport and the
// peers of its RAS subsystem listen. The port for RAS clients is on localhost anyway.

#include "backend/cuda/nccl_interface.hpp"

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <list>
#include <vector>

#include "os/process.hpp"

namespace outlive::detail::cuda {
namespace {

constexpr const char* interface_variable = "NCCL_SOCKET_IFNAME";

// NCCL takes the home directory from the user database, and not from $HOME.
std::string users_nccl_file() {
  if (std::string named = environment("NCCL_CONF_FILE"); !named.empty()) return named;
  passwd user{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  ::getpwuid_r(::getuid(), &user, strings.data(), strings.size(), &found);
  return found != nullptr ? std::string(user.pw_dir) + "/.nccl.conf" : "";
}

bool chooses_interface(const std::string& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(std::string(interface_variable) + '=')) return true;
  }
  return false;
}

// `setenv` may free the list while another thread reads it. This leaves the old list in place, and
// puts the entry first, ahead of any empty one.
void prepend_to_environment(char* entry) {
  static auto& lists = *new std::list<std::vector<char*>>;
  std::vector<char*>& entries = lists.emplace_back(1, entry);
  for (char* const* old = environ; *old != nullptr; ++old) entries.push_back(*old);
  entries.push_back(nullptr);
  std::atomic_ref(environ).store(entries.data());
}

}  // namespace

void keep_nccl_on_loopback() {
  if (!environment(interface_variable).empty() || chooses_interface(users_nccl_file()) ||
      chooses_interface("/etc/nccl.conf")) {
    return;
  }
  // The second sign asks for that exact name, and not for any that starts so.
  static auto entry = std::to_array("NCCL_SOCKET_IFNAME==lo");
  prepend_to_environment(entry.data());
}

}  // namespace outlive::detail::cuda
