// What devices have noted, in the formats of Prometheus and of Perfetto.

#include <nlohmann/json.hpp>

#include <set>

#include <outlive/observe.hpp>

#include "core/format.hpp"
#include "device/runtime.hpp"
#include "service/sensors.hpp"

namespace outlive {
namespace {

using detail::Internals;
using detail::Telemetry;
using detail::text;
using Json = nlohmann::json;

std::string dumped(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

std::string valid_utf8(const std::string& given) { return Json::parse(dumped(given)); }

// As the value of a label.
std::string escaped(const std::string& value) {
  std::string result;
  for (const char letter : value) {
    result += letter == '\n'                    ? "\\n"
              : letter == '"' || letter == '\\' ? std::string{'\\', letter}
                                                : std::string{letter};
  }
  return result;
}

// As valid UTF-8, and distinct.
std::vector<std::string> labels_of(const std::vector<Device>& devices) {
  std::vector<std::string> labels;
  for (const Device& device : devices) {
    const std::string given = valid_utf8(Internals::runtime(device).options().label);
    std::string label = given;
    for (int number = 2; std::ranges::count(labels, label) > 0; ++number)
      label = text("{} #{}", given, number);
    labels.push_back(label);
  }
  return labels;
}

// The samples of one metric stand together, whichever device they are of.
class Exposition {
 public:
  void turn_to(const std::string& device) { device_ = escaped(device); }

  void begin(const std::string& name, const char* type, const char* help) {
    name_ = "outlive_" + name;
    families_.try_emplace(name_, text("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type));
  }

  // The labels are escaped already, and each has a comma before it.
  void sample(auto value, const std::string& labels = "", const char* suffix = "") {
    families_[name_] += text("{}{}{{device=\"{}\"{}}} {}\n", name_, suffix, device_, labels, value);
  }

  void single(const std::string& name, const char* help, auto value) {
    begin(name, name.ends_with("_total") ? "counter" : "gauge", help);
    sample(value);
  }

  std::string all() const {
    std::string whole;
    for (const auto& [name, family] : families_) whole += family;
    return whole;
  }

 private:
  std::map<std::string, std::string> families_;
  std::string device_;
  std::string name_;
};

void add_work(Exposition& out, detail::Runtime& runtime, const Telemetry::Counts& counts) {
  out.begin("commands_total", "counter", "Commands that have succeeded.");
  for (std::size_t i = 0; const std::uint64_t served : runtime.served()) {
    const detail::OpcodeRow& row = detail::row(static_cast<detail::Opcode>(i++));
    if (served > 0)
      out.sample(served, text(R"(,library="{}",formula="{}")", row.library, row.name));
  }
  out.single("jobs_total", "Jobs that have ended, well or badly.", runtime.jobs_ended());

  // Those that an alert would watch are there from the start.
  const auto by_kind = [&](const auto& tally) {
    for (std::size_t i = 0; i < tally.size(); ++i) {
      const auto kind = static_cast<ErrorKind>(i);
      if (tally[i] > 0 || kind == ErrorKind::fault || kind == ErrorKind::timeout ||
          kind == ErrorKind::device_lost)
        out.sample(tally[i], text(R"(,kind="{}")", kind));
    }
  };
  out.begin("failed_jobs_total", "counter", "Jobs that have failed, by their error.");
  by_kind(counts.failed_jobs);
  out.begin("lost_workers_total", "counter", "Workers that were lost, by the cause.");
  by_kind(counts.lost_workers);

  if (!runtime.options().observation.latency) return;
  out.begin("job_latency_seconds", "histogram", "From a job's submit to its end.");
  const auto& bounds = Telemetry::Histogram::bounds;
  std::uint64_t so_far = 0;
  for (std::size_t i = 0; i <= bounds.size(); ++i) {
    so_far += counts.latency.counts[i];
    out.sample(so_far, text(R"(,le="{}")", i < bounds.size() ? text("{}", bounds[i]) : "+Inf"),
               "_bucket");
  }
  out.sample(counts.latency.sum, "", "_sum");
  out.sample(so_far, "", "_count");
}

void add_load(Exposition& out, const Load& load) {
  out.single("queue_depth", "Unfinished jobs.", load.queue_depth);
  out.single("jobs_in_flight", "Unfinished jobs that the worker holds.", load.in_flight);
  out.single("uploaded_bytes_total", "By jobs that succeeded.", load.bytes_uploaded);
  out.single("downloaded_bytes_total", "By jobs that succeeded.", load.bytes_downloaded);
  out.single("free_memory_bytes", "On the whole device.", load.free_memory);
  const auto by_pool = [&](const char* name, const char* help, std::int64_t MemoryUse::* field) {
    out.begin(name, "gauge", help);
    out.sample(load.memory.*field, R"(,pool="device")");
    out.sample(load.pinned.*field, R"(,pool="pinned")");
    out.sample(load.managed.*field, R"(,pool="managed")");
  };
  by_pool("memory_in_use_bytes", "Held by buffers and jobs.", &MemoryUse::in_use);
  by_pool("memory_reserved_bytes", "In use, or cached for reuse.", &MemoryUse::reserved);
  by_pool("memory_limit_bytes", "The most that a pool may reserve.", &MemoryUse::limit);
}

void add_health(Exposition& out, const Health& health) {
  out.single("generation", "Workers that have been lost.", health.generation);
  out.single("ready", "1 while the state is ready.", health.state == DeviceState::ready ? 1 : 0);
  out.single("stalled", "1 while one job keeps the device waiting.",
             health.state == DeviceState::stalled ? 1 : 0);
  out.single("warm_spares", "Workers that could take over now.", health.warm_spares);
  out.single("oldest_job_age_seconds", "Since the oldest unfinished job was submitted.",
             std::chrono::duration<double>(health.oldest_job_age).count());
  // Only then, or each job's label would begin a time series.
  if (health.state != DeviceState::stalled) return;
  out.begin("stalled_job_info", "gauge", "The label of the job that keeps the device waiting.");
  out.sample(1, text(R"(,label="{}")", escaped(valid_utf8(health.oldest_job_label))));
}

std::int64_t nanoseconds(detail::Clock::time_point time) {
  return std::chrono::nanoseconds(time.time_since_epoch()).count();
}

// From the device's clock to the host's: the least shift that starts no job before its submit.
std::int64_t shift_of(const std::deque<Telemetry::Event>& events) {
  std::int64_t shift = INT64_MIN;
  for (const Telemetry::Event& event : events) {
    if (event.stamps)
      shift = std::max(
          shift, static_cast<std::int64_t>(nanoseconds(*event.submitted) - (*event.stamps)[0]));
  }
  return shift;
}

void add_events(Json& all, std::size_t process, const std::deque<Telemetry::Event>& events) {
  const auto microseconds = [](std::uint64_t time) { return static_cast<double>(time) / 1e3; };
  const std::int64_t shift = shift_of(events);
  std::set<std::size_t> lanes;
  for (const Telemetry::Event& event : events) {
    // Thread 1 has what took no time on a stream.
    const std::size_t lane = event.stamps ? event.lane + 2 : 1;
    if (lanes.insert(lane).second) {
      all.push_back(
          {{"ph", "M"},
           {"name", "thread_name"},
           {"pid", process},
           {"tid", lane},
           {"args", {{"name", event.stamps ? text("stream {}", event.lane) : "faults"}}}});
    }
    Json& added = all.emplace_back(Json{{"name", event.title}, {"pid", process}, {"tid", lane}});
    if (event.stamps) {
      const auto [start, end] = *event.stamps;
      added.update({{"ph", "X"},
                    {"ts", microseconds(start + shift)},
                    {"dur", microseconds(end - std::min(start, end))}});
    } else {
      added.update({{"ph", "i"},
                    {"s", event.submitted ? "t" : "p"},
                    {"ts", microseconds(nanoseconds(event.ended))}});
    }
    if (event.submitted)
      added["args"]["latency_us"] =
          microseconds(nanoseconds(event.ended) - nanoseconds(*event.submitted));
    if (event.error)
      added["args"]["error"] = text("{}: {}", event.error->kind(), event.error->what());
  }
}

}  // namespace

std::string metrics(const std::vector<Device>& devices) {
  Exposition out;
  for (std::size_t i = 0; const std::string& label : labels_of(devices)) {
    const Device& device = devices[i++];
    detail::Runtime& runtime = Internals::runtime(device);
    const Telemetry::Counts counts = runtime.telemetry().counts();
    out.turn_to(label);
    add_work(out, runtime, counts);
    add_load(out, device.load());
    out.single("out_of_memory_total", "Allocations that were refused.", counts.out_of_memory);
    add_health(out, device.health());
    for (const auto& [name, help, value] : detail::read_sensors(device.info()))
      out.single(name, help, value);
  }
  return out.all();
}

std::string perfetto_trace(const std::vector<Device>& devices) {
  Json all = Json::array();
  for (std::size_t process = 1; const std::string& label : labels_of(devices)) {
    detail::Runtime& runtime = Internals::runtime(devices[process - 1]);
    if (runtime.options().observation.trace == 0)
      detail::refuse("trace: {} keeps none: open it with observation.trace above 0", label);
    all.push_back(
        {{"ph", "M"}, {"name", "process_name"}, {"pid", process}, {"args", {{"name", label}}}});
    add_events(all, process++, runtime.telemetry().events());
  }
  return dumped({{"displayTimeUnit", "ns"}, {"traceEvents", all}});
}

}  // namespace outlive
