#include <numeric>

#include <outlive/device.hpp>

#include "kernels/source.hpp"
#include "kernels/task.hpp"
#include "support/own_kernels.hpp"

namespace outlive::python {
namespace {

#ifdef OUTLIVE_HAS_CUDA
TEST(PythonsKernel, CompilesForAGpu) {
  for (const DType dtype : {DType::f16, DType::complex64, DType::boolean}) {
    const auto parameters =
        detail::own_parameters_for({9, 0}, elementwise_source(Backend::cuda, dtype));
    EXPECT_EQ(parameters.at(0).type.size, sizeof(Task));
  }
}
#endif

TEST(PythonsKernel, AGpusThreadsWriteEachElementAndNoMore) {
  const test::ScopedVariable worker("OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker"));
  const Device cpu = Device::open("cpu", {.spares = 0});
  jit::Source source = elementwise_source(Backend::cpu, DType::i32);
  source.options.emplace_back("-DGPU_LAYOUT");

  // A transpose less a row that repeats, over one block and a part of the next.
  constexpr int rows = 37;
  constexpr int columns = 41;
  constexpr int count = rows * columns;
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Buffer<int> a = cpu.upload(numbers);
  const Buffer<int> to = cpu.alloc<int>(2 * count);
  const Task task{.count = count,
                  .extents = {columns, rows},
                  .strides = {{rows, 1}, {1, 0}},
                  .rank = 2,
                  .operation = Operation::subtract};
  cpu.submit(jit::Launch{.kernel = cpu.compile(source).get(),
                         .grid = 2,
                         .block = Task::gpu_threads,
                         .arguments = {jit::by_value(task), to, a, a, nullptr}});

  std::vector<int> expected(to.size());
  for (int i = 0; i < count; ++i) expected[i] = i % columns * rows + i / columns - i % columns;
  EXPECT_EQ(cpu.download(to).get(), expected);
}

}  // namespace
}  // namespace outlive::python
