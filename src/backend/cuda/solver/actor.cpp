#include <algorithm>

#include "backend/cuda/solver/routines.hpp"
#include "backend/keeper.hpp"

namespace outlive::detail::cuda {
namespace {

template <class Command>
constexpr bool iterates = OneOf<Command, solver::Svd, solver::Eigh, solver::GeneralizedEigh>;

const View& leader_of(const auto& command) { return command.a; }
const View& leader_of(const solver::LuSolve& command) { return command.factors; }
const View& leader_of(const solver::CholeskySolve& command) { return command.factor; }

// A large matrix, or a long batch that goes member by member, takes hundreds of launches.
bool slow_to_issue(const View& a) {
  return a.size() > 1 << 16 || (a.rank() == 3 && a.shape()[0] > 16);
}

class SolverActor final : public linalg::WithCommands<Serves, SolverActor> {
 public:
  explicit SolverActor(const Boot& boot) : tools_(boot) {
    // Ahead, since allocating right after a failover waits for the lost worker's teardown.
    handles_.resize(
        boot.lanes.policy == StreamPolicy::pooled ? std::min<std::size_t>(boot.lanes.width, 4) : 1);
  }

  template <class Command>
  void run(const Command& command, const Call& call) {
    if (iterates<Command> && !may_synchronize(call)) return;
    if (slow_to_issue(leader_of(command))) call.before_blocking();
    // Now, while the command can still move to another thread.
    tools_.transfer(call, leader_of(command).dtype());
    linalg::CudaRoutines routines(tools_, handle_for(call), call, Definition<Command>::opcode);
    linalg::compute(routines, command);
  }

 private:
  CusolverHandle& handle_for(const Call& call) {
    // A rehearsal touches no memory, so it may borrow any.
    if (static_cast<const CudaStream&>(call.stream).rehearsing()) return handles_.front();
    const auto index =
        static_cast<std::size_t>(std::ranges::find(users_, &call.stream) - users_.begin());
    if (index == handles_.size()) {
      call.before_blocking();
      outside_capture([&] { handles_.emplace_back(); });
    }
    if (index == users_.size()) users_.push_back(&call.stream);
    return handles_[index];
  }

  linalg::CudaTools tools_;
  std::vector<CusolverHandle> handles_;
  std::vector<const Stream*> users_;  // Of the handle with the same index.
};

}  // namespace

std::unique_ptr<LibraryActor> start_solver(const Boot& boot) {
  load_cusolver();
  return std::make_unique<SolverActor>(boot);
}

}  // namespace outlive::detail::cuda
