#include "device/worker_launcher.hpp"

#include "backend/platform.hpp"

namespace outlive::detail {

WorkerLauncher::WorkerLauncher(const Identity& device, std::shared_ptr<ForkServer> fork_server)
    : fork_server_(std::move(fork_server)),
      untried_names_{"MIG-" + uuid_text(device), "GPU-" + uuid_text(device)} {}

std::unique_ptr<Child> WorkerLauncher::launch(const File& socket, const File& channel) const {
  if (!fork_server_) {
    return std::make_unique<Process>(
        std::vector{executable_},
        std::vector<Process::Inherited>{{socket, worker_socket_descriptor},
                                        {channel, worker_channel_descriptor}},
        std::string(), variables_);
  }
  if (device_name_.empty()) return fork_server_->fork(std::array{&socket, &channel});
  const File name = File::holding(device_name_);
  return fork_server_->fork(std::array{&socket, &channel, &name});
}

bool WorkerLauncher::try_next_device_name() {
  if (untried_names_.empty()) return false;
  device_name_ = std::move(untried_names_.back());
  untried_names_.pop_back();
  variables_.set(visible_devices_variable, device_name_);
  return true;
}

}  // namespace outlive::detail
