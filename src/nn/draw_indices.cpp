#include <outlive/nn/trainer.hpp>

#include "nn/support.hpp"

namespace outlive::nn {

Value draw_indices(const Scope& scope, Pass& pass, Index count, const Shape& shape) {
  require(count > 0 && count <= std::int64_t{1} << 53,
          "draw_indices: the count must be from 1 to 2^53, not " + std::to_string(count));
  const Value key = scope.key("key");
  const Value now = pass.read(key);
  pass.write(key, next_key(now, DType::f64, shape));
  // One rounded product, which no numerics can change. That of the greatest draw, 1 - 2^-53, still
  // rounds to less than `count`.
  return cast(outlive::uniform(now, DType::f64, shape) * static_cast<double>(count), DType::i64);
}

}  // namespace outlive::nn
