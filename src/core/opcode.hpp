#pragma once

// The manifest's table: what each backend does for each opcode. It is in every build.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include <outlive/error.hpp>
#include <outlive/manifest.hpp>

#include "core/dtype.hpp"

namespace outlive::detail {

// Journals store these numbers, so a new one goes at the end.
enum class Opcode : std::uint8_t {
  upload,
  download,
  copy,
  fill,
  cast,
  prefetch,
  advise,
  residence,
  touch,
  time,
  check,
  graph,
  graph_if,
  graph_while,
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
  matmul,
  matmul_input_gradient,
  matmul_weight_gradient,
  convolution,
  convolution_input_gradient,
  convolution_weight_gradient,
  pooling,
  pooling_backward,
  activation,
  activation_backward,
  softmax,
  softmax_backward,
  batch_norm,
  batch_norm_backward,
  layer_norm,
  layer_norm_backward,
  instance_norm,
  instance_norm_backward,
  group_norm,
  group_norm_backward,
  rms_norm,
  rms_norm_backward,
  attention,
  attention_backward,
  dropout,
  dropout_backward,
  fft,
  ifft,
  bits,
  integers,
  uniform,
  normal,
  log_normal,
  exponential,
  poisson,
  gamma,
  beta,
  cauchy,
  discrete,
  curand,
  lu,
  lu_solve,
  cholesky,
  cholesky_solve,
  qr,
  least_squares,
  svd,
  eigh,
  generalized_eigh,
  spmv,
  spmm,
  spgemm,
  sddmm,
  triangular_solve,
  to_dense,
  from_dense,
  einsum,
  permute,
  reduce,
  elementwise,
  einsum_by_cutensor,
  permute_by_cutensor,
  reduce_by_cutensor,
  elementwise_by_cutensor,
  call,
  all_reduce,
  broadcast,
  reduce_to_root,
  all_gather,
  reduce_scatter,
  all_to_all,
  send,
  receive,
  group,
  connect,
};

inline constexpr std::size_t opcode_count = static_cast<std::size_t>(Opcode::connect) + 1;
inline constexpr std::size_t library_count = static_cast<std::size_t>(Library::collective) + 1;
inline constexpr std::size_t error_kind_count = static_cast<std::size_t>(ErrorKind::exception) + 1;

// Whether such a command changes no byte, though it is ordered like a write.
constexpr bool is_inert(Opcode opcode) {
  return opcode >= Opcode::prefetch && opcode <= Opcode::touch;
}

// Whether such a command holds others.
constexpr bool is_compound(Opcode opcode) {
  return opcode == Opcode::graph || opcode == Opcode::graph_if || opcode == Opcode::graph_while;
}

using LibrarySet = std::uint32_t;

constexpr LibrarySet only(Library library) { return 1U << static_cast<unsigned>(library); }

struct LibraryState {
  LibraryStatus status = LibraryStatus::ready;
  std::string reason{};
};

// Thrown in place of starting a library whose headers this build did not have.
class NotCompiled : public Error {
 public:
  explicit NotCompiled(const std::string& reason) : Error(ErrorKind::unavailable, reason) {}
};

// The state of a library whose start threw `error`.
LibraryState state_after(const std::exception& error);

// The error of a job that needs a library that is not ready.
Error unavailable(Library library, const LibraryState& state);

struct Implementation {
  std::string_view provider;
  DTypeSet dtypes;
  Fidelity fidelity;
  Dispatch dispatch = Dispatch::offered;
};

struct OpcodeRow {
  std::string_view name;
  Library library;
  Implementation cpu;
  Implementation cuda;

  constexpr const Implementation& on(Backend backend) const {
    return backend == Backend::cpu ? cpu : cuda;
  }
};

const OpcodeRow& row(Opcode opcode);

// Throws `unsupported` unless the table says that `backend` serves the request.
void require_dtype(Backend backend, Opcode opcode, DType dtype);
void require_numerics(Backend backend, Opcode opcode, Numerics numerics);

ManifestEntry manifest_entry(Backend backend, Opcode opcode, const LibraryState& state);

}  // namespace outlive::detail
