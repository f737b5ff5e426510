// A Philox block decides on four elements. In a tiled loop four neighbours compute the same block,
// which the compiler then does once. Elsewhere one map computes a byte for each element, a block at
// a time, and a second applies those bytes.

#include <bit>
#include <cmath>

#include "backend/dnn/lowering.hpp"

namespace outlive::detail::neural {
namespace {

constexpr std::int64_t words_per_block = 4;

// The same words as math::philox gives, as u32, for a u64 key and the i64 number of a block.
std::array<Value, words_per_block> philox_block(const Value& key, const Value& number) {
  // The index of a word wraps at 2^64, and so that of a block at 2^62.
  const Value counter = cast(number & ((std::int64_t{1} << 62) - 1), DType::u64);
  const auto low = [](const Value& wide) { return cast(wide, DType::u32); };
  const auto high = [](const Value& wide) { return cast(shift_right(wide, 32), DType::u32); };
  const Value zero = filled_like(low(counter), 0);
  std::array block{low(counter), high(counter), zero, zero};
  std::array keys{low(key), high(key)};
  for (int round = 0; round < 10; ++round) {
    const Value first = cast(block[0], DType::u64) * 0xd2511f53U;
    const Value second = cast(block[2], DType::u64) * 0xcd9e8d57U;
    block = {high(second) ^ block[1] ^ keys[0], low(second), high(first) ^ block[3] ^ keys[1],
             low(first)};
    keys = {keys[0] + 0x9e3779b9U, keys[1] + 0xbb67ae85U};
  }
  return block;
}

// Returns a u32 whose byte i is 1 if word i of the block keeps its element.
Values decide_block(Arguments arguments) {
  static_assert(std::endian::native == std::endian::little);
  const auto [block, seed, threshold] = unpack<3>(arguments);
  Value bytes = filled(block, DType::u32, block.shape());
  unsigned flag = 1;
  for (const Value& word : philox_block(seed, block)) {
    bytes = where(cast(word, DType::u64) < threshold, bytes, bytes + flag);
    flag <<= 8U;
  }
  return {bytes};
}

Values drop(Arguments arguments) {
  const auto [x, kept, scale] = unpack<3>(arguments);
  return {x * where(equal(kept, 0), 0, scale)};
}

// Both steps for the element `place`. The low bits are kept apart, since a tile knows them.
Values decide_and_drop(Arguments arguments) {
  const auto [x, place, first_block, skipped, seed, threshold, scale] = unpack<7>(arguments);
  const Value word = (place & 3) + cast(skipped, DType::i64);
  const std::array block =
      philox_block(seed, first_block + shift_right(place, 2) + shift_right(word, 2));
  const Value even = equal(word & 1, 0);
  const Value drawn =
      where(equal(word & 2, 0), where(even, block[0], block[1]), where(even, block[2], block[3]));
  return {x * where(cast(drawn, DType::u64) < threshold, 0, scale)};
}

bool is_in_vectors(const View& view) {
  return view.contiguous() && view.size() % words_per_block == 0 &&
         Internals::offset(view) % Runner::alignment == 0;
}

}  // namespace

void lower(Runner& runner, const dnn::Dropout& command) {
  const auto& [x, y, probability, key] = command;
  if (x.size() == 0) return;
  const auto skipped = static_cast<std::int64_t>(key.offset % words_per_block);
  const auto first_block = static_cast<std::int64_t>(key.offset / words_per_block);
  const Scalar threshold(static_cast<std::uint64_t>(std::ceil(probability * 0x1p32)));
  const Scalar scale = computed_as(x.dtype(), probability < 1 ? 1 / (1 - probability) : 0);
  if (runner.tiles(y.size()) && is_in_vectors(x) && is_in_vectors(y) && x.dtype() != DType::f64) {
    return runner.map({"dropout at once", decide_and_drop},
                      {x, codegen::Counter{y.strides()}, Scalar(first_block),
                       Scalar(static_cast<int>(skipped)), Scalar(key.seed), threshold, scale},
                      {y});
  }
  const View blocks = runner.allocate(
      DType::u32, {round_up(skipped + x.size(), words_per_block) / words_per_block});
  runner.map({"dropout mask", decide_block},
             {codegen::Counter{{1}, first_block}, Scalar(key.seed), threshold}, {blocks});
  runner.map({"dropout", drop},
             {x, view_at(address(blocks) + skipped, DType::u8, x.shape()), scale}, {y});
}

void lower(Runner& runner, const dnn::DropoutBackward& command) {
  lower(runner, dnn::Dropout{command.dy, command.dx, command.probability, command.key});
}

}  // namespace outlive::detail::neural
