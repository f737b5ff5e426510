#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <numeric>
#include <random>

#include "math/convert.hpp"
#include "support/backends.hpp"
#include "support/errors.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

class Memory : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Memory);

std::vector<int> counting(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

template <class Visit>
void for_each_element_type(const Visit& visit) {
  std::apply([&](auto... zero) { (visit(zero), ...); },
             std::tuple<double, float, Float16, BFloat16, Float8E4M3, Float8E5M2,
                        std::complex<float>, std::complex<double>, std::int8_t, std::uint8_t, int,
                        unsigned, std::int64_t, std::uint64_t, bool>());
}

using Bytes = std::vector<unsigned char>;

// These two go through HostBuffers, since a vector<bool> has no bytes to look at.
Bytes bytes_of(const Device& device, const View& view) {
  Bytes bytes(static_cast<std::size_t>(view.size()) * size_of(view.dtype()));
  for_each_element_type([&]<class T>(T) {
    if (dtype_of<T> != view.dtype()) return;
    std::memcpy(bytes.data(), device.download<T>(view, pinned).get().data(), bytes.size());
  });
  return bytes;
}

View upload_bytes(const Device& device, DType dtype, const Bytes& bytes) {
  View view;
  for_each_element_type([&]<class T>(T) {
    if (dtype_of<T> != dtype) return;
    HostBuffer<T> frame = device.pinned<T>(bytes.size() / sizeof(T));
    std::memcpy(static_cast<void*>(frame.data()), bytes.data(), bytes.size());
    view = device.upload(frame);
  });
  return view;
}

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for_each_element_type([&]<class T>(T) { dtypes.push_back(dtype_of<T>); });
  return dtypes;
}

TEST_P(Memory, AllocIsZeroedEvenWhereMemoryIsReused) {
  const Device& device = shared();
  for (int round = 0; round < 2; ++round) {
    const Buffer<int> buffer = device.alloc<int>(1001);
    EXPECT_THAT(device.download(buffer).get(), Each(0));
    device.submit(Fill{buffer, -1}).get();
  }
}

TEST_P(Memory, EmptyBuffersWork) {
  const Device& device = shared();
  const Buffer<float> empty = device.upload(std::vector<float>());
  device.submit(Fill{empty, 1}).get();
  device.submit(Cast{empty, device.alloc<int>(0)}).get();
  device.submit(Copy{device.upload(std::vector<float>(), sealed), empty}).get();
  EXPECT_TRUE(device.download(empty).get().empty());
  EXPECT_TRUE(device.download<int>(device.alloc(DType::i32, {3, 0, 2})).get().empty());
  EXPECT_THAT(device.download<int>(device.alloc(DType::i32, {})).get(), ElementsAre(0));
}

TEST_P(Memory, FillSetsItsViewAndNothingElseInEveryDType) {
  const Device& device = shared();
  for (const DType dtype : all_dtypes()) {
    const View values = device.alloc(dtype, {8});
    device.submit(Fill{values.slice(0, 1, 3), 3});
    device.submit(Fill{values.slice(0, 4, 8, 2), 2.0F});
    const Buffer<double> wide = device.alloc<double>(8);
    device.submit(Cast{values, wide});
    const double three = dtype == DType::boolean ? 1 : 3;
    const double two = dtype == DType::boolean ? 1 : 2;
    EXPECT_THAT(device.download(wide).get(), ElementsAre(0, three, three, 0, two, 0, two, 0))
        << to_string(dtype);
  }
}

TEST_P(Memory, FillKeepsWideValuesExact) {
  const Device& device = shared();
  const Buffer<std::uint64_t> integers = device.alloc<std::uint64_t>(2);
  const Buffer<std::complex<double>> complexes = device.alloc<std::complex<double>>(2);
  device.submit(Fill{integers, UINT64_MAX - 1});
  device.submit(Fill{complexes, std::complex(0.1, -0.2)});
  EXPECT_THAT(device.download(integers).get(), Each(UINT64_MAX - 1));
  EXPECT_THAT(device.download(complexes).get(), Each(std::complex(0.1, -0.2)));
}

