#pragma once

// The solver's commands are written once, in terms of LAPACK's routines and a few passes of our
// own, so that both backends follow the same conventions and fail in the same words.

#include "backend/kernels/solver_tasks.hpp"
#include "backend/kernels/solver_transfer.hpp"
#include "command/finding.hpp"
#include "command/solver.hpp"

namespace outlive::detail::linalg {

using solver::Operation;
using solver::Triangle;

// Here every operand is a view of [members, rows, columns], and a vector is one column.
inline std::int64_t members(const View& batch) { return batch.shape()[0]; }
inline int rows(const View& batch) { return static_cast<int>(batch.shape()[1]); }
inline int columns(const View& batch) { return static_cast<int>(batch.shape()[2]); }

inline char* address(const View& batch, std::int64_t member) {
  return detail::address(batch) + member * batch.strides()[0] * element_size(batch.dtype());
}

// Of as many rows and columns as `to` has.
Transfer transfer_of(const View& from, const View& to, const Treatment& how = {});

struct Triangular {
  View matrix;
  Triangle triangle = Triangle::lower;
  Operation operation = Operation::none;
  bool unit_diagonal = false;
};

struct SingularVectors {
  View u;  // Reduced or full.
  View vh;
};

// What a backend does for one command.
class Routines {
 public:
  virtual ~Routines() = default;

  // Both last as long as the command. The first is row-major; the second is a zero for each member.
  virtual View allocate(DType dtype, const Shape& shape) = 0;
  virtual int* zeroed_words(std::int64_t count) = 0;

  // Fails the job by the first word that is not 0, at once or after the rest of the command.
  virtual void check(const int* words, std::int64_t count, const Diagnosis& diagnosis) = 0;

  virtual void run(const Transfer& transfer) = 0;
  virtual void run(const CheckDiagonal& tasks) = 0;
  virtual void run(const StorePivots& tasks) = 0;
  virtual void run(const FollowPivots& tasks) = 0;

  // LAPACK's, for each member. No operand is empty, and each member is column-major without gaps.
  virtual void getrf(const View& a, const View& pivots, int* info) = 0;
  virtual void potrf(const View& a, int* info) = 0;  // Of the lower triangle; the rest stays zero.
  virtual void geqrf(const View& a, const View& tau) = 0;
  virtual void orgqr(const View& a, const View& tau) = 0;

  // With the reduced q of k columns: the first k rows of c become q^H c or, without an operation, c
  // becomes q times those rows, which are followed by zeros.
  virtual void ormqr(const View& a, const View& tau, Operation operation, const View& c) = 0;

  // From the left. Of operands with more rows than `a` has columns, the first rows are used.
  virtual void trsm(const Triangular& a, const View& b) = 0;

  // For these there is no gap between members either. The first a is not wide; the second is
  // Hermitian in full.
  virtual void gesvd(const View& a, const View& s, const std::optional<SingularVectors>& vectors,
                     int* info) = 0;
  virtual void syevd(const View& a, const View& values, bool with_vectors, int* info) = 0;
};

void compute(Routines& routines, const solver::Lu& command);
void compute(Routines& routines, const solver::LuSolve& command);
void compute(Routines& routines, const solver::Cholesky& command);
void compute(Routines& routines, const solver::CholeskySolve& command);
void compute(Routines& routines, const solver::Qr& command);
void compute(Routines& routines, const solver::LeastSquares& command);
void compute(Routines& routines, const solver::Svd& command);
void compute(Routines& routines, const solver::Eigh& command);
void compute(Routines& routines, const solver::GeneralizedEigh& command);

// All commands, after the first argument of a template such as `Serves`.
template <template <class, class...> class Template, class First>
using WithCommands =
    Template<First, solver::Lu, solver::LuSolve, solver::Cholesky, solver::CholeskySolve,
             solver::Qr, solver::LeastSquares, solver::Svd, solver::Eigh, solver::GeneralizedEigh>;

}  // namespace outlive::detail::linalg
