// Where draws come from, and that nothing but the key decides them.

#include <gmock/gmock.h>

#include <outlive/random.hpp>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/operands.hpp"

namespace outlive::test {
namespace {

using random::Key;
using testing::ElementsAre;

using Drawer = std::function<void(Job&, const View&, Key, const std::optional<View>&)>;

struct Law {
  const char* name;
  std::vector<DType> dtypes;
  Drawer add;
  std::uint64_t digest;
};

template <class Command>
Drawer drawer(const Command& command) {
  return [command](Job& job, const View& to, Key key, const std::optional<View>& state) {
    Command placed = command;
    placed.to = to;
    placed.key = key;
    placed.state = state;
    job.add(placed);
  };
}

class Random : public OnEachBackend {
 protected:
  static std::vector<Law> laws(const Device& device) {
    const std::vector floats{DType::f64, DType::f32, DType::f16, DType::bf16};
    const std::vector wide{DType::i32, DType::u32, DType::i64, DType::u64};
    const std::vector integers{DType::i8,  DType::u8,  DType::i32,
                               DType::u32, DType::i64, DType::u64};
    const View weights = device.upload(std::vector<float>{0.5, 0, 3, 1e-3F, 2}, sealed);
    return {
        {"bits", integers, drawer(random::Bits{}), 0x704133bcc24d500a},
        {"integers", integers, drawer(random::Integers{.low = 3, .high = 100}), 0xd0db7403e46a6858},
        {"uniform", floats, drawer(random::Uniform{.low = -0.1, .high = 3}), 0x16eada0541c678e2},
        {"normal", floats, drawer(random::Normal{.mean = 0.1, .deviation = 3}), 0x1e94546d8e091aaf},
        {"log_normal", floats, drawer(random::LogNormal{.mean = 0.1, .deviation = 2}),
         0x75c52f5d3de879ab},
        {"exponential", floats, drawer(random::Exponential{.scale = 0.3}), 0x36f34cfd2313f1f1},
        {"cauchy", floats, drawer(random::Cauchy{.median = 1, .scale = 0.3}), 0x2ef5fc08ad9a10a4},
        {"gamma", floats, drawer(random::Gamma{.shape = 0.4, .scale = 3}), 0x7ada405fc4e31e88},
        {"beta", floats, drawer(random::Beta{.a = 0.3, .b = 7}), 0x57abb621e49af461},
        {"poisson", wide, drawer(random::Poisson{.mean = 3.5}), 0x24e0d28bd5fc9c56},
        {"large poisson", wide, drawer(random::Poisson{.mean = 12.5}), 0x362e00abd075cfd0},
        {"discrete", wide, drawer(random::Discrete{.weights = weights}), 0x1cdeb4b819caac5e}};
  }

