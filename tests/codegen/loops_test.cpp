// Strided maps and reductions on random layouts, on the CPU and with a GPU's kernels emulated.

#include "codegen/strided/loops.hpp"

#include <gmock/gmock.h>

#include <outlive/ops.hpp>

#include "autodiff/sums.hpp"
#include "codegen/own_source.hpp"
#include "plan/job_launcher.hpp"
#include "support/dice.hpp"
#include "support/same_bits.hpp"
#include "support/system.hpp"
#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::test {
namespace {

namespace codegen = detail::codegen;
using codegen::LoopOperand;
using detail::text;
using Values = std::vector<Value>;
using Arguments = std::span<const Value>;

constexpr const char* threads_header =
#include "embedded/../tests/codegen/threads.cuh.inc"
    ;

// A kernel for the CPU that runs a block of `source`. Its task ends in the number of threads.
jit::Source emulating(const jit::Source& source, std::size_t pointers) {
  std::string parameters;
  std::string all;
  std::string arguments;
  for (std::size_t i = 1; i <= pointers; ++i) {
    parameters += text(", void* a{}", i);
    all += text(", a{}", i);
    arguments += text(", a[{}]", i);
  }
  // Kernels that differ only in their macros must not share their static arrays.
  const std::string code = text(
      "{}#pragma GCC visibility push(hidden)\n{}#pragma GCC visibility pop\n"
      "using outlive::generated::Task;\nstruct Launch {{ Task task; long threads; }};\n"
      "void kernel(Launch launch{}) {{\nvoid* all[]{{&launch{}}};\nemulator::run_block([](void** "
      "a) {{ {}(*static_cast<Task*>(a[0]){}); }}, all, launch.threads);\n}}\n",
      threads_header, source.code, parameters, all, source.name, arguments);
  jit::Source made = detail::generated_source(Backend::cpu, code, "kernel");
  made.options.insert(made.options.end(),
                      {"-O0", "-fcf-protection=none", "-fsanitize=alignment,bounds",
                       "-fsanitize-undefined-trap-on-error"});
  return made;
}

// Runs each launch at once, and keeps the sources of its kernels.
// NOLINTNEXTLINE(misc-multiple-inheritance): a test is its own launcher.
class Loops : public testing::TestWithParam<Backend>, public codegen::Launcher {
 public:
  Backend backend() const override { return GetParam(); }
  bool tiles(std::int64_t /*elements*/) const override { return allows_tiles; }
  View allocate(DType dtype, const Shape& shape) override { return device.alloc(dtype, shape); }

  void launch(const codegen::StridedKernel& kernel, const codegen::StridedLaunch& launch) override {
    if (!sources.contains(kernel.name)) sources[kernel.name] = kernel.source(backend());
    ran_tiles = ran_tiles || kernel.name.find("OUTLIVE_TILING") != std::string::npos;
    Job job;
    detail::JobLauncher launcher(device, job);
    if (backend() == Backend::cpu) {
      launcher.launch(kernel, launch);
    } else {
      std::vector<std::byte> task(launch.task.begin(), launch.task.end());
      std::ranges::copy(std::as_bytes(std::span(&launch.threads, 1)), std::back_inserter(task));
      const auto source = [&](Backend /*cpu*/) {
        return emulating(sources[kernel.name], launch.pointers.size());
      };
      launcher.launch({kernel.name, source}, {launch.blocks, 1, task, launch.pointers});
    }
    device.submit(std::move(job)).get();
  }

 protected:
  void TearDown() override {
#ifdef OUTLIVE_HAS_CUDA
    if (backend() == Backend::cpu) return;
    for (const auto& [name, source] : sources) detail::own_parameters_for({9, 0}, source);
#endif
  }

  // Often row-major and aligned; else shifted, permuted, reversed or with gaps.
  View somewhere(DType dtype, const Shape& shape) {
    if (dice.one_in(3)) return device.alloc(dtype, shape);
    const Shape order = dice.order(shape.size());
    const bool permuted = dice.one_in(2);
    Shape strides = shape;
    std::int64_t size = 1;
    std::int64_t offset = dice.below(3);
    for (std::size_t i = shape.size(); i-- > 0;) {
      const std::size_t axis = permuted ? order[i] : i;
      size += dice.one_in(4) ? 1 : 0;
      strides[axis] = dice.one_in(5) ? -size : size;
      offset += strides[axis] < 0 ? size * (shape[axis] - 1) : 0;
      size *= shape[axis];
    }
    return device.alloc(dtype, {size + 2}).view(shape, strides, offset);
  }

