// Scans, sorts, masks and scatters against plain loops: on the CPU, on an emulated GPU and on a
// GPU.

#include "codegen/strided/rows.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "autodiff/sums.hpp"
#include "codegen/emulation.hpp"
#include "math/primitives.hpp"
#include "plan/job_launcher.hpp"
#include "plan/state.hpp"
#include "support/backends.hpp"
#include "support/dice.hpp"
#include "support/same_bits.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

namespace codegen = detail::codegen;
using codegen::Combiner;
using codegen::Launcher;
using Places = std::vector<std::int64_t>;

Tensor picked(const Tensor& from, const Places& places, const Shape& shape) {
  const std::size_t size = size_of(from.dtype());
  std::vector<std::byte> bytes(places.size() * size);
  for (std::size_t i = 0; i < places.size(); ++i)
    std::memcpy(&bytes[i * size], &from.bytes()[places[i] * size], size);
  return {from.dtype(), shape, std::move(bytes)};
}

template <class T>
T combined(Combiner combiner, T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (combiner == Combiner::add) return T(std::uint64_t(a) + std::uint64_t(b));
    if (combiner == Combiner::multiply) return T(std::uint64_t(a) * std::uint64_t(b));
  } else {
    if (combiner == Combiner::add) return a + b;
    if (combiner == Combiner::multiply) return a * b;
  }
  return combiner == Combiner::maximum ? math::op::maximum(a, b) : math::op::minimum(a, b);
}

// Calls `compute` with the elements in the type that they are combined in.
Tensor computed(const Tensor& x, const Shape& shape, const auto& compute) {
  return detail::in_numbers(x.dtype(), [&]<class T>(T) {
    return detail::narrow<T>({x.dtype(), shape}, compute(detail::widen<T>(x)));
  });
}