TEST_P(Memory, TransfersFollowStrides) {
  const Device& device = shared();
  const View matrix = device.upload(counting(6)).view({2, 3});
  EXPECT_THAT(device.download<int>(matrix.transpose()).get(), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(device.download<int>(matrix.slice(1, 2, -1, -1)).get(),
              ElementsAre(2, 1, 0, 5, 4, 3));
  EXPECT_THAT(device.download<int>(matrix.slice(1, 1, 2).broadcast({2, 2})).get(),
              ElementsAre(1, 1, 4, 4));
  device.upload(matrix.slice(1, 0, 3, 2).transpose(), std::array{10, 20, 30, 40});
  EXPECT_THAT(device.download<int>(matrix).get(), ElementsAre(10, 1, 30, 20, 4, 40));
}

TEST_P(Memory, CopyMatchesIndexArithmeticOnRandomWindows) {
  const Device& device = shared();
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const DType dtype =
        std::array{DType::u8, DType::f16, DType::i32, DType::f64, DType::complex128}[round % 5];
    const auto size = static_cast<std::int64_t>(size_of(dtype));
    Bytes source(static_cast<std::size_t>(size * 4 * 6 * 32));
    for (auto& byte : source) byte = static_cast<unsigned char>(random());
    View window = upload_bytes(device, dtype, source).view({4, 6, 32});
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      const std::int64_t extent = window.shape()[axis];
      const std::int64_t step = std::array{1, 1, 2, -1}[random() % 4];
      const std::int64_t begin =
          step < 0 ? extent - 1 : static_cast<std::int64_t>(random() % 3) * extent / 4;
      offset += begin * window.strides()[axis];
      window = window.slice(axis, begin, step < 0 ? -1 : extent, step);
    }
    if (round % 3 == 0) window = window.permute({2, 0, 1});

    Bytes expected;
    const Shape& shape = window.shape();
    for (std::int64_t i = 0; i < window.size(); ++i) {
      const std::int64_t at = offset + i / (shape[1] * shape[2]) * window.strides()[0] +
                              i / shape[2] % shape[1] * window.strides()[1] +
                              i % shape[2] * window.strides()[2];
      expected.insert(expected.end(), &source[at * size], &source[at * size] + size);
    }
    const View target = device.alloc(dtype, shape);
    device.submit(Copy{window, target});
    ASSERT_EQ(bytes_of(device, target), expected) << "round " << round;
  }
}

TEST_P(Memory, CastRoundsOnceAndSaturates) {
  const Device& device = shared();
  const Buffer<double> from =
      device.upload(std::array{1 + 0x1p-8 + 0x1p-30, -2.7, 1e30, std::nan("")});
  const Buffer<BFloat16> halves = device.alloc<BFloat16>(4);
  const Buffer<int> integers = device.alloc<int>(4);
  device.submit(Cast{from, halves});
  device.submit(Cast{from, integers});
  EXPECT_EQ(static_cast<double>(device.download(halves).get()[0]), 1.0078125);
  EXPECT_THAT(device.download(integers).get(), ElementsAre(1, -2, INT_MAX, 0));
}

