#include <gmock/gmock.h>

#include <thread>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/samples.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;

class Graphs : public OnEachBackend {
 protected:
  // CUDA graphs that `work` launches. The CPU has none, so there it gives `otherwise`.
  static std::uint64_t launches_of(const Device& device, const auto& work,
                                   std::uint64_t otherwise) {
    device.synchronize().get();
    const std::uint64_t before = device.load().graphs_launched;
    work();
    device.synchronize().get();
    return on_gpu() ? device.load().graphs_launched - before : otherwise;
  }
};
OUTLIVE_ON_EACH_BACKEND(Graphs);

#define EXPECT_LAUNCHES(device, statement, count) \
  EXPECT_EQ(launches_of(device, [&] { statement; }, count), count)

Floats floats(const Device& device, const View& view) { return device.download<float>(view).get(); }

TEST_P(Graphs, RecordingRunsNothingAndLeavesTheJob) {
  const Device& device = shared();
  const View sum = device.alloc<float>(1);
  Job job = job_of(blas::Axpy{.x = device.upload(Floats{1}), .y = sum});
  const Graph graph = device.record(job);
  EXPECT_THAT(floats(device, sum), ElementsAre(0));
  EXPECT_LAUNCHES(device, device.submit(graph), 1);
  EXPECT_THAT(floats(device, sum), ElementsAre(1));
  device.submit(std::move(job));
  device.submit(job_of(graph, graph, device.record(Job())));
  EXPECT_THAT(floats(device, sum), ElementsAre(4));
}

TEST_P(Graphs, EachLibraryCanBeRecordedWithAColdCache) {
  const Device device = open();
  for (const LibrarySample& sample : library_samples(device)) {
    Job job;
    sample.add_to(job);
    const Graph graph = device.record(job);
    const bool needs_host = sample.name == "svd" || sample.name == "triangular_solve";
    for (int launch = 0; launch < 2; ++launch) {
      sample.spoil(device);
      EXPECT_LAUNCHES(device, device.submit(graph), needs_host ? 0U : 1U) << sample.name;
      EXPECT_TRUE(sample.is_right(device));
    }
  }
}

TEST_P(Graphs, OneOfAllLibrariesIsRebuiltAfterAFault) {
  const Device device = open();
  const std::vector<LibrarySample> samples = library_samples(device);
  Job job;
  for (const LibrarySample& sample : samples) sample.add_to(job);
  const Graph graph = device.record(job);
  EXPECT_EQ(graph.size(), samples.size() + 1);
  EXPECT_TRUE(job_of(graph).replayable());
  for (int round = 0; round < 3; ++round) {
    if (round == 2) {
      ASSERT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
    }
    for (const LibrarySample& sample : samples) sample.spoil(device);
    EXPECT_LAUNCHES(device, device.submit(graph), 3);  // Around the two that need the host.
    for (const LibrarySample& sample : samples) EXPECT_TRUE(sample.is_right(device));
  }
}

TEST_P(Graphs, AKernelThatFaultsInOneIsBlamedByName) {
  const Device device = open();
  const Graph graph = device.record(job_of(Fill{device.alloc<float>(1)}, null_store(device)));
  EXPECT_TRUE(fails(device.submit(graph), ErrorKind::fault, {"store"}));
}