  static std::vector<Complex> draw(const Law& law, const View& to, Key key,
                                   const std::optional<View>& state = {}) {
    Job job;
    law.add(job, to, key, state);
    shared().submit(std::move(job));
    return values_of(shared(), to);
  }
};
OUTLIVE_ON_EACH_BACKEND(Random);

// Random123's known answer.
TEST_P(Random, BitsAreThoseOfPhilox) {
  const Buffer<std::uint32_t> words = shared().alloc<std::uint32_t>(4);
  shared().submit(random::Bits{words});
  EXPECT_THAT(shared().download(words).get(),
              ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
}

// The digests are a promise: users' runs repeat by them.
TEST_P(Random, EveryBackendDrawsTheSameBits) {
  for (const Law& law : laws(shared())) {
    std::uint64_t digest = 0xcbf29ce484222325;
    for (const DType dtype : law.dtypes) {
      for (const Complex value :
           draw(law, shared().alloc(dtype, {20'001}), {0x1234'5678'9abc'def0, 7})) {
        digest = std::rotl(digest ^ std::bit_cast<std::uint64_t>(value.real()), 29) * 0x100000001b3;
      }
    }
    EXPECT_EQ(digest, law.digest) << law.name << ": 0x" << std::hex << digest;
  }
}

TEST_P(Random, ChunksAndLayoutsChangeNoDrawAndNoNeighbour) {
  Operands operands(shared(), 1);
  for (const Law& law : laws(shared())) {
    for (const DType dtype : law.dtypes) {
      // The offset wraps round on the way.
      Key key{5, UINT64_MAX - 14};
      const std::vector<Complex> whole = draw(law, shared().alloc(dtype, {48}), key);
      std::vector<Complex> joined;
      for (const Shape& shape :
           {Shape{0}, Shape{1}, Shape{3}, Shape{}, Shape{3, 5}, Shape{2, 0}, Shape{2, 7, 2}}) {
        const Operand part = operands.drawn(dtype, shape);
        for (const Complex value : draw(law, part.view, key)) joined.push_back(value);
        key.offset += part.view.size();
        EXPECT_TRUE(operands.neighbours_unchanged(part)) << law.name << ' ' << to_string(dtype);
      }
      EXPECT_EQ(joined, whole) << law.name << ' ' << to_string(dtype);
    }
  }
}

TEST_P(Random, AStateOnTheDeviceGoesOnWhereItStopped) {
  for (const Law& law : laws(shared())) {
    const DType dtype = law.dtypes[1];
    const Buffer<std::uint64_t> state = shared().upload(std::vector<std::uint64_t>{9, 2});
    std::vector<Complex> joined = draw(law, shared().alloc(dtype, {5}), {}, state);
    for (const Complex value : draw(law, shared().alloc(dtype, {1000}), {}, state))
      joined.push_back(value);
    EXPECT_EQ(joined, draw(law, shared().alloc(dtype, {1005}), {9, 2})) << law.name;
    EXPECT_THAT(shared().download(state).get(), ElementsAre(9, 1007));
  }
}

TEST_P(Random, ARetryAfterAFaultDrawsTheSame) {
  const Device device = open();
  const Buffer<float> x = device.alloc<float>(100);
  device.submit(random::Normal{.to = x, .key = {.seed = 3}});
  const std::vector<float> before = device.download(x).get();
  const auto crash = device.submit(null_store(device));
  Job job;
  job.add(random::Normal{.to = x, .key = {.seed = 3}});
  const auto after = job.download(x);
  device.submit(std::move(job), {.numerics = Numerics::exact});
  EXPECT_TRUE(fails(crash, ErrorKind::fault));
  EXPECT_EQ(after.get(), before);
}

TEST_P(Random, MoreThanTwoToThe32DrawsFitInOneCommand) {
  if (!on_gpu()) GTEST_SKIP() << "it would take the CPU a minute";
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 9;
  const Buffer<std::uint8_t> all = shared().alloc<std::uint8_t>(count);
  const Buffer<std::uint8_t> end = shared().alloc<std::uint8_t>(20);
  shared().submit(random::Bits{.to = all});
  shared().submit(random::Bits{.to = end, .key = {.offset = count - 20}});
  EXPECT_EQ(shared().download(all.subrange(count - 20, 20)).get(), shared().download(end).get());
}

TEST_P(Random, BadWeightsFailTheJobAndWhatReadsItsDraws) {
  const Device& device = shared();
  const auto fails_with = [&](const std::vector<double>& weights, std::string_view words) {
    const View to = device.alloc(DType::i32, {2, 4});
    const auto drawn =
        device.submit(random::Discrete{.to = to, .weights = device.upload(weights).view({2, 3})});
    EXPECT_TRUE(fails(device.download<int>(to), ErrorKind::invalid_data, {words}));
    EXPECT_TRUE(fails(drawn, ErrorKind::invalid_data, {words}));
  };
  const std::uint64_t generation = device.health().generation;
  fails_with({1, 1, 1, 1, 1, -1}, "weight 2 of row 1");
  fails_with({0, 0, 0, NAN, 1, 1}, "weight 0 of row 1");
  fails_with({1, INFINITY, -1, 1, 1, 1}, "weight 1 of row 0");
  fails_with({1, 0, 0, 0, -0.0, 0}, "all weights of row 1 are 0");
  EXPECT_EQ(device.health().generation, generation);
}

TEST_P(Random, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View x = device.alloc<float>(4);
  const View bytes = device.alloc<std::uint8_t>(4);
  const View indices = device.alloc<int>(4);
  EXPECT_REFUSED(device.submit(random::Normal{}), "normal: to refers to no memory");
  EXPECT_REFUSED(device.submit(random::Normal{.to = x, .deviation = -1}), "deviation", "-1");
  EXPECT_REFUSED(device.submit(random::Normal{.to = x, .mean = NAN}), "mean", "nan");
  EXPECT_REFUSED(device.submit(random::Uniform{x, 1, 1}), "no f32 from 1 up to 1");
  EXPECT_REFUSED(device.submit(random::Uniform{x, -3e38, 3e38}), "high - low");
  EXPECT_REFUSED(device.submit(random::Integers{bytes, 0, 257}), "do not fit in u8");
  EXPECT_REFUSED(device.submit(random::Integers{bytes, -1, 5}), "do not fit in u8");
  EXPECT_REFUSED(device.submit(random::Integers{bytes}), "none from 0 up to 0");
  EXPECT_REFUSED(device.submit(random::Gamma{.to = x, .shape = 0}), "gamma: shape");
  EXPECT_REFUSED(device.submit(random::Poisson{indices, 3e9}), "poisson: mean");
  EXPECT_REFUSED(device.submit(random::Discrete{indices, x.view({0})}), "weights", "[0]");
  EXPECT_REFUSED(device.submit(random::Discrete{indices, x.view({2, 2})}), "as many rows");
  EXPECT_REFUSED(device.submit(random::Bits{.to = indices, .state = x}),
                 "state must be [2] of u64");
  EXPECT_TRUE(throws([&] { device.submit(random::Normal{indices}); }, ErrorKind::unsupported,
                     {"normal", "i32"}));
}

}  // namespace
}  // namespace outlive::test
