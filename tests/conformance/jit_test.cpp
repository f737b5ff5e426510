#include <gmock/gmock.h>

#include <fstream>
#include <numeric>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

class Jit : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Jit);

// Runs a kernel that takes an int* and sets it.
int result_of(const Device& device, const jit::Source& source) {
  const Buffer<int> out = device.alloc<int>(1);
  device.submit(jit::Launch{.kernel = device.compile(source).get(), .arguments = {out}});
  return device.download(out).get()[0];
}

TEST_P(Jit, EveryThreadOfEveryBlockRunsOnce) {
  const Device& device = shared();
  const jit::Kernel number = device
                                 .compile({.code = R"(
    __global__ void number(int* out) {
      const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
      const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
      const int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
      out[i] += i;
    })",
                                           .name = "number"})
                                 .get();
  std::vector<int> expected(std::size_t{37} * 5 * 7 * 8 * 3 * 4);
  std::iota(expected.begin(), expected.end(), 0);
  const Buffer<int> out = device.alloc<int>(expected.size());
  device.submit(
      jit::Launch{.kernel = number, .grid = {37, 5, 7}, .block = {8, 3, 4}, .arguments = {out}});
  device.submit(jit::Launch{.kernel = number, .grid = 0, .arguments = {out}});
  EXPECT_TRUE(device.download(out).get() == expected);
}

TEST_P(Jit, ArgumentsOfEveryKindArriveWhole) {
  const Device& device = shared();
  const jit::Kernel echo = device
                               .compile({.code = R"(
    struct alignas(16) Pair { float a; double b; };
    enum class Colour : unsigned char { red = 7 };
    namespace ops {
    template <class T, int scale>
    __global__ void echo(char c, T* __restrict__ out, short s, Pair pair, bool b, const float* __restrict__ in,
                         unsigned long long big, Colour colour, float f, void* null, double d, int i) {
      const T values[] = {T(c), T(s), pair.a, pair.b, T(b), *in, T(big >> 60), T(int(colour)), f, T(null == nullptr), d, T(i)};
      for (int k = 0; k < 12; ++k) out[k] = scale * values[k];
    }
    })",
                                         .name = "ops::echo<double, -1>"})
                               .get();
  struct alignas(16) Pair {
    float a;
    double b;
  };
  const Buffer<double> out = device.alloc<double>(12);
  device.submit(jit::Launch{.kernel = echo,
                            .arguments = {1, jit::out(out), -2, jit::by_value(Pair{3, 4}), true,
                                          device.upload(std::array{5.0F}), UINT64_MAX, 7, 8.0F,
                                          nullptr, 9.0, std::size_t{10}}});
  EXPECT_THAT(device.download(out).get(),
              ElementsAre(-1, 2, -3, -4, -1, -5, -15, -7, -8, -1, -9, -10));
  EXPECT_EQ(echo.name(), "ops::echo<double, -1>");
}

