#pragma once

// A file has at most 1 MiB. The reference declares the parameters of `solve`, in order, and its
// launch, in lines that start with "// judge:". A candidate may set its own `grid`, `block` and
// `shared`.
//
// - `in DTYPE COUNT` is a sealed array, uniform in [-1, 1), or in [0, 100) for integers.
// - `out DTYPE COUNT` is an array that starts poisoned, between margins of 1024 elements that must
//   stay so.
// - `int N`, `float X` and `double X` are numbers.
// - `grid X [Y [Z]]`, `block X [Y [Z]]` and `shared BYTES` give the launch.
//
// DTYPE is f64, f32, f16, bf16, i8, u8, i32 or u32.

#include <filesystem>
#include <string>
#include <vector>

#include <outlive/jit.hpp>

namespace judge {

namespace ol = outlive;

struct Parameter {
  enum class Kind : std::uint8_t { in, out, number };

  Kind kind = Kind::number;
  ol::DType dtype{};
  std::int64_t count = 0;  // Of an array.
  ol::Scalar value{};      // Of a number.
};

// A file with a kernel named `solve`, and what its lines that start with "// judge:" say.
struct Source {
  std::string code;
  std::vector<Parameter> parameters;
  ol::jit::Launch launch;  // Only its sizes.
};

// What the file does not say of its launch is as in `defaults`. Throws for a line that makes no
// sense, naming it.
Source read_source(const std::filesystem::path& file, const ol::jit::Launch& defaults);

}  // namespace judge