class Rows : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override {
    const ScopedVariable worker("OUTLIVE_WORKER", built("lib/outlive/outlive-worker"));
    try {
      device_ = Device::open(GetParam() == "cuda" ? "cuda" : "cpu", {.spares = 0});
    } catch (const Error& error) {
      if (GetParam() != "cuda" || environment_variable("OUTLIVE_REQUIRE_GPU") == "1") throw;
      GTEST_SKIP() << error.what();
    }
  }

  void run(const std::function<void(Launcher&)>& operation) const {
    const ScopedVariable worker("OUTLIVE_WORKER", built("lib/outlive/outlive-worker"));
    Job job;
    detail::JobLauncher real(*device_, job);
    EmulatingLauncher emulating(real);
    operation(GetParam() == "emulated" ? static_cast<Launcher&>(emulating) : real);
    device_->submit(std::move(job)).get();
  }

  // Half of all arrays start one element after an aligned address.
  View upload(const Tensor& tensor) {
    const std::int64_t skipped = dice_.below(2);
    const View view = device_->alloc(tensor.dtype(), {tensor.size() + 1})
                          .slice(0, skipped, skipped + tensor.size())
                          .view(tensor.shape());
    device_->upload(detail::bytes_of(view), detail::bytes_of(tensor)).get();
    return view;
  }

  View output(DType dtype, const Shape& shape) { return upload(Tensor::filled(dtype, shape, 77)); }

  Tensor download(const View& view) const {
    return detail::tensor_of({view.dtype(), view.shape()},
                             device_->download<unsigned char>(detail::bytes_of(view)).get());
  }

  // The pairwise sum up to each element, from the subtrees that `pairwise` leaves in its terms.
  void check_scan(Combiner combiner, const Tensor& x) {
    SCOPED_TRACE(detail::text("{}{}", x.dtype(), x.shape()));
    const View from = upload(x);
    const View to = output(x.dtype(), x.shape());
    run([&](Launcher& launcher) { codegen::scan(launcher, combiner, from, to); });
    const std::int64_t length = x.shape()[1];
    const std::int64_t inner = x.shape()[2];
    const Tensor expected = computed(x, x.shape(), [&]<class T>(std::vector<T> all) {
      const auto combine = [&](T a, T b) { return combined(combiner, a, b); };
      for (std::int64_t line = 0; line < x.shape()[0] * inner; ++line) {
        std::vector<T> subtrees;  // Of the elements so far, the greatest first.
        std::vector<T> terms;
        T* const first = &all[line / inner * length * inner + line % inner];
        for (std::int64_t i = 0; i < length; ++i) {
          T& value = first[i * inner];
          terms.push_back(value);
          for (auto bits = i; bits % 2 != 0; bits /= 2, subtrees.pop_back())
            value = combine(subtrees.back(), value);
          subtrees.push_back(value);
          for (auto at = std::ssize(subtrees) - 1; at-- > 0;) value = combine(subtrees[at], value);
        }
        const T whole = detail::pairwise(std::span(terms), combine);
        EXPECT_TRUE(whole == first[(length - 1) * inner] || std::isnan(whole));
      }
      return all;
    });
    EXPECT_TRUE(same_bits(download(to), expected));
  }

  void check_sort(const Tensor& x, std::int64_t count) {
    const bool descending = dice_.one_in(2);
    const std::int64_t omitted = dice_.below(4);
    SCOPED_TRACE(detail::text("{} of {}{}, {}", count, x.dtype(), x.shape(), descending));
    const auto [rows, length] = std::pair(x.shape()[0], x.shape()[1]);
    const View from = upload(x);
    const View values = omitted == 0 ? View() : output(x.dtype(), {rows, count});
    const View positions = omitted == 1 ? View() : output(DType::i64, {rows, count});
    run([&](Launcher& launcher) { codegen::sort(launcher, descending, from, values, positions); });

    const auto less = less_for(x);
    Places places;
    Places in_rows;
    for (std::int64_t row = 0; row < rows; ++row) {
      Places order(length);
      std::iota(order.begin(), order.end(), row * length);
      std::ranges::sort(order, [&](std::int64_t a, std::int64_t b) {
        if (!less(a, b) && !less(b, a)) return a < b;
        return descending ? less(b, a) : less(a, b);
      });
      for (std::int64_t i = 0; i < count; ++i) {
        places.push_back(order[i]);
        in_rows.push_back(order[i] - row * length);
      }
    }
    if (values.valid()) {
      EXPECT_TRUE(same_bits(download(values), picked(x, places, {rows, count})));
    }
    if (positions.valid()) {
      EXPECT_TRUE(same_bits(download(positions), Tensor(in_rows, {rows, count})));
    }
  }

  static std::function<bool(std::int64_t, std::int64_t)> less_for(const Tensor& x) {
    const auto by = [](auto keys) {
      return [keys = std::move(keys)](std::int64_t a, std::int64_t b) {
        return keys[a] < keys[b] || (std::isnan(keys[b]) && !std::isnan(keys[a]));
      };
    };
    if (is_float(x.dtype())) return by(x.to<double>());
    if (x.dtype() == DType::u64) return by(x.to<std::uint64_t>());
    return by(x.to<std::int64_t>());
  }

  // Every bit pattern, so that each digit and each kind of NaN occurs.
  Tensor noise(DType dtype, const Shape& shape) {
    std::vector<std::byte> bytes(count_of(shape) * size_of(dtype));
    for (std::byte& byte : bytes) byte = std::byte(dice_.below(dtype == DType::boolean ? 2 : 256));
    return {dtype, shape, std::move(bytes)};
  }

  void check_scatter(std::optional<Combiner> combiner, DType dtype, std::int64_t extent,
                     std::int64_t width, std::int64_t count) {
    SCOPED_TRACE(detail::text("{} updates of {}[{}, {}]", count, dtype, extent, width));
    const Tensor x = dice_.tensor(dtype, {width, extent}, true);
    const Tensor updates = dice_.tensor(dtype, {count, width}, count < 100);
    Places indices(count);
    for (std::int64_t& index : indices) index = dice_.between(-extent, extent - 1);
    const View into = upload(x);
    const View at = upload(indices);
    const View with = upload(updates);
    View status;
    run([&](Launcher& launcher) {
      status = codegen::scatter(launcher, {combiner}, into.transpose(), at, with);
    });
    EXPECT_EQ(download(status).item<std::int64_t>(), 0);

    // Elements that no index names keep their bits, even those of a NaN.
    const auto each_update = [&](const auto& update) {
      for (std::int64_t i = 0; i < count * width; ++i)
        update(i % width * extent + (indices[i / width] + extent) % extent, i);
    };
    const Tensor sums = computed(x, x.shape(), [&]<class T>(std::vector<T> all) {
      const std::vector<T> terms = detail::widen<T>(updates);
      each_update([&](std::int64_t place, std::int64_t i) {
        if (combiner) all[place] = combined(*combiner, all[place], terms[i]);
      });
      return all;
    });
    const std::size_t size = size_of(dtype);
    std::vector expected(x.bytes().begin(), x.bytes().end());
    each_update([&](std::int64_t place, std::int64_t i) {
      std::memcpy(&expected[place * size],
                  combiner ? &sums.bytes()[place * size] : &updates.bytes()[i * size], size);
    });
    EXPECT_TRUE(same_bits(download(into), {dtype, x.shape(), std::move(expected)}));
  }

  std::optional<Device> device_;
  Dice dice_{7};
};

