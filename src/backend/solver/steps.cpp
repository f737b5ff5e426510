#include "backend/solver/steps.hpp"

#include <algorithm>

#include "core/format.hpp"

namespace outlive::detail::linalg {

Strided strided(const View& batch) {
  const std::int64_t size = element_size(batch.dtype());
  const Shape& strides = batch.strides();
  return {address(batch, 0), strides[0] * size, strides[1] * size, strides[2] * size};
}

Transfer transfer_of(const View& from, const View& to, const Treatment& how) {
  return {.type = math_type(from.dtype()),
          .from = strided(from),
          .to = strided(to),
          .members = members(to),
          .rows = rows(to),
          .columns = columns(to),
          .how = how};
}

Steps::Steps(Routines& routines, Opcode opcode, const View& leader)
    : routines_(routines),
      command_(row(opcode).name),
      batched_(leader.rank() == 3),
      members_(batched_ ? leader.shape()[0] : 1),
      dtype_(leader.dtype()) {}

View Steps::batch(const View& operand) const {
  Shape shape{1, 1, 1};
  Shape strides{0, 0, 0};
  const std::size_t first = batched_ ? 0 : 1;
  for (std::size_t axis = 0; axis < operand.rank(); ++axis) {
    shape[first + axis] = operand.shape()[axis];
    strides[first + axis] = operand.strides()[axis];
  }
  return Internals::make_view(nullptr, Internals::offset(operand), operand.dtype(), shape, strides);
}

View Steps::workspace(int row_count, int column_count) const {
  return workspace(row_count, column_count, dtype_);
}

View Steps::workspace(int row_count, int column_count, DType dtype) const {
  return routines_.allocate(dtype, {members_, column_count, row_count}).transpose();
}

View Steps::workspace_for(const View& output) const {
  if (output.transpose().contiguous()) return output;
  return workspace(rows(output), columns(output), output.dtype());
}

void Steps::check(const int* words, ErrorKind kind, std::string_view pattern) const {
  const std::string whole =
      text("{}: {}{}", command_, batched_ ? "in batch member {member}, " : "", pattern);
  routines_.check(words, members_, {kind, whole});
}

void Steps::check_diagonal(const View& matrix, CheckDiagonal::Rule rule, int* words,
                           std::string_view pattern, double tolerance) const {
  const int length = std::min(rows(matrix), columns(matrix));
  routines_.run(CheckDiagonal{members_ * length, length, math_type(dtype_), strided(matrix), rule,
                              tolerance, words});
  check(words, ErrorKind::numerical, pattern);
}

void Steps::run_checked(std::string_view name, Transfer transfer, ErrorKind kind) const {
  transfer.not_finite = words();
  routines_.run(transfer);
  check(transfer.not_finite, kind, text("{} holds a NaN or an infinity", name));
}

void Steps::inspect(std::string_view name, const View& input, const Treatment& how) const {
  Transfer look = transfer_of(input, input, how);
  look.to = {};
  run_checked(name, look);
}

void Steps::load(std::string_view name, const View& input, const View& to,
                 const Treatment& how) const {
  run_checked(name, transfer_of(input, to, how));
}

const int* Steps::load_normalized(std::string_view name, const View& input, const View& to,
                                  const Treatment& how, ErrorKind kind) const {
  Transfer first = transfer_of(input, to, how);
  first.largest = words();
  run_checked(name, first, kind);
  store(to, to, {.exponents = first.largest, .direction = -1});
  return first.largest;
}

void Steps::store(const View& from, const View& to, const Treatment& how) const {
  const bool untreated = how.part == Part::all && how.exponents == nullptr &&
                         !(how.conjugate && complex_dtypes.contains(to.dtype()));
  if (to.size() == 0 || (untreated && address(from, 0) == address(to, 0))) return;
  routines_.run(transfer_of(from, to, how));
}

void Steps::cholesky(std::string_view name, const View& input, const View& factor,
                     bool conjugate) const {
  load(name, input, factor, {.part = Part::lower, .real_diagonal = true, .conjugate = conjugate});
  int* info = words();
  routines_.potrf(factor, info);
  // Not every routine takes a NaN that an overflow led to for a failure.
  check_diagonal(
      factor, CheckDiagonal::Rule::positive, info,
      text("{} is not positive definite: its leading minor of order {{status}} is not positive",
           name));
}

}  // namespace outlive::detail::linalg
