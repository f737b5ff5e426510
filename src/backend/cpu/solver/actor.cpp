#include <algorithm>

#include "backend/cpu/libraries.hpp"
#include "backend/cpu/solver/lapack.hpp"
#include "backend/cpu/stream.hpp"

namespace outlive::detail {
namespace linalg {
namespace {

// In strips, so that a transposition stays in the cache.
template <class T>
void move_member(const Transfer& transfer, long long member) {
  for (int first = 0; first < transfer.rows; first += Transfer::tile) {
    const int last = std::min(first + Transfer::tile, transfer.rows);
    for (int column = 0; column < transfer.columns; ++column) {
      for (int row = first; row < last; ++row) transfer.move<T>(member, row, column);
    }
  }
}

}  // namespace

View CpuRoutines::allocate(DType dtype, const Shape& shape) {
  // One more column, since OpenBLAS's complex gemv may load a step past the end of a matrix's row.
  const std::int64_t bytes =
      checked_bytes(dtype, shape) + (shape.size() == 3 ? shape[2] * element_size(dtype) : 0);
  const auto lines = static_cast<std::size_t>(bytes) / sizeof(Line) + 1;
  return view_at(memory_.emplace_back(lines).data(), dtype, shape);
}

int* CpuRoutines::zeroed_words(std::int64_t count) {
  return reinterpret_cast<int*>(detail::address(allocate(DType::i32, {count})));
}

void CpuRoutines::check(const int* words, std::int64_t count, const Diagnosis& diagnosis) {
  for (std::int64_t member = 0; member < count; ++member) {
    if (words[member] != 0) throw diagnosis.error(member, words[member]);
  }
}

void CpuRoutines::run(const Transfer& transfer) {
  with_number(transfer.type, [&]<class T>(T /*zero*/) {
    for (long long member = 0; member < transfer.members; ++member)
      move_member<T>(transfer, member);
  });
}

}  // namespace linalg

namespace cpu {
namespace {

class SolverActor final : public linalg::WithCommands<Serves, SolverActor> {
 public:
  SolverActor() { linalg::load_lapack(); }

  static void run(const auto& command, const Call& call) {
    ThreadStream::run(call, [command] {
      linalg::CpuRoutines routines;
      linalg::compute(routines, command);
    });
  }
};

}  // namespace

std::unique_ptr<LibraryActor> start_solver() { return std::make_unique<SolverActor>(); }

}  // namespace cpu
}  // namespace outlive::detail
