#include "device/remote.hpp"

#include "command/custom.hpp"
#include "device/runtime.hpp"

namespace outlive::detail {
namespace {

PendingCall submit_call(const Device& device, const custom::Call& call,
                        const SubmitOptions& options, bool is_start_up) {
  const auto answer = std::make_shared<RemoteAnswer>();
  auto work = std::make_unique<Work>();
  record(work->program, call);
  work->answer = answer;
  work->is_start_up = is_start_up;
  return {Internals::runtime(device).submit(work, options), answer};
}

}  // namespace

custom::Function remote_function(const Device& device, std::string name) {
  Runtime& runtime = Internals::runtime(device);
  auto function = std::make_shared<CustomFunction>();
  function->owner = runtime.shared_from_this();
  function->version = runtime.inventory().latest_set_up();
  function->name = std::move(name);
  custom::Function handle;
  Internals::compiled(handle) = std::move(function);
  return handle;
}

PinnedMemory request_memory(const Device& device, std::int64_t bytes) {
  return Internals::runtime(device).pin(Placement::upload, DType::u8, {bytes});
}

PendingCall submit_remote(const Device& device, const custom::Call& call,
                          const SubmitOptions& options) {
  return submit_call(device, call, options, /*is_start_up=*/false);
}

PendingCall try_set_up(const Device& device, const custom::Call& call) {
  const auto limit = Internals::runtime(device).options().supervision.start_timeout;
  return submit_call(device, call, {.run_limit = limit}, /*is_start_up=*/true);
}

void keep_set_up(const Device& device, const custom::Call& call) {
  Program program;
  record(program, call);
  Internals::runtime(device).inventory().set_up(std::move(program));
}

}  // namespace outlive::detail
