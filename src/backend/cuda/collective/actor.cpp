#include <map>

#include "backend/cuda/collective/communicator.hpp"
#include "backend/cuda/libraries.hpp"
#include "backend/cuda/nccl_interface.hpp"
#include "backend/cuda/status.hpp"
#include "backend/cuda/stream.hpp"

namespace outlive::detail::cuda {
namespace {

class CollectiveActor final : public LibraryActor {
 public:
  explicit CollectiveActor(const Boot& boot) : status_(boot) { load_nccl(); }

  // NCCL connects two ranks when they first talk, and a captured kernel would outlive its epoch.
  void issue(Opcode opcode, Reader fields, const Call& call) override {
    if (!may_synchronize(call)) return;
    if (opcode == Opcode::connect) return connect(Connect::read(fields), call);
    // Other ranks must not get what a failed command of this job has left behind.
    call.stream.synchronize();
    if (call.report.failed()) return;
    const WireCollective command(fields);
    const auto found = worlds_.find(command.world);
    if (found == worlds_.end()) throw epoch_ended.error(0, 1);
    found->second.issue(command.exchanges, stream_of(call).handle());
    status_.check(call, view_at(&found->second.board().ended, DType::i64, {1}), epoch_ended);
  }

 private:
  void connect(const Connect& command, const Call& call) {
    call.stream.synchronize();
    const Connect::Terms& terms = command.terms;
    if (terms.one_host) keep_nccl_on_loopback();
    if (auto old = worlds_.extract(terms.world); old && terms.phase == Connect::Phase::leave)
      old.mapped().finish();
    if (terms.phase == Connect::Phase::join) worlds_.try_emplace(terms.world, command);
    if (terms.phase == Connect::Phase::prepare && terms.rank == 0)
      command.noticeboard().address = new_nccl_address();
  }

  StatusWords status_;
  std::map<std::uint64_t, Communicator> worlds_;
};

}  // namespace

std::unique_ptr<LibraryActor> start_collective(const Boot& boot) {
  return std::make_unique<CollectiveActor>(boot);
}

}  // namespace outlive::detail::cuda
