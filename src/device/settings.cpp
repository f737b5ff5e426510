#include "device/settings.hpp"

#include <atomic>
#include <charconv>
#include <cstdio>
#include <filesystem>

#include <outlive/machine.hpp>

#include "backend/platform.hpp"
#include "core/format.hpp"
#include "device/pool.hpp"
#include "os/resources.hpp"
#include "toolchain/disk_cache.hpp"

namespace outlive::detail {
namespace {

using namespace std::chrono_literals;

// A slab each way for small transfers and for large ones, and as much again.
constexpr std::int64_t least_pinned_limit = 8 * slab_granule;

// A larger answer is worth a file, which the caller maps. A process may have some 65,000 mappings.
constexpr std::size_t answer_room = 1 << 20;

void require_within(const char* option, std::int64_t value, std::int64_t least,
                    std::int64_t most = INT64_MAX) {
  if (value < least) refuse("open: {} must be at least {}, not {}", option, least, value);
  if (value > most) refuse("open: {} must be at most {}, not {}", option, most, value);
}

// A worker with cuBLAS takes about 600 MiB on Hopper, and a new one may start before the one that
// it replaces has gone.
std::int64_t left_by_workers(const DeviceOptions& options, std::int64_t memory) {
  return memory - std::min((options.spares + 2) * (std::int64_t{768} << 20), memory / 4);
}

DeviceInfo auto_device_with_warning() {
  static std::atomic<bool> has_warned{false};
  const AutoDevice chosen = auto_device();
  if (!chosen.warning.empty() && !has_warned.exchange(true))
    std::fputs(text("outlive: warning: {}\n", chosen.warning).c_str(), stderr);
  return chosen.info;
}

// Under MPS the server has the only context, so exclusive-process mode does not bind its clients.
Tenancy tenancy_of(const DeviceInfo& device) {
  Platform& backend = platform(device.backend);
  if (backend.uses_mps(device.ordinal)) return Tenancy::mps;
  const bool exclusive = backend.compute_mode(device.ordinal) == ComputeMode::exclusive_process;
  return exclusive ? Tenancy::exclusive : Tenancy::isolated;
}

}  // namespace

DeviceInfo find_device(std::string_view name) {
  if (name == "auto") return auto_device_with_warning();
  if (name == "cpu") return cpu_platform().devices().front();
  constexpr std::string_view prefix = "cuda:";
  std::size_t ordinal = 0;
  if (name != "cuda") {
    const std::string_view digits = name.starts_with(prefix) ? name.substr(prefix.size()) : "";
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), ordinal);
    if (error != std::errc() || end != digits.end()) {
      refuse(R"(open: "{}" is not a device; the names are "auto", "cpu", "cuda" and "cuda:N")",
             name);
    }
  }
  const std::vector<DeviceInfo> gpus = cuda_platform().devices();
  if (ordinal >= gpus.size()) {
    raise(ErrorKind::unavailable, "open: there is no {}; the last GPU is {}", name,
          gpus.back().name);
  }
  return gpus[ordinal];
}

DeviceOptions complete(DeviceOptions options, const DeviceInfo& device) {
  require_within("spares", options.spares, 0, 16);
  if (tenancy_of(device) == Tenancy::exclusive) options.spares = 0;
  require_within("queue_limit", options.queue_limit, 1);
  require_within("in_flight_limit", options.in_flight_limit, 1, 1 << 14);
  require_within("streams", options.streams, 1, max_lanes / 2);
  require_within("memory_limit", options.memory_limit.value_or(slab_granule), slab_granule);
  require_within("pinned_limit", options.pinned_limit, least_pinned_limit);
  require_within("managed_limit", options.managed_limit, 0, std::int64_t{1} << 44);
  if (options.auto_graphs) {
    require_within("auto_graphs.after", options.auto_graphs->after, 1);
    require_within("auto_graphs.least_commands", options.auto_graphs->least_commands, 1);
  }
  require_within("observation.trace", options.observation.trace, 0, 1 << 24);
  require_within("spin (us)", options.spin.value_or(0us).count(), 0, 60s / 1us);
  require_within("max_restarts", options.supervision.max_restarts, 0);
  require_within("first_backoff (ms)", options.supervision.first_backoff.count(), 0, 24h / 1ms);
  require_within("max_backoff (ms)", options.supervision.max_backoff.count(), 0, 24h / 1ms);
  require_within("cool_down (ms)", options.supervision.cool_down.count(), 1, 24h / 1ms);
  require_within("heartbeat_timeout (ms)", options.supervision.heartbeat_timeout.count(),
                 4 * heartbeat_interval.count());
  require_within("stall_after (ms)", options.supervision.stall_after.count(), 1);
  require_within("run_limit (ns)", options.run_limit.value_or(1ns).count(), 1);
  for (const Library library : options.libraries) {
    require_within("a library", static_cast<int>(library), 0, library_count - 1);
  }

  // The host does not refuse pinned memory that it lacks. It kills a process when that is touched.
  options.pinned_limit =
      std::min(options.pinned_limit,
               std::max(left_by_workers(options, resources().total_memory()), least_pinned_limit));
  options.memory_limit =
      std::min(options.memory_limit.value_or(left_by_workers(options, device.total_memory)),
               device.total_memory);
  if (options.label.empty()) options.label = device.name;
  options.managed_limit = round_up(options.managed_limit, slab_granule);
  options.spin = options.spin.value_or(device.backend == Backend::cpu ? 50us : 10ms);
  std::string cache = options.cache_directory.value_or(DiskCache::default_directory());
  if (!cache.empty()) cache = std::filesystem::absolute(cache);
  require_within("the length of cache_directory", std::ssize(cache), 0, PATH_MAX - 1);
  options.cache_directory = cache;
  return options;
}

Boot make_boot(const DeviceOptions& options, const DeviceInfo& device, bool takes_remote_calls) {
  static_assert(2 * library_count <= max_lanes);
  Boot boot{.backend = device.backend,
            .ordinal = device.ordinal,
            .identity = platform(device.backend).identity(device.ordinal),
            .tenancy = tenancy_of(device),
            .lanes = {options.stream_policy, options.stream_policy == StreamPolicy::per_actor
                                                 ? library_count
                                                 : static_cast<std::size_t>(options.streams)},
            .completion = options.completion_policy,
            .slots = static_cast<std::size_t>(options.in_flight_limit),
            .spin = options.spin.value(),
            .libraries = only(Library::memory) | only(Library::jit),
            .device_arena = Pool::arena_size(options.memory_limit.value()),
            .host_arena = Pool::arena_size(options.pinned_limit),
            .managed_arena = options.managed_limit,
            .auto_graphs = options.auto_graphs,
            .nvtx = options.observation.nvtx,
            .answer_room = takes_remote_calls ? answer_room : 0};
  for (const Library library : options.libraries) boot.libraries |= only(library);
  options.cache_directory.value().copy(boot.cache_directory.data(),
                                       boot.cache_directory.size() - 1);
  return boot;
}

}  // namespace outlive::detail
