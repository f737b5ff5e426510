#include "autodiff/stablehlo/philox.hpp"

namespace outlive::detail::mlir {

// Each 32-bit word lies in 64 bits, so that a product keeps its upper half.
Name uniform(Block& block, const Name& key, const Type& type) {
  const std::int64_t per_draw = element_size(type.dtype) / 4;
  const Type lanes{DType::u64, {per_draw * count_of(type.shape)}};
  const auto number = [&](std::uint64_t value) { return block.filled(value, lanes.shape); };
  const auto apply = [&](const char* op, const Name& a, const Name& b) {
    return block.add(op, {a, b}, a.type);
  };
  const Name low_half = number(0xffffffff);
  const Name half_width = number(32);
  const auto low = [&](const Name& x) { return apply("and", x, low_half); };
  const auto high = [&](const Name& x) { return apply("shift_right_logical", x, half_width); };
  const auto of_key = [&](std::int64_t index) {
    return block.broadcast(
        block.slice(block.add("bitcast_convert", {key}, {DType::u64, {2}}), 0, index, 1),
        lanes.shape);
  };

  const Name place =
      apply("add", block.add("iota", {}, lanes, "iota_dimension = 0 : i64"), of_key(1));
  const Name counter = apply("shift_right_logical", place, number(2));
  const Name seed = of_key(0);
  std::array words{low(counter), high(counter), number(0), number(0)};
  for (std::uint64_t round = 0; round < 10; ++round) {
    const Name first = apply("multiply", words[0], number(0xd2511f53));
    const Name second = apply("multiply", words[2], number(0xcd9e8d57));
    const Name first_key = low(apply("add", seed, number(round * 0x9e3779b9)));
    const Name second_key = low(apply("add", high(seed), number(round * 0xbb67ae85)));
    words = {apply("xor", apply("xor", high(second), words[1]), first_key), low(second),
             apply("xor", apply("xor", high(first), words[3]), second_key), low(first)};
  }
  const Name position = apply("and", place, number(3));
  Name word = words[0];
  for (std::uint64_t i = 1; i < words.size(); ++i) {
    const Name here = block.add("compare", {position, number(i)}, {DType::boolean, lanes.shape},
                                "comparison_direction = #stablehlo<comparison_direction EQ>");
    word = block.add("select", {here, words[i], word}, lanes);
  }

  const Shape flat{count_of(type.shape)};
  const auto shifted = [&](const char* op, const Name& x, std::uint64_t bits) {
    return apply(op, x, block.filled(bits, flat));
  };
  const bool wide = per_draw == 2;
  if (wide && flat[0] > 0) {
    word = apply("or", shifted("shift_left", block.slice(word, 0, 1, flat[0], 2), 32),
                 block.slice(word, 0, 0, flat[0], 2));
  }
  const Name whole = block.convert(shifted("shift_right_logical", word, wide ? 11 : 8), type.dtype);
  const Name unit = block.filled(Tensor::filled(type.dtype, {}, wide ? 0x1p-53 : 0x1p-24), flat);
  return block.reshape(apply("multiply", whole, unit), type.shape);
}

}  // namespace outlive::detail::mlir