INSTANTIATE_TEST_SUITE_P(, Rows, testing::Values("cpu", "emulated", "cuda"),
                         [](const auto& each) { return std::string(each.param); });

TEST_P(Rows, AScanHasTheBitsOfEachPairwiseSum) {
  for (const std::int64_t length : {1, 2, 3, 4, 7, 12, 33, 130, 256, 600, 2049, 4096, 4100, 13001})
    check_scan(Combiner::add, dice_.tensor(DType::f32, {9000 / length + 2, length, 1}, false));
  for (const Shape& shape : std::initializer_list<Shape>{
           {1, 20481, 1}, {2, 150000, 1}, {3, 5, 2}, {2, 70, 37}, {1, 1000, 16}, {1, 140001, 2}})
    check_scan(Combiner::add, dice_.tensor(DType::f32, shape, false));
  // So many rows are cut into spans of several tiles.
  if (GetParam() == "cuda")
    check_scan(Combiner::add, dice_.tensor(DType::f32, {300, 14 * 4096 + 4, 1}, false));
}

TEST_P(Rows, ScansOfOtherDtypesAndCombiners) {
  check_scan(Combiner::add, dice_.tensor(DType::bf16, {1, 140000, 1}, false));
  check_scan(Combiner::multiply, dice_.tensor(DType::f64, {40, 100, 1}, true));
  check_scan(Combiner::maximum, dice_.tensor(DType::f16, {4, 20, 30}, true));
  check_scan(Combiner::minimum, noise(DType::i8, {30, 300, 1}));
}

TEST_P(Rows, ASortIsStableAndKeepsEachBit) {
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::bf16, DType::i8, DType::u8,
                            DType::i32, DType::u32, DType::i64, DType::u64, DType::boolean}) {
    check_sort(noise(dtype, {2, 4200}), 4200);
    check_sort(dice_.tensor(dtype, {5, 150}, true), 150);
  }
  for (const std::int64_t length : {1, 2, 15, 17, 64, 65, 1000, 2049, 4096, 4097, 12288})
    check_sort(dice_.tensor(DType::f32, {4200 / length + 1, length}, true), length);
}

TEST_P(Rows, TheFirstFewAreThoseOfTheWholeSort) {
  for (const auto& [length, count] :
       {std::pair{9, 4}, {1025, 1}, {4099, 50}, {20000, 1024}, {9000, 1025}, {8192, 7}}) {
    check_sort(noise(DType::f32, {2, length}), count);
    check_sort(dice_.tensor(DType::i64, {1, length}, true), count);
    check_sort(noise(DType::boolean, {1, length}), count);
  }
  check_sort(Tensor::filled(DType::f32, {2, 4100}, std::nan("")), 9);
}

