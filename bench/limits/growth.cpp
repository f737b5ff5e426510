// How time and memory grow from a usual size to ten times that. It needs no GPU. The worker is a
// thread, so that one clock and one heap cover both sides.

#include <malloc.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <latch>

#include <outlive/outlive.hpp>

namespace {

namespace ol = outlive;
namespace fs = std::filesystem;

std::atomic<std::int64_t> heap{0};
std::atomic<std::int64_t> peak{0};

struct Cost {
  double milliseconds;
  double mebibytes;
};

Cost cost_of(const std::function<void()>& work) {
  ::malloc_trim(0);  // Or only the larger size would pay for fresh pages.
  const std::int64_t before = peak = heap.load();
  const std::clock_t start = std::clock();
  work();
  return {1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
          static_cast<double>(peak - before) / (1 << 20)};
}

ol::Device open(ol::DeviceOptions options = {}) {
  options.isolation = ol::Isolation::in_process;
  options.spin = std::chrono::microseconds(0);
  return ol::Device::open("cpu", options);
}

std::vector<ol::View> elements(const ol::Device& device, int count) {
  const ol::View all = device.alloc<float>(4 * count);
  device.synchronize().get();
  std::vector<ol::View> views;
  views.reserve(count);
  for (int i = 0; i < count; ++i) views.push_back(all.slice(0, 4 * i, 4 * i + 1));
  return views;
}

ol::Job chain(const std::vector<ol::View>& views) {
  ol::Job job;
  for (std::size_t i = 1; i < views.size(); ++i) job.add(ol::Copy{views[i - 1], views[i]});
  return job;
}

Cost job(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  const auto views = elements(device, count + 1);
  return cost_of([&] { device.submit(chain(views)).get(); });
}

// A table is written row by row, and then read as often, each time from its first row to its last.
ol::Job rows_then_reads(const ol::Device& device, int count) {
  const ol::View all = device.alloc<float>(count);
  const ol::View ends = device.alloc<float>(2);
  ol::Job job;
  for (int i = 0; i < count; ++i) job.add(ol::Fill{all.slice(0, i, i + 1), i});
  for (int i = 0; i < count; ++i) job.add(ol::Copy{all.slice(0, 0, count, count - 1), ends});
  return job;
}

Cost table(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  return cost_of([&] {
    ol::Job job = rows_then_reads(device, count);
    job.replayable();
    device.submit(std::move(job)).get();
  });
}

Cost refusal(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  const ol::Job job = rows_then_reads(device, count);
  return cost_of([&] {
    try {
      device.record(job);
    } catch (const ol::Error&) {
      return;
    }
    throw std::logic_error("a graph with too many edges was not refused");
  });
}

Cost graph(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  const ol::Job commands = chain(elements(device, count + 1));
  return cost_of([&] { device.submit(device.record(commands)).get(); });
}

Cost rebind(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  const auto from = elements(device, count);
  const ol::Graph recorded = device.record(chain(from));
  std::vector<std::pair<ol::View, ol::View>> pairs;
  for (const ol::View& to : elements(device, count)) pairs.emplace_back(from[pairs.size()], to);
  return cost_of([&] { recorded.rebind(pairs); });
}

Cost operands(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  const ol::custom::Call call{.function = device.function("idle", [](const auto& /*context*/) {}),
                              .outputs = elements(device, count)};
  return cost_of([&] { device.submit(call).get(); });
}

Cost plan(int count, const fs::path& /*file*/) {
  const ol::Device device = open();
  ol::Tape tape;
  ol::Entry entry;
  for (int i = 0; i < count; ++i) {
    entry.inputs.push_back(tape.input(std::to_string(i), ol::DType::f32, {1}));
    entry.outputs.push_back(entry.inputs.back() * 2);
  }
  const ol::Plan doubling = ol::compile(std::move(tape).finish(), entry, device);
  const ol::State state = doubling.load({});
  const auto from = elements(device, count);
  const auto to = elements(device, count);
  return cost_of([&] { device.submit(doubling.record(state, from, to)).get(); });
}

Cost queue(int count, const fs::path& /*file*/) {
  std::latch full{1};
  const ol::Device device = open({.queue_limit = count + 1});
  const ol::View x = elements(device, 1).front();
  const auto wait = device.function("wait", [&](const auto& /*context*/) { full.wait(); });
  return cost_of([&] {
    device.submit(ol::custom::Call{.function = wait, .updates = {x}});
    for (int i = 0; i < count; ++i) device.submit(ol::Fill{x, i});
    full.count_down();
    device.synchronize().get();
  });
}

Cost journal(int count, const fs::path& file) {
  return cost_of([&] {
    const ol::Device device = open({.journal = ol::create_journal(file)});
    for (int i = 0; i < count; ++i) device.submit(ol::Fill{device.alloc<int>(1), i});
    device.synchronize().get();
    device.flush_journal();
  });
}

Cost replay(int count, const fs::path& file) {
  journal(count, file);
  return cost_of([&] { ol::replay(ol::open_journal(file)); });
}

Cost checkpoint(int count, const fs::path& file) {
  ol::Tape tape;
  for (int i = 0; i < count; ++i) tape.parameter(std::to_string(i), std::vector<float>(1024));
  const ol::Network network = std::move(tape).finish();
  const ol::Parameters parameters = network.parameters();
  return cost_of([&] {
    ol::save_checkpoint(file, parameters);
    ol::load_checkpoint(file, network);
  });
}

Cost npy(int mebibytes, const fs::path& file) {
  const ol::Tensor tensor = ol::Tensor::filled(ol::DType::f32, {mebibytes, 1 << 18});
  return cost_of([&] {
    ol::write_npy(file, tensor);
    ol::read_npy(file);
  });
}

struct Row {
  const char* title;
  int usual;
  Cost (*measure)(int size, const fs::path& file);
};

constexpr Row rows[] = {
    {"commands of a job", 2000, job},      {"rows and reads of a table", 2000, table},
    {"commands of a graph", 2000, graph},  {"rows of a refused graph", 2000, refusal},
    {"pairs of a rebind", 2000, rebind},   {"operands of a call", 2000, operands},
    {"queued jobs", 4096, queue},          {"buffers in a journal", 2000, journal},
    {"buffers in a replay", 2000, replay}, {"tensors of a checkpoint", 1000, checkpoint},
    {"MiB of a .npy file", 64, npy},       {"inputs of a plan", 1000, plan}};

Cost median(const Row& row, int size) {
  const fs::path file =
      fs::temp_directory_path() / ("outlive-growth-" + std::to_string(::getpid()));
  std::array<Cost, 5> samples{};
  for (Cost& sample : samples) {
    sample = row.measure(size, file);
    fs::remove(file);
  }
  std::ranges::sort(samples, {}, &Cost::milliseconds);
  return samples[2];
}

}  // namespace

void* operator new(std::size_t size) {
  void* memory = std::malloc(size);
  if (memory == nullptr) throw std::bad_alloc();
  const std::int64_t now = heap += static_cast<std::int64_t>(::malloc_usable_size(memory));
  if (now > peak) peak = now;
  return memory;
}

// Not inlined, or g++ takes the `free` for a mismatch.
[[gnu::noinline]] void operator delete(void* memory) noexcept {
  heap -= static_cast<std::int64_t>(::malloc_usable_size(memory));
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

// With an argument, only the rows whose titles hold it.
int main(int count, char** arguments) try {
  for (const Row& row : rows) {
    if (count > 1 && std::strstr(row.title, arguments[1]) == nullptr) continue;
    const Cost usual = median(row, row.usual);
    const Cost large = median(row, 10 * row.usual);
    std::printf("%5d %-25s %7.2f ms %6.2f MiB; ten times as many: %8.2f ms %7.2f MiB\n", row.usual,
                row.title, usual.milliseconds, usual.mebibytes, large.milliseconds,
                large.mebibytes);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