  template <class T>
  View placed(const Tensor& tensor) {
    View view = somewhere(tensor.dtype(), tensor.shape());
    device.upload(view, tensor.to<T>());
    return view;
  }

  template <class T>
  Tensor read(const View& view) {
    return {device.download<T>(view).get(), view.shape()};
  }

  // Rows of every length, up to some that take three launches.
  std::pair<Shape, Shape> shape_and_axes(int turn) {
    const std::vector<std::pair<Shape, Shape>> chosen{
        {{70'001}, {0}},         {{3, 20'000}, {1}}, {{2'100, 33}, {0}}, {{17'000, 2}, {0}},
        {{9, 5, 1'003}, {0, 2}}, {{1'500, 3}, {1}},  {{2, 8'192}, {1}},  {{}, {}}};
    if (std::cmp_less(turn, chosen.size())) return chosen[turn];
    Shape shape = dice.shape(dice.between(1, 4), 3'000);
    Shape axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = std::max<std::int64_t>(shape[axis], 1);
      if (dice.one_in(2)) axes.push_back(static_cast<std::int64_t>(axis));
    }
    return {shape, axes};
  }

  const ScopedVariable worker{"OUTLIVE_WORKER", built("lib/outlive/outlive-worker")};
  const Device device = Device::open("cpu", {.spares = 0});
  Dice dice{1};
  std::map<std::string, jit::Source> sources;
  bool allows_tiles = false;
  bool ran_tiles = false;
};

std::vector<Tensor> interpreted(const std::vector<Tensor>& inputs,
                                const codegen::ElementFunction& function) {
  Tape tape;
  Values given;
  for (const Tensor& input : inputs) given.push_back(constant(tape, input));
  const Values outputs = function(given);
  return std::move(tape).finish().interpret(outputs, {});
}

Shape with_ones_at(Shape shape, const Shape& axes) {
  for (const std::int64_t axis : axes) shape[axis] = 1;
  return shape;
}

TEST_P(Loops, AMapHasTheInterpretersBitsInEveryLayout) {
  const auto function = [](Arguments x) {
    const Value wide = exp(x[0]) * cast(x[1], DType::f32) + x[2];
    return Values{wide, cast(wide, DType::bf16) - x[1]};
  };
  for (int turn = 0; turn < 60; ++turn) {
    const auto [shape, repeated] = shape_and_axes(turn);
    const Tensor a = dice.tensor(DType::f32, shape, /*special=*/true);
    const Tensor b = dice.tensor(DType::bf16, with_ones_at(shape, repeated), /*special=*/true);
    const auto number = static_cast<float>(turn);
    const std::array<LoopOperand, 3> operands{placed<float>(a), placed<BFloat16>(b),
                                              Scalar(number)};
    const std::array results{
        turn % 2 == 0 ? std::get<View>(operands[0]) : somewhere(a.dtype(), shape),
        somewhere(DType::bf16, shape)};
    codegen::map(*this, {"mixed", function}, operands, results);

    const std::vector<Tensor> wanted = interpreted({a, b, number}, function);
    ASSERT_TRUE(same_bits(read<float>(results[0]), wanted[0])) << turn;
    ASSERT_TRUE(same_bits(read<BFloat16>(results[1]), wanted[1])) << turn;
  }
  EXPECT_EQ(sources.size(), 1);
}

TEST_P(Loops, AMapTransposes) {
  const Tensor x = dice.tensor(DType::i32, {3, 37, 21}, /*special=*/false);
  const View turned = device.upload(x.to<int>()).view(x.shape()).permute({2, 0, 1});
  const std::array results{device.alloc(DType::i32, turned.shape())};
  codegen::map(*this, {"same", [](Arguments in) { return Values{in[0]}; }},
               std::array{LoopOperand(turned)}, results);
  EXPECT_TRUE(same_bits(read<int>(results[0]), read<int>(turned)));
}

TEST_P(Loops, AMapCountsAndGathersAndTakesComplexNumbersAsPairs) {
  using Complex = std::complex<float>;
  const std::vector<Complex> table{{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 10}, {11, 12}};
  const std::array<LoopOperand, 4> operands{
      codegen::Table{device.upload(table)}, device.upload(std::vector{2, 0, 1'000}).view({3, 1}),
      codegen::Counter{{0, -1}, 1}, Scalar(Complex(100, 200))};
  const std::array results{somewhere(DType::complex64, {3, 2})};
  const auto function = [](Arguments x) {
    const Value place = cast(x[2], DType::i64) * 2 + x[3];
    return Values{gather(x[1], place) + x[4], gather(x[0], place) + x[5]};
  };
  codegen::map(*this, {"swapped", function}, operands, results);
  EXPECT_THAT(device.download<Complex>(results[0]).get(),
              testing::ElementsAre(Complex(112, 211), Complex(110, 209), Complex(104, 203),
                                   Complex(102, 201), Complex(112, 211), Complex(112, 211)));
}

TEST_P(Loops, SumsAndWhatIsMadeOfThemHaveTheInterpretersBits) {
  const codegen::Reduction share{
      .name = "share",
      .term = [](Arguments x) { return Values{x[0] * x[0]}; },
      .combine = [](Arguments x) { return Values{x[0] + x[1]}; },
      .finish = [](Arguments x) { return Values{x[0] + x[1], sqrt(x[0])}; },
      .apply = [](Arguments x) { return Values{x[2] / x[1]}; }};
  for (int turn = 0; turn < 60; ++turn) {
    const auto [shape, axes] = shape_and_axes(turn);
    const Tensor x = dice.tensor(DType::f32, shape, /*special=*/turn % 8 == 7);
    const Tensor start = dice.tensor(DType::f32, with_ones_at(shape, axes), /*special=*/false);
    const std::array<LoopOperand, 1> operands{placed<float>(x)};
    const std::array results{placed<float>(start), View()};
    const std::array<LoopOperand, 1> finish_operands{results[0]};
    const std::array applied{somewhere(DType::f32, shape)};
    codegen::reduce(*this, share, {shape, axes, operands, finish_operands, results, applied});

    const std::vector<Tensor> wanted = interpreted({x, start}, [&, along = axes](Arguments in) {
      const Value total = sum(in[0] * in[0], along, /*keep=*/true);
      return Values{total + in[1], in[0] / sqrt(total)};
    });
    ASSERT_TRUE(same_bits(read<float>(results[0]), wanted[0])) << turn;
    ASSERT_TRUE(same_bits(read<float>(applied[0]), wanted[1])) << turn;
  }
  EXPECT_EQ(sources.size(), 1);
}

// This way to combine is neither associative nor commutative, and it has no identity.
TEST_P(Loops, AReductionCombinesInThePairwiseOrder) {
  const codegen::Reduction digest{
      .name = "digest",
      .term = [](Arguments x) { return Values{cast(x[0], DType::i64) * x[1], x[0]}; },
      .combine = [](Arguments x) { return Values{x[0] * 3 + x[2] * 5 + 1, x[3]}; },
      .finish = [](Arguments x) { return Values{x[0] + cast(x[1], DType::i64)}; }};
  for (int turn = 0; turn < 60; ++turn) {
    const auto [shape, axes] = shape_and_axes(turn);
    const Tensor x = dice.tensor(DType::i8, shape, /*special=*/true);
    Shape order;
    for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (std::ranges::count(axes, axis) == 0) order.push_back(axis);
    }
    codegen::Counter position{shape, 1};
    std::int64_t length = 1;
    for (const std::int64_t axis : order) position.strides[axis] = 0;
    for (std::size_t i = axes.size(); i-- > 0; length *= shape[axes[i]])
      position.strides[axes[i]] = length;
    for (const std::int64_t axis : axes) order.push_back(axis);

    const View given = placed<std::int8_t>(x);
    const std::array<LoopOperand, 2> operands{given, position};
    const std::array results{somewhere(DType::i64, with_ones_at(shape, axes))};
    codegen::reduce(*this, digest,
                    {.shape = shape, .axes = axes, .operands = operands, .results = results});

    std::vector<std::uint64_t> wanted;
    const std::vector<std::int8_t> rows = device.download<std::int8_t>(given.permute(order)).get();
    for (auto row = rows.begin(); row != rows.end(); row += length) {
      std::vector<std::uint64_t> terms(length);
      for (std::int64_t i = 0; i < length; ++i) terms[i] = row[i] * (i + 1);
      const auto combine = [](std::uint64_t a, std::uint64_t b) { return a * 3 + b * 5 + 1; };
      wanted.push_back(detail::pairwise(std::span(terms), combine) + row[length - 1]);
    }
    ASSERT_EQ(read<std::int64_t>(results[0]).to<std::uint64_t>(), wanted) << turn;
  }
}

class TiledLoops : public Loops {
 protected:
  View random(DType dtype, const Shape& shape) {
    View view = device.alloc(dtype, shape);
    std::vector<int> numbers(view.size());
    for (int& number : numbers) number = static_cast<int>(dice.below(256)) - 128;
    device.submit(Cast{device.upload(numbers).view(shape), view});
    return view;
  }

  // `run` issues a loop into new i32 arrays of these shapes. It must write the same with tiles as
  // without them.
  void compare(const std::vector<Shape>& shapes, bool tiled, const auto& run) {
    std::array<std::vector<std::vector<int>>, 2> written;
    ran_tiles = false;
    for (const bool allowed : {false, true}) {
      std::vector<View> results;
      results.reserve(shapes.size());
      for (const Shape& shape : shapes) results.push_back(device.alloc(DType::i32, shape));
      allows_tiles = allowed;
      run(std::span<const View>(results));
      for (const View& result : results)
        written.at(allowed ? 1 : 0).push_back(device.download<int>(result).get());
    }
    EXPECT_TRUE(written[0] == written[1]) << text("{}", shapes[0]);
    EXPECT_EQ(ran_tiles, tiled) << text("{}", shapes[0]);
  }
};

// The rows end inside a warp, inside a larger team and inside one of several parts; they bend round
// an axis; and they lie across memory. The last has no whole vectors.
TEST_P(TiledLoops, AReductionKeepsThePairwiseOrder) {
  const codegen::Reduction digest{
      .name = "digest",
      .term = [](Arguments x) { return Values{cast(x[0], DType::i32)}; },
      .combine = [](Arguments x) { return Values{x[0] * 3 + x[1] * 5 + 1}; },
      .finish = [](Arguments x) { return Values{x[0] + x[1]}; },
      .apply = [](Arguments x) { return Values{x[0] * cast(x[1], DType::i32) + x[2]}; }};
  const std::vector<std::pair<Shape, Shape>> cases{
      {{5, 1'000}, {1}}, {{2, 4'808}, {1}},   {{2, 20'008}, {1}}, {{9, 3, 20}, {0, 2}},
      {{44, 24}, {0}},   {{2, 328, 72}, {1}}, {{3, 1'001}, {1}}};
  for (const auto& [shape, axes] : cases) {
    const Shape kept = with_ones_at(shape, axes);
    const std::array<LoopOperand, 2> operands{random(DType::bf16, shape),
                                              random(DType::i32, {shape[shape.size() - 1]})};
    const std::array<LoopOperand, 1> finish_operands{random(DType::i32, kept)};
    codegen::ReductionArrays arrays{shape, axes, operands, finish_operands};
    compare({shape, kept}, shape != cases.back().first, [&](std::span<const View> results) {
      arrays.applied = results.first(1);
      arrays.results = results.last(1);
      codegen::reduce(*this, digest, arrays);
    });
  }
}

TEST_P(TiledLoops, AMapTakesEveryKindOfOperand) {
  const Shape shape{3, 44, 24};
  const auto function = [](Arguments x) {
    const Value gathered = gather(x[4], x[3] + cast(x[2] * 24, DType::i64));
    return Values{cast(x[0], DType::i32) * x[1] + cast(gathered, DType::i32)};
  };
  const std::array layouts{random(DType::bf16, shape),
                           random(DType::bf16, {3, 24, 44}).permute({0, 2, 1}),
                           random(DType::bf16, {3, 44, 25}).view(shape, {1'100, 25, 1}, 1)};
  for (const View& x : layouts) {
    const std::array<LoopOperand, 5> operands{x, random(DType::i32, {44, 1}), Scalar(2),
                                              codegen::Counter{{0, 24, 1}},
                                              codegen::Table{random(DType::bf16, {46 * 24}), 2}};
    compare({shape}, /*tiled=*/true, [&](std::span<const View> results) {
      codegen::map(*this, {"mixed", function}, operands, results);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(EmulatedGpu, TiledLoops, testing::Values(Backend::cuda));
INSTANTIATE_TEST_SUITE_P(Strided, Loops, testing::Values(Backend::cpu, Backend::cuda),
                         [](const auto& each) {
                           return each.param == Backend::cpu ? "Cpu" : "EmulatedGpu";
                         });

}  // namespace
}  // namespace outlive::test
