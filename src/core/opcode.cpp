#include "core/opcode.hpp"

#include "core/format.hpp"
#include "core/numerics.hpp"

namespace outlive::detail {

LibraryState state_after(const std::exception& error) {
  const bool compiled = dynamic_cast<const NotCompiled*>(&error) == nullptr;
  return {compiled ? LibraryStatus::failed_to_start : LibraryStatus::not_compiled, error.what()};
}

Error unavailable(Library library, const LibraryState& state) {
  return {ErrorKind::unavailable,
          text("the {} library is unavailable ({}): {}", library, state.status, state.reason)};
}

void require_dtype(Backend backend, Opcode opcode, DType dtype) {
  const DTypeSet served = row(opcode).on(backend).dtypes;
  if (served.contains(dtype)) return;
  if (row(opcode).on(backend).fidelity == Fidelity::absent) {
    raise(ErrorKind::unsupported, "{}: {} is absent on the {} backend", row(opcode).name,
          row(opcode).cuda.provider, backend);
  }
  std::string others;
  for (const DType other : served.list()) others += text(" {}", other);
  raise(ErrorKind::unsupported, "{}: the {} backend does not serve {}; it serves{}",
        row(opcode).name, backend, dtype, others);
}

void require_numerics(Backend backend, Opcode opcode, Numerics numerics) {
  const Implementation& served = row(opcode).on(backend);
  if (is_exact(numerics) && served.fidelity != Fidelity::bit_identical) {
    raise(ErrorKind::unsupported, "{}: exact numerics need bit_identical results, but {} gives {}",
          row(opcode).name, served.provider, served.fidelity);
  }
}

ManifestEntry manifest_entry(Backend backend, Opcode opcode, const LibraryState& state) {
  const Implementation& served = row(opcode).on(backend);
  return {.backend = backend,
          .library = row(opcode).library,
          .formula = std::string(row(opcode).name),
          .provider = std::string(served.provider),
          .dtypes = served.dtypes.list(),
          .fidelity = served.fidelity,
          .dispatch = served.dispatch,
          .status = state.status,
          .reason = state.reason};
}

}  // namespace outlive::detail