TEST_P(Jit, ArgumentsAreCheckedAgainstTheSignature) {
  const Device& device = shared();
  const jit::Kernel scale = device
                                .compile({.code = R"(
    struct alignas(16) Four { float x[4]; };
    extern "C" __global__ void scale(const float* x,  // input, (read)
                                     float factor, unsigned count, Four* wide) {})",
                                          .name = "scale"})
                                .get();
  const Buffer<float> x = device.alloc<float>(8);
  const auto launch = [&](std::vector<jit::Argument> arguments, jit::Dim3 grid = 1,
                          jit::Dim3 block = 1) {
    return device.submit(jit::Launch{scale, grid, block, std::move(arguments)});
  };
  EXPECT_REFUSED(launch({x, 2.0F}), "scale", "takes 4", "argument 3 (count) is missing");
  EXPECT_REFUSED(launch({x, 2.0F, 1, x, 1}), "given 5");
  EXPECT_REFUSED(launch({x, 2.0, 1, x}), "argument 2 (factor) takes f32", "given f64");
  EXPECT_REFUSED(launch({x, 2, 1, x}), "(factor)", "i32");
  EXPECT_REFUSED(launch({x, 2.0F, -1, x}), "(count) takes u32", "-1");
  EXPECT_REFUSED(launch({x, 2.0F, std::int64_t{1} << 32, x}), "(count)", "4294967296");
  EXPECT_REFUSED(launch({device.alloc<int>(1), 2.0F, 1, x}), "(x) takes a view of f32", "i32");
  EXPECT_REFUSED(launch({0, 2.0F, 1, x}), "(x)", "a number");
  EXPECT_REFUSED(launch({x, x, 1, x}), "(factor)", "a view");
  EXPECT_REFUSED(launch({x, jit::by_value(2.0), 1, x}), "(factor)", "8 bytes");
  EXPECT_REFUSED(launch({jit::out(x), 2.0F, 1, x}), "(x) points to const");
  EXPECT_REFUSED(launch({x, 2.0F, 1, x.subrange(1, 4)}), "(wide)", "aligned to 16");
  EXPECT_REFUSED(launch({x, 2.0F, 1, jit::out(device.seal(x))}), "(wide) is sealed");
  EXPECT_REFUSED(launch({View(), 2.0F, 1, x}), "(x)", "no memory");
  EXPECT_REFUSED(launch({x, 2.0F, 1, x}, {1, 65536}), "grid [1, 65536, 1]");
  EXPECT_REFUSED(launch({x, 2.0F, 1, x}, 1, {64, 32}), "1024 threads", "2048");
  EXPECT_REFUSED(device.submit(jit::Launch{}), "Kernel is empty");
  launch({x, 2.0F, 1, x}).get();
}

TEST_P(Jit, ASourceThatDoesNotCompileGivesItsLogAndTheDeviceServesOn) {
  const Device& device = shared();
  EXPECT_TRUE(fails(device.compile({.code = "\n\n__global__ void k() { nonsense; }", .name = "k"}),
                    ErrorKind::compile_error, {"nonsense", on_gpu() ? "source(3)" : "source:3"}));
  EXPECT_TRUE(fails(device.compile({.code = "__global__ void k() {}", .name = "absent"}),
                    ErrorKind::compile_error, {"absent"}));
  EXPECT_TRUE(
      fails(device.compile(
                {.code = "__global__ void k() {}", .name = "k", .options = {"--no-such; echo"}}),
            ErrorKind::compile_error, {"--no-such"}));
  EXPECT_TRUE(fails(
      device.compile({.code = "__device__ void f(); __global__ void k() { f(); }", .name = "k"}),
      ErrorKind::compile_error));
  EXPECT_EQ(result_of(device, {.code = "__global__ void k(int* x) { *x = 3; }", .name = "k"}), 3);
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Jit, WhatAKernelPrintsIsOutWhenItsJobEnds) {
  testing::internal::CaptureStdout();
  const Device device = open({.spares = 0});
  const jit::Source source{.code = R"(__global__ void say(int n) { printf("n is %d\n", n); })",
                           .name = "say"};
  device.submit(jit::Launch{.kernel = device.compile(source).get(), .arguments = {42}}).wait();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "n is 42\n");
}

TEST_P(Jit, NamesStayNames) {
  const Device& device = shared();
  EXPECT_REFUSED(device.compile({.code = "void k() {}", .name = "k)> x; int y("}), "C++ function");
  EXPECT_REFUSED(device.compile({.code = "void k() {}"}), "name");
  EXPECT_REFUSED(device.compile({.name = "k", .headers = {{"../up.h", ""}}}), "../up.h");
  EXPECT_REFUSED(device.compile({.name = "k", .headers = {{"/root.h", ""}}}), "/root.h");
  EXPECT_REFUSED(device.compile({.code = std::string("a\0b", 3), .name = "k"}), "NUL");
}

TEST_P(Jit, SourceAsEditorsSaveItCompiles) {
  EXPECT_EQ(result_of(shared(), {.code = "\xEF\xBB\xBF#include \"a/n.h\"\r\n#define M \\\r\n N\r\n"
                                         "__global__ void k(int* x) { *x = M; } // caf\xC3\xA9 \\",
                                 .name = "k",
                                 .headers = {{"a/n.h", "\xEF\xBB\xBF#define N 4\r\n"}}}),
            4);
}

