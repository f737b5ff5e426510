// Clients ask a small network for answers through a Batcher, while its workers are killed.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <csignal>
#include <fstream>
#include <iostream>
#include <thread>

#include <outlive/outlive.hpp>

namespace {

namespace ol = outlive;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t width = 256;
constexpr std::int64_t hidden = 1024;
constexpr int distinct_questions = 64;

struct Arguments {
  std::string device = "auto";
  int clients = 32;
  int requests = 20'000;
  int kills = 3;
  std::string metrics;
  std::string trace;
  bool json = false;
};

struct Model {
  ol::Network network;
  ol::Entry entry;
};

Model model_for(std::int64_t batch) {
  ol::Tape tape;
  const ol::nn::Scope scope(tape, /*seed=*/1);
  const ol::Value x = tape.input("x", ol::DType::f32, {batch, width});
  const ol::Value features = relu(ol::nn::Linear(scope / "in", width, hidden)(x));
  const ol::Entry entry{{x}, {softmax(ol::nn::Linear(scope / "out", hidden, 10)(features))}};
  return {std::move(tape).finish(), entry};
}

// The plans of all sizes share one sealed State. In `exact`, an answer does not depend on its
// batch.
ol::Batcher batcher_on(const ol::Device& device) {
  ol::State weights;
  const auto record = [&](std::int64_t size, const auto& inputs, const auto& outputs) {
    const auto [network, entry] = model_for(size);
    const ol::Plan plan = compile(network, entry, device, {.numerics = ol::Numerics::exact});
    if (!weights.valid()) weights = plan.load(network.parameters(), ol::sealed);
    return plan.record(weights, inputs, outputs);
  };
  return {device,
          record,
          {.inputs = {{ol::DType::f32, {width}}},
           .outputs = {{ol::DType::f32, {10}}},
           .sizes = {4, 16, 64},
           .delay = 100us}};
}

// Each with the interpreter's answer.
std::vector<std::pair<ol::Tensor, ol::Tensor>> questions() {
  const auto [network, entry] = model_for(1);
  ol::Parameters parameters = network.parameters();
  std::vector<std::pair<ol::Tensor, ol::Tensor>> all;
  for (int seed = 0; seed < distinct_questions; ++seed) {
    const ol::Tensor x = ol::nn::normal(0, 1)(ol::DType::f32, {1, width}, seed);
    all.emplace_back(x.reshape({width}),
                     network.interpret(entry, parameters, {{entry.inputs[0], x}})[0].reshape({10}));
  }
  return all;
}

// Once a spare is warm, as it would be between real faults.
void kill_worker(const ol::Device& device) {
  const auto await = [&](const auto& condition) {
    ol::Health health = device.health();
    for (; health.state != ol::DeviceState::failed && !condition(health); health = device.health())
      std::this_thread::sleep_for(200us);
    return health;
  };
  const ol::Health before =
      await([](const ol::Health& now) { return now.worker_pid > 0 && now.warm_spares > 0; });
  if (before.worker_pid > 0) ::kill(before.worker_pid, SIGKILL);
  await([&](const ol::Health& now) { return now.generation > before.generation; });
}

void write(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush))
    throw std::runtime_error("cannot write " + path);
}

bool serve(const Arguments& arguments) {
  const ol::Device device = ol::Device::open(
      arguments.device,
      {.supervision = {.max_restarts = arguments.kills},
       .observation = {.latency = true, .trace = arguments.trace.empty() ? 0 : 100'000}});
  const auto known = questions();
  const ol::Batcher batcher = batcher_on(device);

  std::atomic<int> asked = 0;
  std::atomic<int> right = 0;
  std::atomic<int> wrong = 0;
  std::atomic<int> lost = 0;
  std::vector<double> latencies(arguments.requests);
  const auto client = [&] {
    for (int number = asked++; number < arguments.requests; number = asked++) {
      const auto& [question, expected] = known[number % distinct_questions];
      const auto start = Clock::now();
      const auto answer = batcher.submit({question}).result();
      latencies[number] = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
      ++(!answer ? lost : answer.value()[0] == expected ? right : wrong);
    }
  };
  const auto start = Clock::now();
  std::vector<std::jthread> clients;
  while (std::ssize(clients) < arguments.clients) clients.emplace_back(client);
  std::jthread killer([&] {
    for (std::int64_t kill = 1; kill <= arguments.kills; ++kill) {
      while (asked < arguments.requests * kill / (arguments.kills + 1))
        std::this_thread::sleep_for(100us);
      kill_worker(device);
    }
  });
  clients.clear();
  const std::chrono::duration<double> elapsed = Clock::now() - start;
  killer.join();

  const ol::Batcher::Statistics statistics = batcher.statistics();
  const std::uint64_t of_requests =
      (statistics.accepted + statistics.padding) * width * sizeof(float);
  const std::uint64_t of_weights = sizeof(float) * ((width + 1) * hidden + (hidden + 1) * 10);
  const std::uint64_t uploaded = device.load().bytes_uploaded;
  std::ranges::sort(latencies);
  const nlohmann::ordered_json report{
      {"device", device.info().name},
      {"requests", arguments.requests},
      {"right", right.load()},
      {"wrong", wrong.load()},
      {"lost", lost.load()},
      {"workers_lost", device.health().generation},
      {"weight_uploads", (uploaded - std::min(uploaded, of_requests)) / of_weights},
      {"batches", statistics.batches},
      {"requests_per_second", std::lround(arguments.requests / elapsed.count())},
      {"p50_ms", latencies[latencies.size() / 2]},
      {"p99_ms", latencies[latencies.size() * 99 / 100]}};
  std::cout << report.dump(arguments.json ? -1 : 2) << '\n';
  if (!arguments.metrics.empty()) write(arguments.metrics, ol::metrics({device}));
  if (!arguments.trace.empty()) write(arguments.trace, ol::perfetto_trace({device}));
  return right == arguments.requests;
}

}  // namespace

int main(int count, char** words) try {
  Arguments arguments;
  CLI::App app("Answer concurrent requests in batches while workers are killed.", "outlive-serve");
  app.option_defaults()->always_capture_default();
  app.add_option("--device", arguments.device, "auto, cpu, cuda or cuda:N");
  app.add_option("--clients", arguments.clients, "Threads that each ask and wait")
      ->check(CLI::Range(1, 1024));
  app.add_option("--requests", arguments.requests, "In all")->check(CLI::Range(1, 100'000'000));
  app.add_option("--kills", arguments.kills, "Workers to kill on the way")
      ->check(CLI::Range(0, 1000));
  app.add_option("--metrics", arguments.metrics, "A file for the metrics, in Prometheus text");
  app.add_option("--trace", arguments.trace, "A file for a trace that Perfetto opens");
  app.add_flag("--json", arguments.json, "Print one line");
  CLI11_PARSE(app, count, words);
  return serve(arguments) ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  std::cerr << "outlive-serve: " << error.what() << '\n';
  return EXIT_FAILURE;
}