TEST_P(Graphs, AGraphOwnsWhatItUses) {
  const Device& device = shared();
  const auto product = [&](std::int64_t side) {
    const View ones = device.alloc(DType::f32, {side, 32768});
    device.submit(Fill{ones, 1});
    return blas::Gemm{
        .a = ones, .b = ones.transpose(), .c = device.alloc(DType::f32, {side, side})};
  };
  const auto transform = [&](std::int64_t length) {
    return fft::Forward{device.upload(Floats(length, 1)),
                        device.alloc(DType::complex64, {length / 2 + 1})};
  };
  std::array<View, 3> results{View(), View(), device.alloc<float>(1)};
  const Graph graph = [&] {
    const blas::Gemm gemm = product(64);
    const fft::Forward fft = transform(131);
    const jit::Source source{.code = "__global__ void own(float* x) { *x = 3; }", .name = "own"};
    results[0] = gemm.c;
    results[1] = fft.to;
    return device.record(job_of(
        gemm, fft, jit::Launch{.kernel = device.compile(source).get(), .arguments = {results[2]}}));
  }();
  for (int round = 0; round < 2; ++round) {
    device.submit(device.record(job_of(product(32))));
    device.submit(product(96));
    // More than the cache of plans holds.
    for (int length = 2; round == 1 && length < 70; ++length)
      device.submit(device.record(job_of(transform(length))));
    device.synchronize().get();
    device.trim();
    for (const View& result : results) device.submit(Fill{result, -1});
    device.submit(graph);
    EXPECT_THAT(floats(device, results[0]), Each(32768));
    const auto spectrum = values_of(device, results[1]);
    for (std::size_t i = 0; i < spectrum.size(); ++i) {
      EXPECT_LT(std::abs(spectrum[i] - (i == 0 ? 131.0 : 0.0)), 1e-4) << i;
    }
    EXPECT_THAT(floats(device, results[2]), ElementsAre(3));
  }
}

TEST_P(Graphs, TheSameCommandsOnMemoryThatWasMappedAnewReachThatMemory) {
  const Device device = open();
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    {
      const View x = device.alloc<float>(1 << 20);
      const View y = device.alloc<float>(1 << 20);
      const Graph graph = device.record(job_of(Copy{x, y}, Fill{x, 0}));
      device.submit(Fill{x, value});
      device.submit(graph);
      EXPECT_THAT(floats(device, y), Each(value));
    }
    device.trim();
  }
}