TEST_P(Jit, ACompileThatPassesItsTimeLimitIsEnded) {
  const jit::Source slow{.code = "__global__ void slow() {}", .name = "slow", .timeout = 1ms};
  EXPECT_TRUE(fails(shared().compile(slow), ErrorKind::compile_error, {"time limit of 1 ms"}));
}

TEST_P(Jit, OptionsAndHeadersTellKernelsApartInMemoryAndOnDisk) {
  const TemporaryDirectory cache;
  const auto run_all = [](const Device& device, std::chrono::milliseconds timeout) {
    std::vector<int> results;
    for (const auto& [option, header] :
         {std::pair{"-DN=1", "10"}, {"-DN=2", "10"}, {"-DN=2", "20"}}) {
      results.push_back(
          result_of(device, {.code = "__global__ void k(int* x) { *x = N +\n#include \"m.h\"\n; }",
                             .name = "k",
                             .options = {option},
                             .headers = {{"m.h", header}},
                             .timeout = timeout}));
    }
    return results;
  };
  const DeviceOptions options{.spares = 0, .cache_directory = cache.path()};
  const Device first = open(options);
  EXPECT_THAT(run_all(first, 60s), ElementsAre(11, 12, 22));
  // With no time to compile, only a cache can answer.
  const Device second = open(options);
  EXPECT_THAT(run_all(second, 0ms), ElementsAre(11, 12, 22));
  for (const auto& file : cache.files())
    std::filesystem::resize_file(file, std::filesystem::file_size(file) - 1);
  EXPECT_THAT(run_all(first, 0ms), ElementsAre(11, 12, 22));
  EXPECT_THAT(run_all(open(options), 60s), ElementsAre(11, 12, 22));
}

TEST_P(Jit, AHeaderOnDiskIsNeverServedStale) {
  const TemporaryDirectory directory;
  for (const int value : {1, 2}) {
    std::ofstream(directory.path() / "n.h") << "#define N " << value << '\n';
    EXPECT_EQ(
        result_of(shared(), {.code = "#include \"n.h\"\n__global__ void k(int* x) { *x = N; }",
                             .name = "k",
                             .options = {"-I" + directory.path().string()}}),
        value);
    const std::string path = '"' + (directory.path() / "n.h").string() + '"';
    const std::string user = "\n__global__ void k(int* x) { *x = N; }";
    for (const jit::Source& source :
         {jit::Source{.code = "# include" + (path + user), .name = "k"},
          jit::Source{.code = "#include \"a.h\"" + user,
                      .name = "k",
                      .headers = {{"a.h", "#define PATH " + path + "\n#include PATH\n"}}}}) {
      EXPECT_EQ(result_of(shared(), source), value);
    }
  }
}

TEST_P(Jit, CooperatingThreadsRunOnAGpuAndAreRefusedOnTheCpu) {
  const Device& device = shared();
  const auto reverse = device.compile({.code = R"(
    #ifdef __CUDA_ARCH__
    #include <cuda_fp16.h>
    #include <cuda/std/cstdint>
    #endif
    __global__ void reverse(int* x) {
      extern __shared__ int staged[];
      staged[20000 + threadIdx.x] = x[threadIdx.x];
      __syncthreads();
      x[threadIdx.x] = staged[20000 + blockDim.x - 1 - threadIdx.x];
    })",
                                       .name = "reverse"});
  if (!on_gpu()) {
    EXPECT_TRUE(
        fails(reverse, ErrorKind::compile_error, {"no shared memory", "cannot synchronise"}));
    return;
  }
  const Buffer<int> x = device.upload(std::array{1, 2, 3});
  device.submit(
      jit::Launch{.kernel = reverse.get(), .block = 3, .arguments = {x}, .shared_bytes = 90'000});
  EXPECT_THAT(device.download(x).get(), ElementsAre(3, 2, 1));
}

}  // namespace
}  // namespace outlive::test
