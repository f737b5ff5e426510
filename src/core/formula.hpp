#pragma once

// The manifest's table: what each backend does for each formula. It is in every build.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <outlive/error.hpp>
#include <outlive/manifest.hpp>

#include "core/dtype.hpp"

namespace outlive::detail {

enum class Formula : std::uint8_t {
  upload,
  download,
  copy,
  fill,
  cast,
  launch,
  gemm,
  gemv,
  ger,
  geam,
  syrk,
  trsm,
  axpy,
  scal,
  swap,
  rot,
  dot,
  nrm2,
  asum,
  iamax,
  iamin,
  fft,
  ifft
};

inline constexpr std::size_t formula_count = static_cast<std::size_t>(Formula::ifft) + 1;
inline constexpr std::size_t library_count = static_cast<std::size_t>(Library::fft) + 1;

using LibrarySet = std::uint32_t;

constexpr LibrarySet only(Library library) { return 1U << static_cast<unsigned>(library); }

struct LibraryState {
  Status status = Status::ready;
  std::string reason{};
};

// The error of a job that needs a library that is not ready.
Error unavailable(Library library, const LibraryState& state);

struct Implementation {
  std::string_view provider;
  DTypeSet dtypes;
  Fidelity fidelity;
  Dispatch dispatch = Dispatch::offered;
};

struct FormulaRow {
  std::string_view name;
  Library library;
  Implementation cpu;
  Implementation cuda;

  constexpr const Implementation& on(Backend backend) const {
    return backend == Backend::cpu ? cpu : cuda;
  }
};

const FormulaRow& row(Formula formula);

// Throws `unsupported` unless the table says that `backend` serves the request.
void require_dtype(Backend backend, Formula formula, DType dtype);
void require_numerics(Backend backend, Formula formula, Numerics numerics);

ManifestEntry manifest_entry(Backend backend, Formula formula, const LibraryState& state);

}  // namespace outlive::detail
