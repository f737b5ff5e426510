// The functions of `exact` give the host's bits on a GPU.

#ifdef OUTLIVE_HAS_CUDA

#include <random>

#include "math/power.hpp"
#include "math/trigonometric.hpp"
#include "support/backends.hpp"
#include "support/own_kernels.hpp"

namespace outlive::detail::cuda {
namespace {

#define ALL_OF(x, y)                                                                       \
  math::exp(x), math::expm1(x), math::log(x), math::log1p(x), math::tanh(x), math::sin(x), \
      math::cos(x), math::erf(x), math::pow(x, y)
#define SPELLED(...) #__VA_ARGS__
#define EXPANDED(...) SPELLED(__VA_ARGS__)

constexpr int count = 1 << 18;
constexpr int functions = 9;

jit::Source source_for(const std::string& type) {
  return generated_source(Backend::cuda, R"(
    #include "math/power.hpp"
    #include "math/trigonometric.hpp"
    namespace math = outlive::math;
    template <class T>
    __global__ void all_of(const T* x, T* results) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      const T each[] = {)" EXPANDED(ALL_OF(x[i], x[i ^ 1])) R"(};
      for (int k = 0; k < 9; ++k) results[9 * i + k] = each[k];
    })",
                          "all_of<" + type + '>');
}

template <class T>
void expect_the_hosts_bits(const Device& gpu, const std::string& type) {
  using Word = typename math::Binary<T>::Word;
  std::mt19937_64 random(1);
  std::vector<T> x{0, -T{0}, 1, -1, math::infinity<T>(), -math::infinity<T>()};
  while (x.size() < count) {
    x.push_back(random() % 3 == 0 ? math::bit_cast<T>(static_cast<Word>(random()))
                                  : std::normal_distribution<T>(0, 4)(random));
  }
  const Buffer<T> results = gpu.alloc<T>(functions * count);
  gpu.submit(
      jit::Launch{gpu.compile(source_for(type)).get(), count / 256, 256, {gpu.upload(x), results}});
  const std::vector<T> theirs = gpu.download(results).get();
  auto next = theirs.begin();
  for (std::size_t i = 0; i < count; ++i) {
    for (const T ours : {ALL_OF(x[i], x[i ^ 1])}) {
      const T other = *next++;
      ASSERT_TRUE(math::bit_cast<Word>(ours) == math::bit_cast<Word>(other) ||
                  (math::is_nan(ours) && math::is_nan(other)))
          << "function " << (next - theirs.begin() - 1) % functions << " of " << std::hexfloat
          << x[i];
    }
  }
}

TEST(ExactFunctions, TheyCompileForAGpu) {
  for (const char* type : {"float", "double"})
    EXPECT_EQ(parameters_for({9, 0}, source_for(type)).size(), 2);
}

class ExactFunctionsOn : public test::OnEachBackend {};
INSTANTIATE_TEST_SUITE_P(, ExactFunctionsOn, testing::Values("cuda"),
                         [](const auto& each) { return std::string(each.param); });

TEST_P(ExactFunctionsOn, TheyGiveTheHostsBits) {
  const test::ScopedVariable worker("OUTLIVE_WORKER", test::built("lib/outlive/outlive-worker"));
  const Device gpu = open({.spares = 0});
  expect_the_hosts_bits<float>(gpu, "float");
  expect_the_hosts_bits<double>(gpu, "double");
}

}  // namespace
}  // namespace outlive::detail::cuda

#endif
