// Opening a device, and all that it tells of itself.

#include <nanobind/stl/string_view.h>

#include <outlive/journal.hpp>
#include <outlive/machine.hpp>
#include <outlive/observe.hpp>

#include "session.hpp"

namespace outlive::python {
namespace {

Record record(const DeviceInfo& info) {
  const auto [major, minor] = info.compute_capability;
  return record_of("name"_a = info.name, "model"_a = text_of(info.model),
                   "backend"_a = to_string(info.backend), "ordinal"_a = info.ordinal,
                   "total_memory"_a = info.total_memory,
                   "compute_capability"_a = std::tuple(major, minor),
                   "multiprocessors"_a = info.multiprocessors);
}

Record record(const Health& health) {
  nb::object error = nb::none();
  if (const auto& last = health.last_error)
    error = nb::make_tuple(to_string(last->kind()), text_of(last->what()), last->may_have_run());
  using Seconds = std::chrono::duration<double>;
  std::optional<double> retry_in;
  if (health.retry_time)
    retry_in =
        std::max(0.0, Seconds(*health.retry_time - std::chrono::steady_clock::now()).count());
  return record_of("state"_a = to_string(health.state), "generation"_a = health.generation,
                   "last_error"_a = error, "worker_pid"_a = health.worker_pid,
                   "warm_spares"_a = health.warm_spares, "retry_in"_a = retry_in,
                   "oldest_job_age"_a = Seconds(health.oldest_job_age).count(),
                   "oldest_job_label"_a = text_of(health.oldest_job_label));
}

Record record(const ManifestEntry& entry) {
  return record_of("library"_a = to_string(entry.library), "formula"_a = entry.formula,
                   "provider"_a = entry.provider, "dtypes"_a = entry.dtypes,
                   "fidelity"_a = to_string(entry.fidelity), "status"_a = to_string(entry.status),
                   "reason"_a = text_of(entry.reason), "served"_a = entry.served);
}

Record record(const LogEntry& entry) {
  return record_of("level"_a = static_cast<int>(entry.level), "device"_a = text_of(entry.device),
                   "message"_a = text_of(entry.message));
}

template <class T>
std::vector<Record> records(const std::vector<T>& all) {
  std::vector<Record> converted;
  converted.reserve(all.size());
  for (const T& each : all) converted.push_back(record(each));
  return converted;
}

template <class T>
auto posting_to(std::uint64_t address) {
  return [address](const T& news) { post(address, [news] { return record(news); }); };
}

std::vector<Library> libraries_of(const std::vector<std::string>& given) {
  std::vector<std::string_view> names;
  for (int code = 0; code <= static_cast<int>(Library::collective); ++code)
    names.push_back(to_string(static_cast<Library>(code)));
  std::vector<Library> libraries;
  libraries.reserve(given.size());
  for (const std::string& name : given)
    libraries.push_back(static_cast<Library>(choose("a library", name, names)));
  return libraries;
}

// What is None keeps its default.
DeviceOptions options_of(const Record& given) {
  const auto read = [&](const char* name, auto& field) { return read_field(given, name, field); };
  const auto read_time = [&](const char* name, std::chrono::milliseconds& field) {
    if (double seconds = 0; read(name, seconds)) field = milliseconds_of(seconds);
  };
  DeviceOptions options;
  if (std::string name; read("isolation", name)) {
    options.isolation =
        static_cast<Isolation>(choose("isolation", name, {"process", "in_process"}));
  }
  if (std::vector<std::string> names; read("libraries", names))
    options.libraries = libraries_of(names);
  read("spares", options.spares);
  read("queue_limit", options.queue_limit);
  read("in_flight_limit", options.in_flight_limit);
  read("memory_limit", options.memory_limit);
  read("pinned_limit", options.pinned_limit);
  read("managed_limit", options.managed_limit);
  read("streams", options.streams);
  read("max_restarts", options.supervision.max_restarts);
  read_time("restart_window", options.supervision.restart_window);
  read_time("start_timeout", options.supervision.start_timeout);
  read_time("cool_down", options.supervision.cool_down);
  read_time("heartbeat_timeout", options.supervision.heartbeat_timeout);
  read_time("stall_after", options.supervision.stall_after);
  if (double seconds = 0; read("run_limit", seconds)) options.run_limit = duration_of(seconds);
  read_time("close_timeout", options.close_timeout);
  read("cache_directory", options.cache_directory);
  read("label", options.label);
  read("latency", options.observation.latency);
  read("trace", options.observation.trace);
  read("nvtx", options.observation.nvtx);
  if (std::uint64_t address = 0; read("log", address))
    options.observation.log = posting_to<LogEntry>(address);
  if (std::string path; read("journal", path)) options.journal = create_journal(path);
  return options;
}

struct Watch {
  std::shared_ptr<Subscription> subscription;
};

template <std::string (*report)(const std::vector<Device>&)>
nb::str report_on(const std::vector<const Session*>& sessions) {
  return text_of(unlocked([&] { return report(devices_of(sessions)); }));
}

template <auto member>
void call(const Session& session) {
  (session.device().*member)();
}

}  // namespace

std::vector<Device> devices_of(const std::vector<const Session*>& sessions) {
  std::vector<Device> all;
  all.reserve(sessions.size());
  for (const Session* session : sessions) all.push_back(session->device());
  return all;
}

Record load_record(const Load& load) {
  return record_of("queue_depth"_a = load.queue_depth, "in_flight"_a = load.in_flight,
                   "free_memory"_a = load.free_memory, "in_use"_a = load.memory.in_use,
                   "reserved"_a = load.memory.reserved, "peak_in_use"_a = load.memory.peak_in_use,
                   "bytes_uploaded"_a = load.bytes_uploaded,
                   "bytes_downloaded"_a = load.bytes_downloaded);
}

void bind_devices(nb::module_& module) {
  const nb::class_<Watch> watch(module, "Watch");
  nb::class_<Session>(module, "Session")
      .def("info", [](const Session& self) { return record(self.device().info()); })
      // Any call on the Device does, and this one costs nothing else.
      .def("refuse_forked_child", [](const Session& self) { (void)self.device().info(); })
      .def("health", [](const Session& self) { return record(self.device().health()); })
      .def("load", [](const Session& self) { return load_record(self.device().load()); })
      .def("manifest",
           [](const Session& self) {
             return records(unlocked([&] { return self.device().manifest(); }));
           })
      .def("watch",
           [](const Session& self, std::uint64_t address) {
             return Watch{with_threads(self.device().watch(posting_to<Health>(address)))};
           })
      .def("restart", call<&Device::restart>, Waits())
      .def("trim", call<&Device::trim>, Blocks())
      .def("flush_journal", call<&Device::flush_journal>, Waits())
      .def("close", call<&Device::close>, Waits());

  module.def("open", [](const std::string& name, const Record& given) {
    const DeviceOptions options = options_of(given);
    const auto* handle = nb::cast<const ForkServerHandle*>(given["fork_server"]);
    const auto server = handle != nullptr ? *handle->server : nullptr;
    return Session{
        with_threads(interruptibly([&] { return detail::open_device(name, options, server); }))};
  });
  module.def("devices", [] { return records(unlocked(devices)); });
  module.def("auto_device", [] {
    const AutoDevice chosen = unlocked(auto_device);
    return std::tuple(chosen.info.name, text_of(chosen.warning));
  });
  module.def("metrics", report_on<metrics>);
  module.def("perfetto_trace", report_on<perfetto_trace>);
}

}  // namespace outlive::python
