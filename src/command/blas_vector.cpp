#include "command/blas_vector.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

// Checks x, and y if the command has one.
BlasChecks check_vectors(const Recorder& recorder, const auto& command) {
  const BlasChecks checks(recorder, command.x);
  checks.vector("x", command.x, checks.extent("x", command.x, 1, 0));
  if constexpr (requires { command.y; }) checks.vector("y", command.y, command.x.size());
  return checks;
}

void check_search(const Recorder& recorder, const auto& command) {
  check_vectors(recorder, command).element("result", command.result, DType::i64);
  if (command.x.size() == 0) refuse("{}: x is empty", recorder.name());
  if (BlasVector(command.x).step < 0)
    raise(ErrorKind::unsupported, "{}: x has a negative stride; Copy it first", recorder.name());
}

}  // namespace

void Definition<blas::Axpy>::check(const Recorder& recorder, const blas::Axpy& command) {
  check_vectors(recorder, command).coefficient("alpha", command.alpha);
}

void Definition<blas::Scal>::check(const Recorder& recorder, const blas::Scal& command) {
  check_vectors(recorder, command).coefficient("alpha", command.alpha);
}

void Definition<blas::Swap>::check(const Recorder& recorder, const blas::Swap& command) {
  check_vectors(recorder, command);
}

void Definition<blas::Rot>::check(const Recorder& recorder, const blas::Rot& command) {
  const BlasChecks checks = check_vectors(recorder, command);
  checks.coefficient("c", command.c, real_of(command.x.dtype()));
  checks.coefficient("s", command.s, real_of(command.x.dtype()));
}

void Definition<blas::Dot>::check(const Recorder& recorder, const blas::Dot& command) {
  check_vectors(recorder, command).element("result", command.result, command.x.dtype());
}

void Definition<blas::Nrm2>::check(const Recorder& recorder, const blas::Nrm2& command) {
  check_vectors(recorder, command).element("result", command.result, real_of(command.x.dtype()));
}

void Definition<blas::Asum>::check(const Recorder& recorder, const blas::Asum& command) {
  check_vectors(recorder, command).element("result", command.result, real_of(command.x.dtype()));
}

void Definition<blas::Iamax>::check(const Recorder& recorder, const blas::Iamax& command) {
  check_search(recorder, command);
}

void Definition<blas::Iamin>::check(const Recorder& recorder, const blas::Iamin& command) {
  check_search(recorder, command);
}

void record(Program& program, const blas::Axpy& command) { record_defined(program, command); }
void record(Program& program, const blas::Scal& command) { record_defined(program, command); }
void record(Program& program, const blas::Swap& command) { record_defined(program, command); }
void record(Program& program, const blas::Rot& command) { record_defined(program, command); }
void record(Program& program, const blas::Dot& command) { record_defined(program, command); }
void record(Program& program, const blas::Nrm2& command) { record_defined(program, command); }
void record(Program& program, const blas::Asum& command) { record_defined(program, command); }
void record(Program& program, const blas::Iamax& command) { record_defined(program, command); }
void record(Program& program, const blas::Iamin& command) { record_defined(program, command); }

}  // namespace outlive::detail
