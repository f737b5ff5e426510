#pragma once

// Built by the host compiler and by NVRTC.

namespace outlive::detail {

// A loop nest over two views of one shape. Axis 0 is the innermost, and strides are in bytes.
struct Walk {
  static constexpr int max_rank = 8;

  const char* from = nullptr;
  char* to = nullptr;
  long long count = 0;
  int rank = 0;
  long long extents[max_rank] = {};
  long long from_strides[max_rank] = {};
  long long to_strides[max_rank] = {};
};

}  // namespace outlive::detail
