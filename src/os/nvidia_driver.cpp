#include "os/nvidia_driver.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

// The file in /proc would not do, since it shows in every container of the host.
bool can_reach_nvidia_module() { return ::access("/dev/nvidiactl", F_OK) == 0; }

bool starts_with_digit(std::string_view word) {
  return !word.empty() && word.front() >= '0' && word.front() <= '9';
}

bool is_release(std::string_view word) {
  return starts_with_digit(word) && word.find('.') >= 3 && word.find('.') < word.size();
}

}  // namespace

SharedLibrary load_nvidia_driver() try {
  return {"the NVIDIA driver", {nvidia_driver_file}};
} catch (const Error& error) {
  raise(ErrorKind::unavailable, "{}; {}{}", error.what(),
        can_reach_nvidia_module()
            ? "start a container with `-e NVIDIA_DRIVER_CAPABILITIES=compute,utility`, or else "
            : "for a GPU, ",
        nvidia_driver_cure());
}

std::string nvidia_driver_cure() {
  return "install driver 580 or later (on Ubuntu, `sudo apt-get install nvidia-driver-580`)";
}

std::optional<int> cuda_version_of(const SharedLibrary& driver) {
  const auto ask = reinterpret_cast<int (*)(int*)>(driver.find("cuDriverGetVersion"));
  int version = 0;
  return ask != nullptr && ask(&version) == 0 ? std::optional(version) : std::nullopt;
}

std::string release_of(const SharedLibrary& driver) {
  constexpr std::string_view prefix = "libcuda.so.";
  const std::string file = std::filesystem::path(driver.path()).filename();
  const std::string ending = file.starts_with(prefix) ? file.substr(prefix.size()) : "";
  return is_release(ending) ? ending : "";
}

// The words before the release differ between the open module and the proprietary one.
std::string nvidia_module_release(const std::filesystem::path& file) {
  std::ifstream words(file);
  for (std::string word; words >> word;) {
    if (is_release(word)) return word;
  }
  return "";
}

bool has_nvidia_driver() try {
  return can_reach_nvidia_module() || cuda_version_of(load_nvidia_driver()).has_value();
} catch (const Error&) {
  return false;
}

bool are_gpus_hidden() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  if (value == nullptr) return false;
  std::string_view list = value;
  while (list.starts_with(' ')) list.remove_prefix(1);
  return !starts_with_digit(list) && !list.starts_with("GPU-") && !list.starts_with("MIG-");
}

}  // namespace outlive::detail
