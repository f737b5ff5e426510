// A Copy that transposes. It is apart from memory.cuh, whose kernel needs no shared memory.

#include "backend/cuda/kernels/tiles.cuh"

using namespace outlive::detail::cuda;

__global__ void __launch_bounds__(Tiles::threads, 5)
    copy_tiles(const __grid_constant__ Tiles tiles) {
  for_each_tile(tiles, [&](Tile& tile, int rows, int columns) {
    switch (tiles.size) {
      case 1: return copy_tile<unsigned char>(tiles, tile, rows, columns);
      case 2: return copy_tile<unsigned short>(tiles, tile, rows, columns);
      case 4: return copy_tile<unsigned>(tiles, tile, rows, columns);
      case 8: return copy_tile<uint2>(tiles, tile, rows, columns);
      default: return copy_tile<uint4>(tiles, tile, rows, columns);
    }
  });
}
