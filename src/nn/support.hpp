#pragma once

// The layers and the optimizers use only the public API, as a user's layers would.

#include <string>

#include <outlive/ops.hpp>

namespace outlive::nn {

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw Error(ErrorKind::invalid_argument, otherwise);
}

inline DType wide_dtype(DType dtype) { return dtype == DType::f64 ? dtype : DType::f32; }
inline Value widened(const Value& x) { return cast(x, wide_dtype(x.dtype())); }

}  // namespace outlive::nn
