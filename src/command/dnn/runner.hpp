#pragma once

// A dnn command is lowered to passes over dense arrays, and to products. The lowering is the same
// on both backends, which each supply a Runner.

#include <optional>
#include <variant>
#include <vector>

#include <outlive/blas.hpp>

#include "command/wire.hpp"
#include "math/dnn_element.hpp"
#include "math/dnn_mask.hpp"
#include "math/dnn_norm.hpp"
#include "math/dnn_pool.hpp"
#include "math/dnn_repair.hpp"
#include "math/dnn_softmax.hpp"

namespace outlive::detail::neural {

namespace pass = math::dnn;

using Map = std::variant<pass::Activate, pass::ActivateBackward, pass::Drop, pass::Mask,
                         pass::Repair, pass::Pool, pass::PoolBackward>;
using Fold = std::variant<pass::Softmax, pass::SoftmaxBackward, pass::Normalize,
                          pass::NormalizeBackward, pass::SumChannels>;

// The axes of a dense array, from the outermost to the innermost.
using Order = Shape;

Order image_order(std::size_t rank, bool channels_last);
Order order_of(const View& view);

// Whether an image's channels lie closer together than its pixels.
bool has_channels_last(const View& image);

// The product of the extents of the axes from `first` up to `last`, or to the end.
std::int64_t extent_of(const Shape& shape, std::size_t first, std::size_t last = max_rank);

// The same memory as a dense array, with the usual strides also for axes of one element.
View laid_out(const View& view, const Order& order);

// Serves one command.
class Runner {
 public:
  virtual ~Runner() = default;

  // The dtype in which passes take operands of `dtype`.
  virtual DType working(DType dtype) const = 0;

  // Row-major, aligned and not zeroed. It lasts as long as the runner.
  virtual View allocate(DType dtype, const Shape& shape) = 0;

  virtual void convert(const View& from, const View& to) = 0;
  virtual void fill(const View& to, std::int64_t value) = 0;
  virtual void multiply(const blas::Gemm& product) = 0;

  // A pass takes several elements at once only if their number divides `granule`.
  virtual void map(const Map& pass, DType dtype, std::int64_t count, std::int64_t granule) = 0;
  virtual void fold(const Fold& pass, DType dtype, const pass::Sets& sets,
                    std::int64_t granule) = 0;

  // A dense, aligned operand: the view itself if it is one, or else a stand-in. By default it is
  // row-major and of the working dtype.
  View stage(const View& view, Access access, const std::optional<Order>& order = {},
             std::optional<DType> dtype = {});
  pass::Parameter parameter(const std::optional<View>& view, Access access);

  // Fills an output that is a sum of nothing.
  void clear(const std::optional<View>& output) {
    if (output) fill(*output, 0);
  }

  // Copies the stand-ins of outputs back.
  void finish();

 private:
  std::vector<std::pair<View, View>> outputs_;
};

}  // namespace outlive::detail::neural
