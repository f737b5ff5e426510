#include "backend/cuda/tiles.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

namespace outlive::detail::cuda {
namespace {

static_assert(Tiles::threads == OwnKernel::threads);

constexpr std::int64_t fewest_elements = 1024;
constexpr std::int64_t full_side = 64;

int bits_for(std::int64_t count) {
  return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(count - 1)));
}

// Makes `walk` step through squares of 2-byte elements, if each of their rows and columns is an
// aligned word. `written` and `read` are the innermost axes of the two views.
void try_squares(Tiles& tiles, Walk& walk, int written, int read) {
  if (tiles.size != 2 || walk.to_strides[written] != 2 || walk.from_strides[read] != 2) return;
  auto sizes = static_cast<std::int64_t>(device_pointer(walk.from) | device_pointer(walk.to)) |
               2 * (walk.extents[written] | walk.extents[read]);
  for (int axis = 0; axis < walk.rank; ++axis) {
    if (axis != read) sizes |= walk.from_strides[axis];
    if (axis != written) sizes |= walk.to_strides[axis];
  }
  if (sizes % 4 != 0) return;
  tiles.in_squares = true;
  tiles.second_row = walk.from_strides[written];
  tiles.second_column = walk.to_strides[read];
  for (const int axis : {written, read}) {
    walk.extents[axis] /= 2;
    walk.from_strides[axis] *= 2;
    walk.to_strides[axis] *= 2;
  }
}

// Square if it can be. Where one side is short, the other takes up the room.
void choose_shape(Tiles& tiles) {
  const int area = bits_for(Tiles::capacity(tiles.in_squares ? 4 * tiles.size : tiles.size));
  const int longest = bits_for(Tiles::threads);
  const int rows = std::min(bits_for(tiles.written.count), longest);
  const int columns = std::min(bits_for(tiles.read.count), longest);
  tiles.written_bits = std::min(rows, area - std::min(columns, area / 2));
  tiles.read_bits = std::min(columns, area - tiles.written_bits);
}

}  // namespace

std::optional<Tiles> plan_tiles(Walk walk, int size) {
  if (walk.count < fewest_elements) return std::nullopt;
  const auto step = [&](int axis) { return std::abs(walk.from_strides[axis]); };
  std::vector<int> by_output;
  for (int axis = 0; axis < walk.rank; ++axis) {
    if (walk.extents[axis] > 1) by_output.push_back(axis);
  }
  std::vector<int> by_input = by_output;
  std::erase_if(by_input, [&](int axis) { return step(axis) == 0; });
  std::ranges::sort(by_input, {}, step);
  if (by_input.empty() || step(by_input.front()) >= step(by_output.front())) return std::nullopt;

  Tiles tiles{.size = size, .written = {.to = walk.to, .count = 1}};
  tiles.read = {.from = walk.from, .count = 1};
  try_squares(tiles, walk, by_output.front(), by_input.front());
  // The shorter side takes its next axis, until the input's is long enough.
  while (!by_output.empty()) {
    const bool reads =
        !by_input.empty() && tiles.read.count < full_side && tiles.read.count < tiles.written.count;
    const int axis = (reads ? by_input : by_output).front();
    std::erase(by_input, axis);
    std::erase(by_output, axis);
    Walk& side = reads ? tiles.read : tiles.written;
    side.count *= side.extents[side.rank] = walk.extents[axis];
    side.from_strides[side.rank] = walk.from_strides[axis];
    side.to_strides[side.rank++] = walk.to_strides[axis];
  }
  choose_shape(tiles);
  tiles.along_written = ((tiles.written.count - 1) >> tiles.written_bits) + 1;
  tiles.count = tiles.along_written * (((tiles.read.count - 1) >> tiles.read_bits) + 1);
  return tiles;
}

OwnKernel::Geometry geometry_of(const Tiles& tiles) {
  return {.grid = {static_cast<std::uint32_t>(std::min<std::int64_t>(tiles.count, 1 << 30)), 1, 1}};
}

}  // namespace outlive::detail::cuda