TEST_P(Graphs, AThousandAreRecordedWhileAnotherThreadWorks) {
  const Device device =
      open({.spares = 0});  // They fill a cache, and later graphs would run plainly.
  const std::jthread other([&](const std::stop_token& stop) {
    for (int i = 0; !stop.stop_requested(); ++i) {
      device.submit(Fill{device.alloc<float>(1 + i % 7 * 100'000), 1}).get();
      if (i % 64 == 0) device.trim();
    }
  });
  const View x = device.alloc<int>(1000);
  const View y = device.alloc<int>(1000);
  std::vector<int> expected;
  for (int i = 0; i < 1000; ++i) {
    const View at = x.slice(0, i, i + 1);
    device.submit(device.record(job_of(Fill{at, i}, Copy{at, y.slice(0, i, i + 1)})));
    expected.push_back(i);
  }
  EXPECT_EQ(device.download<int>(y).get(), expected);
}

// A library that synchronises the context would fail, and break the capture too.
TEST_P(Graphs, LibrariesStartPlanAndWaitWhileOthersAreCaptured) {
  const Device device = open();
  const std::vector<LibrarySample> samples = library_samples(device);
  std::atomic<std::uint64_t> recorded{0};
  std::jthread recorder([&](const std::stop_token& stop) {
    const View x = device.alloc<float>(1);
    const View never = device.alloc<bool>(1);
    for (; !stop.stop_requested(); ++recorded) {
      Job job;
      for (int i = 0; i < 500; ++i) job.add(Fill{x, recorded.load()});
      job.add(If{never, device.record(Job())});  // Or a full cache would not take it.
      device.submit(device.record(job), {.priority = Priority::high}).get();
    }
  });
  for (const LibrarySample& sample : samples) {
    Job job;
    sample.add_to(job);
    device.submit(std::move(job));
    EXPECT_TRUE(sample.is_right(device));
  }
  for (const int length : {5999, 6007, 6011}) {
    const View x = device.upload(Floats(length, 1));
    device.submit(fft::Forward{x, device.alloc(DType::complex64, {length / 2 + 1})}).get();
  }
  const View a = device.alloc(DType::f32, {200, 200});
  device.submit(random::Normal{.to = a});
  device
      .submit(job_of(solver::Svd{.a = a, .s = device.alloc<float>(200)},
                     solver::Eigh{a, device.alloc<float>(200)}))
      .get();
  if (on_gpu()) device.submit(random::Curand{.to = a}).get();
  recorder = {};
  EXPECT_EQ(device.load().graphs_launched, on_gpu() ? recorded.load() : 0);
}

TEST_P(Graphs, DrawsGoOnFromLaunchToLaunch) {
  const Device& device = shared();
  const std::array<std::uint64_t, 2> seeded{7, 0};
  const View state = device.upload(seeded);
  const View draws = device.alloc<float>(4);
  const Graph graph = device.record(job_of(random::Uniform{.to = draws, .state = state}));
  for (const std::uint64_t offset : {0, 4, 0}) {
    if (offset == 0) device.upload(state, seeded);
    device.submit(graph);
    const View plain = device.alloc<float>(4);
    device.submit(random::Uniform{.to = plain, .key = {7, offset}});
    EXPECT_EQ(floats(device, draws), floats(device, plain)) << offset;
  }
}

TEST_P(Graphs, EachLaunchUploadsWhatAHostBufferHoldsThen) {
  const Device& device = shared();
  HostBuffer<float> frame = device.pinned<float>(1);
  const View x = device.alloc<float>(2);
  Job job;
  job.upload(x.slice(0, 0, 1), frame);
  job.upload(x.slice(0, 1, 2), Floats{9});
  const Graph graph = device.record(job);
  for (const float value : {1.0F, 2.0F}) {
    frame[0] = value;
    device.submit(Fill{x});
    device.submit(graph);
    frame[0] = -1;
    EXPECT_THAT(floats(device, x), ElementsAre(value, 9));
  }
}

TEST_P(Graphs, AFailureInTheDataFailsThatLaunchAlone) {
  const Device& device = shared();
  const solver::Cholesky cholesky{device.alloc(DType::f32, {2, 2}),
                                  device.alloc(DType::f32, {2, 2})};
  const Graph graph = device.record(job_of(cholesky));
  device.upload(cholesky.a, Floats{1, 2, 2, 1});
  const Future<void> bad = device.submit(graph);
  const Future<Floats> behind = device.download<float>(cholesky.factor);
  device.upload(cholesky.a, Floats{4, 0, 0, 9});
  device.submit(graph);
  EXPECT_TRUE(fails(bad, ErrorKind::numerical, {"positive definite"}));
  EXPECT_TRUE(fails(behind, ErrorKind::numerical));
  EXPECT_THAT(floats(device, cholesky.factor), ElementsAre(2, 0, 0, 3));
}

TEST_P(Graphs, ACommandThatTheDriverRefusesFailsEachLaunch) {
  const Device& device = shared();
  jit::Launch greedy = delay(device, 0ms);
  greedy.shared_bytes = 1 << 30;
  const Graph graph = device.record(job_of(Fill{device.alloc<float>(1)}, greedy));
  for (int launch = 0; launch < 2; ++launch) {
    EXPECT_TRUE(fails(device.submit(graph), ErrorKind::library_error, {"shared memory"}));
  }
}

TEST_P(Graphs, IndependentCommandsRunSideBySide) {
  // A new one, since the driver may put two branches on one queue where a process has many streams.
  const Device device = open({.spares = 0});
  const View flags = device.alloc<int>(2);
  const View met = device.alloc<int>(2);
  const View addresses = device.alloc<std::int64_t>(2);
  const auto part = [](const View& view, int i) { return view.slice(0, i, i + 1); };
  Job job;
  for (const int i : {0, 1}) {
    device.submit(jit::Launch{.kernel = kernel(device, "address_of"),
                              .arguments = {part(flags, 1 - i), part(addresses, i)}});
    job.add(jit::Launch{.kernel = kernel(device, "meet"),
                        .arguments = {part(flags, i), part(addresses, i), part(met, i)}});
  }
  const Graph graph = device.record(job);
  EXPECT_THAT(graph.dot(), testing::Not(HasSubstr("->")));
  if (!on_gpu()) return;  // The CPU runs a graph's commands in their order.
  device.submit(graph);
  EXPECT_THAT(device.download<int>(met).get(), ElementsAre(1, 1));
}

TEST_P(Graphs, ALongOneIsCapturedWhole) {
  const Device& device = shared();
  const View sums = device.alloc<float>(64);
  const View one = device.upload(Floats{1}, sealed);
  Job job;
  for (int i = 0; i < 64 * 200; ++i)
    job.add(blas::Axpy{.x = one, .y = sums.slice(0, i % 64, i % 64 + 1)});
  const Graph graph = device.record(job);
  EXPECT_LAUNCHES(device, device.submit(graph), 1);
  EXPECT_THAT(floats(device, sums), Each(200));
}

TEST_P(Graphs, AJobThatRepeatsBecomesOneUnlessThatIsOff) {
  for (const bool automatic : {true, false}) {
    DeviceOptions options{.spares = 0, .stream_policy = StreamPolicy::single};
    if (!automatic) options.auto_graphs.reset();
    const Device device = Device::open(GetParam(), options);
    const View x = device.alloc<float>(1);
    const View one = device.upload(Floats{1}, sealed);
    const auto serve = [&](int requests, float step) {
      for (int i = 0; i < requests; ++i) {
        Job job;
        job.upload(x, Floats{static_cast<float>(i)});
        for (int turn = 0; turn < 8; ++turn) job.add(blas::Axpy{.x = one, .y = x, .alpha = step});
        const Future<Floats> answer = job.download<float>(x);
        device.submit(std::move(job));
        EXPECT_THAT(answer.get(), ElementsAre(static_cast<float>(i) + 8 * step));
      }
    };
    EXPECT_LAUNCHES(device, serve(10, 1), automatic ? 8U : 0U);
    EXPECT_LAUNCHES(device, serve(2, 3), 0);
    EXPECT_EQ(device.load().graphs_captured, automatic && on_gpu() ? 1 : 0);
  }
}

TEST_P(Graphs, SingleJobsInALoopBecomeGraphsToo) {
  const Device device = open({.spares = 0});
  const auto step = device.compile(
      {.code = "__global__ void step(unsigned* x, unsigned add) { *x = *x * 3 + add; }",
       .name = "step"});
  const Buffer<unsigned> x = device.alloc<unsigned>(1);
  unsigned expected = 0;
  for (int round = 0; round < 10; ++round) {
    device.submit(delay_on(device, x));  // So that the loop gets far ahead.
    for (unsigned i = 0; i < 3000; ++i) {
      device.submit(jit::Launch{.kernel = step.get(), .arguments = {x, i % 3}});
      expected = expected * 3 + i % 3;
    }
    EXPECT_THAT(device.download(x).get(), ElementsAre(expected));
  }
  EXPECT_EQ(device.load().graphs_launched > 0, on_gpu());
}

TEST_P(Graphs, RebindAndReplaceGiveNewGraphs) {
  const Device& device = shared();
  const View x = device.upload(Floats{1, 2});
  const View y = device.alloc<float>(2);
  const Graph doubling = device.record(job_of(Copy{x, y}, blas::Scal{y, 2}));
  const Graph parent = device.record(job_of(doubling));
  const View other = device.upload(Floats{5, 6}, sealed);
  for (int launch = 0; launch < 3; ++launch) {
    device.submit(doubling);
    EXPECT_THAT(floats(device, y), ElementsAre(2, 4));
    device.submit(parent.rebind(x, other));
    EXPECT_THAT(floats(device, y), ElementsAre(10, 12));
    device.submit(doubling.replace(1, blas::Scal{y, 3}));
    EXPECT_THAT(floats(device, y), ElementsAre(3, 6));
  }
  device.submit(doubling.rebind({{x, y}, {y, x}}));
  EXPECT_THAT(floats(device, x), ElementsAre(6, 12));
  EXPECT_FALSE(job_of(parent).replayable());
  EXPECT_TRUE(job_of(parent.rebind(x, other)).replayable());
}

TEST_P(Graphs, ARebindThatCouldChangeTheOrderOrFaultIsRefused) {
  const Device& device = shared();
  const View x = device.alloc<float>(4);
  const View y = device.alloc<float>(4);
  const View spare = device.alloc<float>(8);
  const Graph graph = device.record(job_of(Copy{x, y}));
  EXPECT_REFUSED(graph.rebind(x, y), "overlaps", "copy's to");
  EXPECT_REFUSED(graph.rebind({{x, spare.view({4})}, {y, spare.view({4})}}), "overlaps");
  EXPECT_REFUSED(graph.rebind({{x, spare.view({4})}, {x, y}}), "two of the views");
  EXPECT_REFUSED(graph.rebind(y, device.seal(x)), "sealed");
  EXPECT_REFUSED(graph.rebind(x, spare), "[4]", "[8]");
  EXPECT_REFUSED(graph.rebind(x, spare.slice(0, 0, 8, 2)), "contiguous");
  EXPECT_REFUSED(graph.rebind(x, spare.slice(0, 1, 5)), "aligned to 16");
  EXPECT_REFUSED(graph.rebind(x.view({2}), spare.view({2})), "only partly");
  EXPECT_REFUSED(graph.rebind(spare.view({4}), x), "does not use");
  EXPECT_REFUSED(graph.rebind(x, Device::open("cpu", {.spares = 0}).alloc<float>(4)),
                 "another Device");

  const auto pattern = sparse::Pattern::csr(device, {4, 4}, {0, 1, 1, 1, 1}, {0});
  const Graph product = device.record(job_of(sparse::Spmv{{pattern, spare.view({1})}, x, y}));
  const View columns = pattern.column_indices();
  EXPECT_REFUSED(product.rebind(columns, device.alloc(columns.dtype(), columns.shape())),
                 "sparse pattern");
}

TEST_P(Graphs, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View x = device.alloc<float>(4);
  Job job = job_of(Fill{x});
  Graph graph = device.record(job);
  EXPECT_REFUSED(device.submit(Graph()), "empty");
  EXPECT_REFUSED(graph.replace(1, Fill{x}), "1 commands", "none at 1");
  const Device other = Device::open("cpu", {.spares = 0});
  EXPECT_REFUSED(other.record(job), "another Device");
  EXPECT_REFUSED(other.submit(graph), "another Device");
  EXPECT_REFUSED(job_of(Fill{other.alloc<float>(1)}, graph), "another Device");
  const auto never = job.download<float>(x);
  EXPECT_REFUSED(device.record(job), "download");

  device.submit(graph, {.numerics = Numerics::exact}).get();
  const Graph inexact = device.record(job_of(blas::Scal{x, 2}));
  EXPECT_TRUE(throws([&] { device.submit(inexact, {.numerics = Numerics::exact}); },
                     ErrorKind::unsupported, {"scal"}));

  const auto grow = [&](const auto&... copies) {
    for (int i = 0; i < 40; ++i)
      graph = device.record(job_of((static_cast<void>(copies), graph)...));
  };
  EXPECT_REFUSED(grow(0), "32 deep");
  device.submit(graph).get();
  graph = inexact;
  EXPECT_REFUSED(grow(0, 1), "too long");
}

// All its edges would take gigabytes.
TEST_P(Graphs, OneWithTooManyEdgesIsRefused) {
  constexpr int rows = 20'000;
  const View table = shared().alloc<float>(rows);
  const View ends = shared().alloc<float>(2);
  Job job;
  for (int i = 0; i < rows; ++i) job.add(Fill{table.slice(0, i, i + 1)});
  for (int i = 0; i < rows; ++i) job.add(Copy{table.slice(0, 0, rows, rows - 1), ends});
  EXPECT_REFUSED(shared().record(job), "graph", "too long");
}

TEST_P(Graphs, DotShowsTheLeastOrderAndKeepsNamesAsText) {
  const Device& device = shared();
  const View x = device.alloc<float>(4);
  const View y = device.alloc<float>(4);
  const Graph diamond =
      device.record(job_of(Fill{x}, Copy{x.view({2}), y.view({2})},
                           Copy{x.view({2}), y.slice(0, 2, 4)}, blas::Axpy{y, x}));
  const std::string dot = diamond.dot();
  EXPECT_EQ(std::ranges::count(dot, '>'), 4) << dot;
  EXPECT_THAT(dot, HasSubstr(R"("axpy\nreads x: f32 [4]\nupdates y: f32 [4]")"));

  const custom::Call call{device.function(built("bin/outlive-test-peer"), R"("]\N&lt;)"), {x}};
  const std::string nested = device.record(job_of(call, If{device.alloc<bool>(1), diamond})).dot();
  EXPECT_THAT(nested, HasSubstr(R"("call \"]\\N&amp;lt;\n)"));
  EXPECT_THAT(nested, HasSubstr(R"(label="then")"));
}

}  // namespace
}  // namespace outlive::test
