#pragma once

#include <vector>

#include "backend/solver/routines.hpp"

namespace outlive::detail::linalg {

// Throws `unavailable`.
void load_lapack();

// The LAPACK inside OpenBLAS, on the calling thread and one member after another.
class CpuRoutines : public Routines {
 public:
  View allocate(DType dtype, const Shape& shape) override;
  int* zeroed_words(std::int64_t count) override;
  void check(const int* words, std::int64_t count, const Diagnosis& diagnosis) override;

  void run(const Transfer& transfer) override;
  void run(const CheckDiagonal& tasks) override { run_each(tasks); }
  void run(const StorePivots& tasks) override { run_each(tasks); }
  void run(const FollowPivots& tasks) override { run_each(tasks); }

  void getrf(const View& a, const View& pivots, int* info) override;
  void potrf(const View& a, int* info) override;
  void geqrf(const View& a, const View& tau) override;
  void orgqr(const View& a, const View& tau) override;
  void ormqr(const View& a, const View& tau, Operation operation, const View& c) override;
  void trsm(const Triangular& a, const View& b) override;
  void gesvd(const View& a, const View& s, const std::optional<SingularVectors>& vectors,
             int* info) override;
  void syevd(const View& a, const View& values, bool with_vectors, int* info) override;

 private:
  // OpenBLAS's order of summing may depend on alignment.
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };

  static void run_each(const auto& tasks) {
    for (long long task = 0; task < tasks.count; ++task) tasks(task);
  }

  // Asks `routine(member, work, &size)` for the size of its workspace, then runs it on each member.
  void with_workspace(const View& a, const auto& routine);

  std::vector<std::vector<Line>> memory_;
};

}  // namespace outlive::detail::linalg
