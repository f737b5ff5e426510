#pragma once

#include <string_view>

#include "backend/solver/routines.hpp"

namespace outlive::detail::linalg {

Strided strided(const View& batch);

// Whether each member is column-major without gaps.
inline bool suits_lapack(const View& batch) {
  return batch.slice(0, 0, 1).transpose().contiguous();
}

// The steps that the commands share.
class Steps {
 public:
  // `leader` is the command's first operand.
  Steps(Routines& routines, Opcode opcode, const View& leader);

  // An operand as [members, rows, columns].
  View batch(const View& operand) const;

  // Column-major, without gaps.
  View workspace(int row_count, int column_count) const;
  View workspace(int row_count, int column_count, DType dtype) const;

  // Where to compute an output: in itself, if its layout is that of a workspace.
  View workspace_for(const View& output) const;

  int* words() const { return routines_.zeroed_words(members_); }

  // Adds the command's name and the member to `pattern`, which is a Diagnosis's.
  void check(const int* words, ErrorKind kind, std::string_view pattern) const;

  // The same after adding to `words` what the diagonal of `matrix` shows.
  void check_diagonal(const View& matrix, CheckDiagonal::Rule rule, int* words,
                      std::string_view pattern, double tolerance = 0) const;

  // These fail the job if an input is not finite. Since a device carries on regardless, a zero is
  // loaded in place of such an element: no iteration ever sees one.
  void inspect(std::string_view name, const View& input, const Treatment& how) const;
  void load(std::string_view name, const View& input, const View& to,
            const Treatment& how = {}) const;

  // Also scales each member by a power of two to a largest element near 1, as not every routine
  // guards its squares against overflow and underflow. Returns the exponents that were taken out.
  const int* load_normalized(std::string_view name, const View& input, const View& to,
                             const Treatment& how = {},
                             ErrorKind kind = ErrorKind::invalid_data) const;

  // Does nothing if `from` is `to` and needs no treatment.
  void store(const View& from, const View& to, const Treatment& how = {}) const;

  // To `none` or `identity`.
  void set(const View& to, Part part) const { store(to, to, {.part = part}); }

  // Makes `factor`, which suits LAPACK, the Cholesky factor of the lower triangle of `input`.
  void cholesky(std::string_view name, const View& input, const View& factor,
                bool conjugate = false) const;

 private:
  void run_checked(std::string_view name, Transfer transfer,
                   ErrorKind kind = ErrorKind::invalid_data) const;

  Routines& routines_;
  std::string_view command_;
  bool batched_;
  std::int64_t members_;
  DType dtype_;
};

}  // namespace outlive::detail::linalg
