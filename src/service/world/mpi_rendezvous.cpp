#include "core/format.hpp"
#include "os/process.hpp"
#include "service/world/mpi.hpp"
#include "service/world/rendezvous.hpp"

namespace outlive::detail {
namespace {

class MpiRendezvous final : public Rendezvous {
 public:
  explicit MpiRendezvous(const Launch& launch) {
    rank = mpi_.rank();
    size = mpi_.size();
    host = host_name();
    const std::string announced = environment(launch.sign);
    if (std::to_string(launch.sign_is_size ? size : rank) != announced || size > max_ranks) {
      raise(
          ErrorKind::unavailable,
          "the launcher has set {}={}, MPI sees rank {} of {}, and a World holds {}; does {} suit "
          "the launcher (OUTLIVE_MPI names another), and has srun the right --mpi?",
          launch.sign, announced, rank, size, max_ranks, mpi_.path());
    }
  }

  std::vector<Card> gather(const Card& own) override {
    std::vector<Card> all(size);
    mpi_.gather(&own, all.data(), sizeof own);
    return all;
  }

 private:
  Mpi mpi_;
};

}  // namespace

std::unique_ptr<Rendezvous> mpi_rendezvous(const Launch& launch) {
  return std::make_unique<MpiRendezvous>(launch);
}

}  // namespace outlive::detail
