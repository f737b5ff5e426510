// The metrics' and the trace's formats are checked by their readers, in tests/cli.

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <fstream>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::HasSubstr;

class Observing : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Observing);

TEST_P(Observing, MetricsCountWorkFaultsAndLackOfMemory) {
  const Device device =
      open({.memory_limit = 8 << 20, .label = "a", .observation = {.latency = true}});
  const View x = device.alloc<float>(1000);
  for (int i = 0; i < 3; ++i) device.upload(x, std::vector<float>(1000));
  device.synchronize().get();
  EXPECT_FALSE(device.submit(null_store(device)).result());
  EXPECT_FALSE(device.download<float>(x).result());
  EXPECT_THROW(device.alloc<float>(1 << 30), Error);
  device.synchronize().get();
  const std::string text = metrics({device});
  for (const char* line :
       {R"(commands_total{device="a",library="memory",formula="upload"} 3)",
        R"(jobs_total{device="a"} 8)", R"(job_latency_seconds_count{device="a"} 8)",
        R"(job_latency_seconds_bucket{device="a",le="+Inf"} 8)",
        R"(failed_jobs_total{device="a",kind="fault"} 1)",
        R"(failed_jobs_total{device="a",kind="stale_buffer"} 1)",
        R"(lost_workers_total{device="a",kind="fault"} 1)",
        R"(lost_workers_total{device="a",kind="timeout"} 0)",
        R"(out_of_memory_total{device="a"} 1)", R"(generation{device="a"} 1)",
        R"(queue_depth{device="a"} 0)", R"(uploaded_bytes_total{device="a"} 12000)",
        R"(memory_limit_bytes{device="a",pool="device"} 8388608)"}) {
    EXPECT_THAT(text, HasSubstr("\noutlive_" + std::string(line) + '\n'));
  }
  for (const char* reading :
       {"temperature_celsius", "power_watts", "clock_hertz", "utilization_ratio"})
    EXPECT_EQ(text.find("\noutlive_gpu_" + std::string(reading)) != std::string::npos, on_gpu());
  EXPECT_THAT(metrics({shared()}), testing::Not(HasSubstr("latency")));
}

TEST_P(Observing, ALabelStaysTextAndNoTwoAreAlike) {
  const Device device = open({.spares = 0, .label = "\"} 1\n\\\xff"});
  const std::string text = metrics({device, device});
  EXPECT_THAT(text, HasSubstr("\noutlive_ready{device=\"\\\"} 1\\n\\\\\uFFFD\"} 1\n"
                              "outlive_ready{device=\"\\\"} 1\\n\\\\\uFFFD #2\"} 1\n"));
}

TEST_P(Observing, ATraceHasALaneForEachStreamAndMarksFaults) {
  const Device device = open({.label = "</script>\"", .observation = {.trace = 4}});
  const jit::Launch crash = null_store(device);
  const jit::Launch wait = delay(device, 50ms);
  for (int i = 0; i < 5; ++i) device.submit(wait).get();
  std::vector<Future<void>> both;
  for (const char* label : {"one\"\n\xff", "two"}) {
    Job job = job_of(wait);
    job.label(label);
    both.push_back(device.submit(std::move(job)));
  }
  when_all(both).get();
  EXPECT_FALSE(device.submit(crash).result());
  device.close();

  std::map<std::string, nlohmann::json> events;
  for (const auto& event : nlohmann::json::parse(perfetto_trace({device}))
                               .at("traceEvents")
                               .get<std::vector<nlohmann::json>>())
    events[event.at("ph") == "M" ? event.at("args").at("name") : event.at("name")] = event;
  EXPECT_THAT(events,
              testing::UnorderedElementsAre(
                  testing::Key("</script>\""), testing::Key("one\"\n\uFFFD"), testing::Key("two"),
                  testing::Key("store"), testing::Key("worker 0 lost"), testing::Key("faults"),
                  testing::Key("stream 0"), testing::Key("stream 1")));
  EXPECT_NE(events["one\"\n\uFFFD"]["tid"], events["two"]["tid"]);
  EXPECT_GE(events["two"]["dur"], 49'000);
  EXPECT_GE(events["worker 0 lost"]["ts"], events["two"]["ts"].get<double>() + 49'000);
  EXPECT_THAT(events["store"]["args"]["error"].get<std::string>(), testing::StartsWith("fault: "));
  EXPECT_REFUSED(perfetto_trace({shared()}), "observation.trace");
}

TEST_P(Observing, AProfilerGetsARangeForEachJobAndCommand) {
  const std::string profiler = built("lib/liboutlive-test-profiler.so");
  if (!std::filesystem::exists(profiler)) GTEST_SKIP() << "NVTX comes with the CUDA toolkit";
  const TemporaryDirectory folder;
  const ScopedVariable injected("NVTX_INJECTION64_PATH", profiler);
  const ScopedVariable ranges("OUTLIVE_TEST_RANGES", folder.path() / "ranges");
  for (const bool wanted : {false, true}) {
    const Device device = open({.spares = 0, .observation = {.nvtx = wanted}});
    Job job = job_of(Fill{device.alloc<int>(1), 1});
    device.synchronize().get();
    std::filesystem::remove(folder.path() / "ranges");
    job.label("mine");
    device.submit(std::move(job)).get();
    device.close();
    std::vector<std::string> lines;
    std::ifstream file(folder.path() / "ranges");
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    const std::vector<std::string> all{"begin mine", "push fill", "pop", "end 7"};
    EXPECT_THAT(lines,
                testing::UnorderedElementsAreArray(all.begin(), wanted ? all.end() : all.begin()));
  }
}

TEST_P(Observing, TheLogTellsWhatHappenedInOrder) {
  std::vector<std::string> lines;
  const auto note = [&](const LogEntry& entry) {
    lines.push_back(std::to_string(static_cast<int>(entry.level)) + ' ' + entry.device + ' ' +
                    entry.message);
    throw std::runtime_error("this is dropped");
  };
  const Device device = open({.supervision = {.max_restarts = 0, .cool_down = 1h},
                              .label = "a",
                              .observation = {.log = note}});
  await_spares(device);
  Job job = job_of(null_store(device));
  job.label("request 7");
  EXPECT_FALSE(device.submit(std::move(job)).result());
  device.synchronize().get();
  kill_worker(device);
  device.close();
  using testing::StartsWith;
  EXPECT_THAT(lines, testing::ElementsAre(
                         "0 a ready in generation 0",
                         StartsWith("1 a restarting in generation 1: "), testing::_, testing::_,
                         StartsWith("2 a failed in generation 2: "), "0 a closed in generation 2"));
  EXPECT_THAT(lines,
              testing::IsSupersetOf(std::array<testing::Matcher<std::string>, 2>{
                  "0 a ready in generation 1", StartsWith("1 a a job failed (request 7): ")}));
}

}  // namespace
}  // namespace outlive::test