TEST_P(Rows, ASearchCountsTheElementsBefore) {
  const float nan = std::nanf("");
  const View sorted = upload(std::vector<float>{-2, 0, -0.0F, 1, 1, 1, 5, -nan});
  const View queries = upload(std::vector<float>{-3, -0.0F, 1, 2, INFINITY, nan});
  const View places = output(DType::i64, {6});
  run([&](Launcher& launcher) {
    codegen::search_sorted(launcher, false, sorted, queries, places);
  });
  EXPECT_EQ(download(places).to<std::int64_t>(), (Places{0, 1, 3, 6, 7, 7}));
  run([&](Launcher& launcher) { codegen::search_sorted(launcher, true, sorted, queries, places); });
  EXPECT_EQ(download(places).to<std::int64_t>(), (Places{0, 3, 6, 6, 7, 8}));
}

TEST_P(Rows, AMaskChoosesElementsInOrder) {
  for (const DType dtype : {DType::u8, DType::f16, DType::f32, DType::i64, DType::complex128}) {
    for (const std::int64_t size : {1, 37, 4096, 41000}) {
      const std::int64_t odds = dice_.among({1, 2, 50});
      std::vector<unsigned char> chosen(size);
      Places places;
      for (std::int64_t i = 0; i < size; ++i) {
        chosen[i] = dice_.one_in(odds) ? 1 : 0;
        if (chosen[i] != 0) places.push_back(i);
      }
      const Tensor x = noise(dtype, {size});
      const View from = upload(x);
      const View mask = upload(Tensor(chosen).cast(DType::boolean));
      const View values = output(dtype, {places.size()});
      const View positions = output(DType::i64, {places.size()});
      View counts;
      run([&](Launcher& launcher) {
        counts = codegen::count_true(launcher, mask);
        codegen::compress(launcher, mask, counts, from, values);
        codegen::compress(launcher, mask, counts, {}, positions);
      });
      EXPECT_EQ(download(counts).to<std::size_t>().back(), places.size());
      EXPECT_EQ(download(positions).to<std::int64_t>(), places);
      EXPECT_TRUE(download(values) == picked(x, places, {places.size()}));
    }
  }
}

TEST_P(Rows, AScatterUpdatesInTheOrderOfItsIndices) {
  for (const auto& [extent, width, count] :
       {std::array{1, 1, 1}, {7, 3, 40}, {256, 1, 5000}, {3000, 2, 90}, {5, 300, 9}}) {
    check_scatter({}, DType::f32, extent, width, count);
    check_scatter(Combiner::add, DType::f32, extent, width, count);
    check_scatter(Combiner::multiply, DType::bf16, extent, width, count);
    check_scatter(Combiner::add, DType::i32, extent, width, count);
    check_scatter(Combiner::minimum, DType::i64, extent, width, count);
  }
}

TEST_P(Rows, AScatterReportsABadIndexAndTouchesNothingElse) {
  for (const DType dtype : {DType::f32, DType::i32}) {
    for (const std::int64_t bad : {std::int64_t{4}, std::int64_t{-5}, INT64_MIN, INT64_MAX}) {
      const View all = upload(Tensor::filled(dtype, {6}));
      const View indices = upload(Places{1, bad, -1});
      const View updates = upload(Tensor::filled(dtype, {3}, 1));
      View status;
      run([&](Launcher& launcher) {
        status = codegen::scatter(launcher, {Combiner::add}, all.slice(0, 1, 5), indices, updates);
      });
      EXPECT_EQ(download(status).item<std::int64_t>(), bad);
      EXPECT_EQ(download(all).to<int>(), (std::vector{0, 0, 1, 0, 1, 0}));
    }
  }
}

}  // namespace
}  // namespace outlive::test
