#include "service/world/launch.hpp"

#include <charconv>

#include "core/format.hpp"
#include "os/process.hpp"

namespace outlive::detail {
namespace {

// Open MPI, MPICH and its relatives, MVAPICH, jsrun, horovodrun, srun and Flux. One launcher often
// runs inside another, so those that hand out whole hosts come last. A batch script of Slurm is no
// step, and so is alone.
Launch mpi_launch() {
  for (const char* name :
       {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "JSM_NAMESPACE_SIZE",
        "HOROVOD_SIZE", "SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE"}) {
    if (const std::string size = environment(name); !size.empty())
      return {size == "1" ? Launch::Kind::alone : Launch::Kind::mpi, name};
  }
  // These launchers leave it to MPI to tell the size.
  for (const char* name : {"PMIX_RANK", "PMI_RANK", "PALS_RANKID"}) {
    if (!environment(name).empty()) return {Launch::Kind::mpi, name, /*sign_is_size=*/false};
  }
  return {};
}

}  // namespace

// srun and mpirun often start one torchrun on each host, so torchrun decides where it is present.
// But batch scripts also export WORLD_SIZE for processes that srun or mpirun start.
Launch this_launch() {
  if (environment("TORCHELASTIC_RUN_ID").empty()) {
    if (const Launch mpi = mpi_launch(); mpi.kind == Launch::Kind::mpi) return mpi;
  }
  const std::string size = environment("WORLD_SIZE");
  return {size.empty() || size == "1" ? Launch::Kind::alone : Launch::Kind::torch, "WORLD_SIZE"};
}

bool launched_on_one_host() {
  const Launch launch = this_launch();
  if (launch.kind == Launch::Kind::alone) return true;
  const std::string_view sign = launch.sign;
  if (sign == "SLURM_STEP_NUM_TASKS") return environment("SLURM_STEP_NUM_NODES") == "1";
  for (const auto& [all, local] : {std::pair("WORLD_SIZE", "LOCAL_WORLD_SIZE"),
                                   {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"},
                                   {"PMI_SIZE", "MPI_LOCALNRANKS"}}) {
    if (sign == all) return environment(local) == environment(all);
  }
  return false;
}

std::optional<int> launch_number(const char* name, int least, int most) {
  const std::string value = environment(name);
  if (value.empty()) return std::nullopt;
  int number = 0;
  const char* const last = value.data() + value.size();
  const auto [end, error] = std::from_chars(value.data(), last, number);
  if (error != std::errc() || end != last || number < least || number > most) {
    raise(ErrorKind::unavailable, "the launcher's {} is \"{}\", and must be a number from {} to {}",
          name, value, least, most);
  }
  return number;
}

}  // namespace outlive::detail