// tests/math checks the host's conversions against a reference; this holds each backend to them.
TEST_P(Memory, CastGivesTheSameBitsForEveryPairOfDTypes) {
  const Device& device = shared();
  constexpr std::size_t count = 2048;
  std::mt19937_64 random(2);
  for (const DType from : all_dtypes()) {
    Bytes source(count * size_of(from));
    for (auto& byte : source) byte = static_cast<unsigned char>(random());
    // Random bits are rarely of a size that every dtype can hold.
    for (std::size_t i = 0; i < count / 2; ++i) {
      const double value =
          std::ldexp(static_cast<double>(random() % 4096) - 2048, static_cast<int>(i % 64) - 30);
      math::store(static_cast<math::Type>(from), &source[i * size_of(from)],
                  math::from_real(value, -value));
    }
    const View on_device = upload_bytes(device, from, source);
    for (const DType to : all_dtypes()) {
      Bytes expected(count * size_of(to));
      for (std::size_t i = 0; i < count; ++i) {
        math::store(static_cast<math::Type>(to), &expected[i * size_of(to)],
                    math::load(static_cast<math::Type>(from), &source[i * size_of(from)]));
      }
      const View result = device.alloc(to, {count});
      device.submit(Cast{on_device, result}, {.numerics = Numerics::exact});
      ASSERT_TRUE(bytes_of(device, result) == expected)
          << to_string(from) << " to " << to_string(to);
    }
  }
}

TEST_P(Memory, BoolsDownloadIntoAVector) {
  const Device& device = shared();
  EXPECT_THAT(device.download(device.upload(std::array{true, false, true})).get(),
              ElementsAre(true, false, true));
}

TEST_P(Memory, TransfersMayBeLargerThanThePinnedPool) {
  const Device device = open({.pinned_limit = 16 << 20});
  const std::vector<int> values = counting(std::size_t{3} * 4'000'003);
  const Buffer<int> buffer = device.upload(values, sealed);
  EXPECT_TRUE(device.download(buffer).get() == values);

  const std::vector<int> reversed =
      device.download<int>(buffer.view({3, 4'000'003}).slice(0, 2, -1, -1)).get();
  EXPECT_EQ(reversed.front(), 2 * 4'000'003);
  EXPECT_EQ(reversed.back(), 4'000'002);
  EXPECT_LE(device.load().pinned.peak_in_use, 16 << 20);

  // One job's data has to be there all at once.
  EXPECT_TRUE(
      throws([&] { Job().download(buffer); }, ErrorKind::out_of_memory, {"pinned", "16 MiB"}));
}

TEST_P(Memory, TransferCopiesBetweenDevicesInTheOrderOfBoth) {
  const Device& device = shared();
  const Device other = Device::open("cpu", {.pinned_limit = 16 << 20});
  const std::vector<int> values = counting(3'000'000);
  const Buffer<int> here = device.alloc<int>(values.size());
  const Buffer<int> there = other.alloc<int>(values.size());
  device.submit(delay_on(device, here));
  device.upload(here, values);
  other.transfer(here, there);
  device.submit(Fill{here, 0});
  EXPECT_TRUE(other.download(there).get() == values);

  device.transfer(there.slice(0, 0, 6, 2), here.subrange(1, 3));
  EXPECT_THAT(device.download(here.subrange(0, 5)).get(), ElementsAre(0, 0, 2, 4, 0));
  EXPECT_REFUSED(device.transfer(there, here.subrange(0, 1)), "[3000000]", "[1]");
}

TEST_P(Memory, AFailedTransferMarksItsTarget) {
  const Device& device = shared();
  const Device other = Device::open("cpu");
  const Buffer<int> there = other.alloc<int>(2);
  const Buffer<int> here = device.alloc<int>(2);
  other.submit(Fill{there, 1}, {.deadline = 0ns});
  EXPECT_TRUE(fails(device.transfer(there, here), ErrorKind::deadline_exceeded));
  EXPECT_TRUE(fails(device.download(here), ErrorKind::deadline_exceeded));
}

TEST_P(Memory, SizesPast32BitsWork) {
  const Device& device = shared();
  constexpr std::int64_t count = (std::int64_t{1} << 32) + 3;
  {
    const Buffer<std::uint8_t> bytes = device.alloc<std::uint8_t>(count);
    const Buffer<std::uint64_t> total = device.alloc<std::uint64_t>(1);
    device.submit(Fill{bytes, 1});
    device.submit(jit::Launch{.kernel = kernel(device, "sum_bytes"),
                              .grid = 1024,
                              .block = 64,
                              .arguments = {bytes, count, total}});
    EXPECT_THAT(device.download(total).get(), ElementsAre(4294967299));
    EXPECT_THAT(device.download<std::uint8_t>(bytes.view({2}, {count - 1})).get(),
                ElementsAre(1, 1));
  }
  device.trim();
}

