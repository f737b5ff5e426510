#include <filesystem>

#include "core/format.hpp"
#include "os/process.hpp"
#include "os/shared_library.hpp"
#include "service/world/rendezvous.hpp"

extern "C" {
int outlive_mpi_begin(int* rank, int* size);
int outlive_mpi_gather(const void* own, void* all, int bytes);
int outlive_mpi_end();
}

namespace outlive::detail {
namespace {

struct Mpi {
  SharedLibrary library{
      "Outlive's part for MPI, which is built where MPI is installed",
      {std::filesystem::path(worker_executable()).replace_filename("outlive-mpi.so")}};
  OUTLIVE_IMPORT(outlive_mpi_begin);
  OUTLIVE_IMPORT(outlive_mpi_gather);
  OUTLIVE_IMPORT(outlive_mpi_end);
};

class MpiRendezvous final : public Rendezvous {
 public:
  MpiRendezvous() {
    host = host_name();
    if (mpi_.outlive_mpi_begin(&rank, &size) != 0)
      raise(ErrorKind::unavailable, "MPI did not start");
  }
  ~MpiRendezvous() override { mpi_.outlive_mpi_end(); }

  std::vector<Card> gather(const Card& own) override {
    std::vector<Card> all(size);
    if (mpi_.outlive_mpi_gather(&own, all.data(), sizeof own) != 0)
      raise(ErrorKind::unavailable, "MPI_Allgather failed");
    return all;
  }

 private:
  Mpi mpi_;
};

}  // namespace

std::unique_ptr<Rendezvous> mpi_rendezvous(const Launch& launch) {
  auto made = std::make_unique<MpiRendezvous>();
  const std::string announced = environment(launch.sign);
  if (std::to_string(launch.sign_is_size ? made->size : made->rank) != announced ||
      made->size > max_ranks) {
    raise(ErrorKind::unavailable,
          "the launcher has set {}={}, MPI sees rank {} of {}, and a World holds {}; is it the MPI "
          "that Outlive was built with, and has srun the right --mpi?",
          launch.sign, announced, made->rank, made->size, max_ranks);
  }
  return made;
}

}  // namespace outlive::detail
