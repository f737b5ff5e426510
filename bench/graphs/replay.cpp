// A hundred tiny dependent kernels: as a Graph, and as a plain job that is built anew each time.

#include <array>
#include <bit>

#include "comparison.hpp"

namespace bench {
namespace {

constexpr int length = 100;
constexpr int calls = 200;
constexpr const char* code =
    R"(extern "C" __global__ void step(const unsigned* from, unsigned* to) { *to = *from * 3 + 1; })";

// Such a kernel takes up to 12% longer for a word that is far away in the L2 cache. So each has a
// word of its own, in a ring, and neither side is lucky.
constexpr int spacing = 1056;

class Chains {
 public:
  explicit Chains(const Comparison& comparison)
      : comparison_(comparison),
        state_(comparison.gpu.alloc<unsigned>(length * spacing)),
        function_(comparison.cuda.compile(code, "step")) {
    const ol::jit::Kernel kernel = comparison.gpu.compile({.code = code, .name = "step"}).get();
    for (int i = 0; i < length; ++i) {
      launches_.push_back(
          {.kernel = kernel,
           .arguments = {state_.subrange(word(i), 1), state_.subrange(word(i + 1), 1)}});
    }
  }

  ol::Job job() const {
    ol::Job result;
    for (const ol::jit::Launch& launch : launches_) result.add(launch);
    return result;
  }

  void launch_bare() const {
    for (int i = 0; i < length; ++i) {
      CUdeviceptr from = raw_state_ + word(i) * sizeof(unsigned);
      CUdeviceptr to = raw_state_ + word(i + 1) * sizeof(unsigned);
      std::array<void*, 2> arguments{&from, &to};
      check(cuLaunchKernel(function_, 1, 1, 1, 1, 1, 1, 0, comparison_.cuda.stream(),
                           arguments.data(), nullptr));
    }
  }

  // What an expert would launch in place of that loop.
  std::function<void()> bare_graph() const {
    CUstream stream = comparison_.cuda.stream();
    CUgraph captured = nullptr;
    CUgraphExec executable = nullptr;
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    launch_bare();
    check(cuStreamEndCapture(stream, &captured));
    check(cuGraphInstantiate(&executable, captured, 0));
    return [=] { check(cuGraphLaunch(executable, stream)); };
  }

  void run(const Row& row, const std::function<ol::Future<void>()>& submit,
           const std::function<void()>& bare) const {
    const auto compare = [&] {
      require(comparison_.gpu.download(state_).get()[0] ==
                  std::bit_cast<unsigned>(Baseline::download(raw_state_, 1)[0]),
              row.name);
    };
    comparison_.run(row, submit, bare, compare, calls);
    compare();  // A job becomes a graph only after the first check.
  }

 private:
  static std::size_t word(int index) { return static_cast<std::size_t>(index % length) * spacing; }

  const Comparison& comparison_;
  ol::Buffer<unsigned> state_;
  std::vector<ol::jit::Launch> launches_;
  CUfunction function_;
  CUdeviceptr raw_state_ = Baseline::upload(std::vector<float>(state_.size()));
};

void replay(const Comparison& comparison) {
  const Chains chains(comparison);
  const ol::Graph graph = comparison.gpu.record(chains.job());
  chains.run(
      {"replay", "us", "cuGraphLaunch"}, [&] { return comparison.gpu.submit(graph); },
      chains.bare_graph());
}

void repeated_job(const Comparison& comparison) {
  const Chains chains(comparison);
  chains.run(
      {"repeated_job", "us", "driver API loop"},
      [&] { return comparison.gpu.submit(chains.job()); }, [&] { chains.launch_bare(); });
}

void repeated_vs_graph(const Comparison& comparison) {
  const Chains chains(comparison);
  chains.run(
      {"repeated_vs_graph", "us", "cuGraphLaunch"},
      [&] { return comparison.gpu.submit(chains.job()); }, chains.bare_graph());
}

const Compared replay_row("graphs/replay", replay);
const Compared repeated_row("graphs/repeated_job", repeated_job);
const Compared beside_graph_row("graphs/repeated_vs_graph", repeated_vs_graph);

}  // namespace
}  // namespace bench