TEST_P(Memory, MistakesAreRefusedAtTheCall) {
  const Device& device = shared();
  const Buffer<float> x = device.alloc<float>(4);
  EXPECT_REFUSED(x.view({5}), "[5]", "4 elements");
  EXPECT_REFUSED(x.subrange(3, 2), "offset 3");
  EXPECT_REFUSED(x.view({std::int64_t{1} << 32, std::int64_t{1} << 32}), "[4294967296, 4294967296]",
                 "too large");
  EXPECT_REFUSED(device.alloc(DType::f32, {std::int64_t{1} << 32, std::int64_t{1} << 32}),
                 "too large");
  EXPECT_REFUSED(device.alloc<float>(-1), "negative");
  EXPECT_REFUSED(device.alloc<float>(SIZE_MAX), "too large");
  EXPECT_REFUSED(device.upload(x, std::vector<float>(3)), "3 elements", "[4]");
  EXPECT_REFUSED(device.upload(x, std::vector<double>(4)), "f64", "f32");
  EXPECT_REFUSED(device.download<int>(View(x)), "i32", "f32");
  EXPECT_REFUSED(device.download(Buffer<float>()), "no memory");
  EXPECT_TRUE(throws([&] { device.download<float>(x.broadcast({std::int64_t{1} << 56, 4})); },
                     ErrorKind::out_of_memory, {"1 EiB"}));
  EXPECT_REFUSED(device.submit(Fill{}), "fill: to", "no memory");
  EXPECT_REFUSED(device.submit(Copy{x, device.alloc<float>(3)}), "copy", "[4]", "[3]");
  EXPECT_REFUSED(device.submit(Copy{x, device.alloc<int>(4)}), "f32", "i32", "Cast");
  EXPECT_REFUSED(device.submit(Copy{x.subrange(0, 3), x.subrange(1, 3)}), "overlaps");
  EXPECT_REFUSED(device.submit(Fill{x.broadcast({2, 4}), 1}), "overlap");
  EXPECT_REFUSED(device.submit(Fill{device.seal(x), 1}), "sealed");

  device.submit(Fill{x.subrange(0, 1), 7});
  device.submit(Copy{x.slice(0, 0, 4, 2), x.slice(0, 1, 4, 2)});  // Interleaved is not overlapping.
  EXPECT_THAT(device.download(x).get(), ElementsAre(7, 7, 0, 0));
}

TEST_P(Memory, AMistakeInALargeUploadSendsNoPart) {
  const Device device = open({.pinned_limit = 16 << 20});
  const Buffer<int> row = device.alloc<int>(1 << 20);
  EXPECT_REFUSED(device.upload(row.broadcast({2, 1 << 20}), std::vector<int>(2 << 20, 1)),
                 "overlap");
  EXPECT_THAT(device.download(row.subrange(0, 2)).get(), Each(0));
}

TEST_P(Memory, ABufferOfAnotherDeviceIsRefused) {
  const Device& device = shared();
  const Device other = Device::open("cpu");
  const Buffer<float> own = device.alloc<float>(2);
  const Buffer<float> foreign = other.alloc<float>(2);
  EXPECT_REFUSED(device.submit(Fill{foreign, 1}), "another Device", "cpu");
  EXPECT_REFUSED(device.submit(Copy{foreign, own}), "copy: to", "another Device");
  EXPECT_REFUSED(device.download(foreign), "another Device");
  EXPECT_REFUSED(device.upload(own, other.pinned<float>(2)), "another Device");
  EXPECT_REFUSED(device.snapshot({foreign}), "another Device");
  EXPECT_REFUSED(device.submit(delay(other)), "another Device");
}

}  // namespace
}  // namespace outlive::test
