#include "support/dice.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <numeric>

namespace outlive::test {

bool is_float(DType dtype) {
  return dtype == DType::f64 || dtype == DType::f32 || dtype == DType::f16 || dtype == DType::bf16;
}

std::int64_t count_of(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

std::int64_t Dice::extent(std::int64_t most) {
  if (one_in(80)) return 0;
  const std::int64_t wanted = one_in(2) ? among({1, 2, 3, 3, 4, 5, 7, 8})
                                        : among({16, 31, 32, 33, 64, 100, 128, 257, 512, 1025});
  return wanted <= most ? wanted : between(1, std::clamp<std::int64_t>(most, 1, 6));
}

Shape Dice::shape(Index rank, std::int64_t most) {
  // Shuffled, since the first to be drawn has the most room.
  std::vector<std::int64_t> extents(rank);
  for (const std::int64_t axis : order(rank)) {
    extents[axis] = extent(most);
    most /= std::max<std::int64_t>(extents[axis], 1);
  }
  return Shape(extents);
}

Shape Dice::order(std::size_t rank) {
  Shape axes;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    axes.push_back(static_cast<std::int64_t>(axis));
    std::swap(axes[axis], axes[below(axis + 1)]);
  }
  return axes;
}

DType Dice::float_dtype() { return among({DType::f64, DType::f32, DType::f16, DType::bf16}); }

DType Dice::index_dtype() {
  return among({DType::i8, DType::u8, DType::i32, DType::u32, DType::i64});
}

DType Dice::dtype() {
  if (one_in(10)) return DType::boolean;
  return one_in(2) ? float_dtype() : index_dtype();
}

Tensor Dice::tensor(DType dtype, const Shape& shape, bool special) {
  const std::int64_t count = count_of(shape);
  const bool ties = one_in(6);
  std::vector<double> values(count);
  for (double& value : values) {
    if (dtype == DType::boolean) {
      value = static_cast<double>(below(2));
    } else if (!is_float(dtype)) {
      const bool is_signed = dtype != DType::u8 && dtype != DType::u32;
      value = static_cast<double>(between(is_signed ? -100 : 0, 100));
    } else {
      value = ties ? static_cast<double>(between(-4, 4)) / 2
                   : static_cast<double>(random_() >> 11) * 0x1p-51 - 2;
    }
  }
  Tensor plain = Tensor(values, shape).cast(dtype);
  if (!special || count == 0 || dtype == DType::boolean) return plain;

  const std::size_t size = size_of(dtype);
  const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
  std::uint64_t infinity = 0;  // Or the greatest integer.
  const Tensor greatest = Tensor::filled(dtype, {}, std::numeric_limits<double>::infinity());
  std::memcpy(&infinity, greatest.bytes().data(), size);
  std::vector bytes(plain.bytes().begin(), plain.bytes().end());
  // Only a few, or each sum would be a NaN and hide the rest.
  for (std::int64_t left = between(1, std::min<std::int64_t>(count / 8 + 1, 6)); left > 0; --left) {
    // As floats: zeros, subnormals, infinities, the greatest number, and NaNs that no op makes.
    const auto bits = among<std::uint64_t>({0, sign, 1, sign + 77, infinity, sign | infinity,
                                            infinity - 1, infinity + 1, ~std::uint64_t{0}});
    std::memcpy(&bytes[below(count) * size], &bits, size);
  }
  return {dtype, shape, std::move(bytes)};
}

}  // namespace outlive::test
