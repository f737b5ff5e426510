// Every kernel of ours compiles for every kind of card. To be quick, a file's kernels are compiled
// together and without optimisation; the other tests optimise each for one or two cards.

#ifdef OUTLIVE_HAS_CUDA

#include <set>

#include "autodiff/cases/plan_checks.hpp"
#include "codegen/emulation.hpp"
#include "codegen/strided/loop_source.hpp"
#include "codegen/strided/rows.hpp"
#include "core/format.hpp"
#include "core/internals.hpp"
#include "math/draws.hpp"
#include "support/own_kernels.hpp"

namespace outlive::detail {
namespace {

constexpr std::array cards{80, 89, 90, 100, 120};

// One instance of each template, and one kernel of a file that has no template.
std::map<std::string, std::vector<std::string>> kernels_by_file() {
  std::map<std::string, std::vector<std::string>> kernels{
      {"attention_repair.cuh", {"repair_attention<f16, f32>"}},
      {"fft.cuh", {"fix_transform"}},
      {"graph.cuh", {"steer"}},
      {"known_answer.cuh", {"check_known_answers"}},
      {"memory.cuh", {"move_elements"}},
      {"memory_tiles.cuh", {"copy_tiles"}},
      {"random.cuh", {"advance_state"}},
      {"small_product.cuh", {"small_product"}},
      {"solver_tasks.cuh",
       {"run_tasks<CheckDiagonal>", "run_tasks<StorePivots>", "run_tasks<FollowPivots>",
        "run_tasks<ListMembers>"}},
      {"solver_transfer.cuh", {"transfer_matrices<Number<double, 2>>"}},
      {"sparse.cuh", {"run_sparse_task"}},
      {"status.cuh", {"scan_status"}}};
  for (int law = 0; law <= static_cast<int>(math::Law::discrete); ++law)
    kernels["random.cuh"].push_back(text("draw<{}, 1, 4>", law));
  return kernels;
}

TEST(AllCards, NoFileOfKernelsIsLeftOut) {
  const std::vector<std::pair<std::string_view, std::string_view>> embedded{
#include "embedded/device_sources.inc"
  };
  std::set<std::string> with_kernels;
  for (const auto& [path, code] : embedded) {
    if (code.find("__global__") != std::string_view::npos)
      with_kernels.emplace(path.substr(path.rfind('/') + 1));
  }
  // TheKernelsOfRowsCompile reaches these.
  std::set<std::string> listed{"gpu_mask.cuh", "gpu_scan.cuh", "gpu_scatter.cuh", "gpu_sort.cuh",
                               "rows.cuh",     "scan.cuh",     "scatter.cuh"};
  for (const auto& [file, names] : kernels_by_file()) listed.insert(file);
  EXPECT_EQ(listed, with_kernels);
}

class OnCard : public testing::TestWithParam<int> {
 protected:
  // The assembler only warns of launch bounds that ask for more threads than a card has.
  static void expect_builds(jit::Source source) {
    std::erase(source.options, "-w");
    source.options.insert(source.options.end(),
                          {"--Ofast-compile=max", "-Xptxas=--warning-as-error"});
    const std::string binary = built_for({GetParam() / 10, GetParam() % 10}, source);
    EXPECT_NE(Binary(binary).ptx.find(text(".target sm_{}", GetParam())), std::string_view::npos);
    EXPECT_EQ(contractible_instruction(Binary(binary).ptx), "") << source.name;
  }
};
INSTANTIATE_TEST_SUITE_P(, OnCard, testing::ValuesIn(cards),
                         [](const auto& each) { return text("sm_{}", each.param); });

TEST_P(OnCard, TheLibrariesKernelsCompile) {
  for (const auto& [file, names] : kernels_by_file()) {
    jit::Source source = own_source(file, names.front());
    for (std::size_t i = 1; i < names.size(); ++i)
      source.code += text("\n__device__ auto kept{} = &{};", i, names[i]);
    expect_builds(source);
  }
}

TEST_P(OnCard, AStridedReductionCompiles) {
  using Values = std::vector<Value>;
  const codegen::Reduction share{.name = "share",
                                 .term = [](auto x) { return Values{cast(x[0], DType::f32)}; },
                                 .combine = [](auto x) { return Values{x[0] + x[1]}; },
                                 .finish = [](auto x) { return Values{cast(x[0], DType::bf16)}; },
                                 .apply = [](auto x) { return Values{x[1] / x[0]}; }};
  const std::array applied{Internals::make_view(nullptr, 0, DType::bf16, {1}, {1})};
  const std::array<codegen::LoopOperand, 1> operands{applied[0]};
  const codegen::ReductionArrays arrays{
      .shape = {1}, .axes = {0}, .operands = operands, .applied = applied};
  expect_builds(
      codegen::reduction_code(share, arrays).source(Backend::cuda, /*cuda_functions=*/false));
}

// Launches nothing, and keeps each kernel's source with the size of its task.
class Collector final : public codegen::Launcher {
 public:
  Backend backend() const override { return Backend::cuda; }
  View allocate(DType dtype, const Shape& shape) override { return device_.alloc(dtype, shape); }
  void launch(const codegen::StridedKernel& kernel, const codegen::StridedLaunch& launch) override {
    kernels.try_emplace(kernel.name, kernel.source(Backend::cuda), launch.task.size());
  }

  std::map<std::string, std::pair<jit::Source, std::size_t>> kernels;

 private:
  test::ScopedVariable worker_{"OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker")};
  Device device_ = Device::open("cpu", {.spares = 0});
};

TEST_P(OnCard, TheKernelsOfRowsCompile) {
  using codegen::Combiner;
  Collector launcher;
  const View doubles = launcher.allocate(DType::f64, {20000});
  const View integers = launcher.allocate(DType::i64, {20000});
  const View line = doubles.view({1, 20000, 1});
  codegen::scan(launcher, Combiner::add, line, line);
  codegen::sort(launcher, false, doubles.view({1, 20000}), doubles.view({1, 9}), {});
  codegen::search_sorted(launcher, false, doubles, doubles, integers);
  codegen::compress(launcher, line, codegen::count_true(launcher, line), {}, integers);
  codegen::scatter(launcher, {Combiner::multiply}, doubles, integers, doubles);
  codegen::scatter(launcher, {Combiner::maximum}, integers, integers, integers);
  for (const auto& [name, kernel] : launcher.kernels) {
    expect_builds(kernel.first);
    if (GetParam() != cards[0]) continue;
    EXPECT_EQ(own_parameters_for({7, 5}, kernel.first).at(0).type.size, kernel.second) << name;
  }
}

// Each card takes another fifth of a training step's kernels, in each kind of numerics in turn.
TEST_P(OnCard, APlansKernelsCompile) {
  const test::Transformer model(DType::bf16, nn::AdamW{});
  const auto turn = static_cast<std::size_t>(std::ranges::find(cards, GetParam()) - cards.begin());
  const std::array numerics{Numerics::exact, Numerics::repeatable, Numerics::fast};
  const auto blueprint = test::gpu_blueprint(model.network, model.step, numerics.at(turn % 3),
                                             {{GetParam() / 10, GetParam() % 10}});
  ASSERT_GT(blueprint.sources.size(), cards.size());
  for (std::size_t i = turn; i < blueprint.sources.size(); i += cards.size())
    expect_builds(blueprint.sources[i]);
}

}  // namespace
}  // namespace outlive::detail

#endif
