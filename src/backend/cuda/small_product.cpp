#include "backend/cuda/small_product.hpp"

#include "backend/cuda/kernels/small_product.hpp"

namespace outlive::detail::cuda {
namespace {

std::int64_t rows_of(const View& view) { return view.shape()[view.rank() - 2]; }
std::int64_t columns_of(const View& view) { return view.shape()[view.rank() - 1]; }

bool is_one_small_matrix(const View& view) {
  return view.dtype() == DType::f32 && view.size() > 0 &&
         view.size() == rows_of(view) * columns_of(view) &&
         std::max(rows_of(view), columns_of(view)) <= SmallProduct::max_extent;
}

SmallProduct::Matrix matrix_of(const View& view) {
  return {reinterpret_cast<float*>(address(view)), view.strides()[view.rank() - 2],
          view.strides()[view.rank() - 1]};
}

std::uint32_t tiles_in(int extent) {
  return static_cast<std::uint32_t>((extent + SmallProduct::tile - 1) / SmallProduct::tile);
}

}  // namespace

SmallProducts::SmallProducts(const Boot& boot)
    : kernel_(boot, own_source("small_product.cuh", "small_product")) {}

bool SmallProducts::run(const blas::Gemm& command, const Call& call) {
  if (!is_one_small_matrix(command.a) || !is_one_small_matrix(command.b) ||
      command.alpha.on_device || command.beta.on_device)
    return false;
  const SmallProduct product{.a = matrix_of(command.a),
                             .b = matrix_of(command.b),
                             .c = matrix_of(command.c),
                             .m = static_cast<int>(rows_of(command.a)),
                             .n = static_cast<int>(columns_of(command.b)),
                             .k = static_cast<int>(rows_of(command.b)),
                             .alpha = command.alpha.number.to<float>(),
                             .beta = command.beta.number.to<float>()};
  kernel_.launch(call,
                 {.grid = {tiles_in(product.n), tiles_in(product.m), 1},
                  .block = {SmallProduct::tile, SmallProduct::tile, 1}},
                 product);
  return true;
}

}  // namespace outlive::detail::cuda
