// All that Outlive asks of MPI. It is a file of its own, which only a launched process loads.

#include <mpi.h>

namespace {
int was_started = 0;
}

extern "C" {

[[gnu::visibility("default")]] int outlive_mpi_begin(int* rank, int* size) {
  MPI_Initialized(&was_started);
  if (was_started == 0 && MPI_Init(nullptr, nullptr) != MPI_SUCCESS) return 1;
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  return MPI_Comm_size(MPI_COMM_WORLD, size);
}

[[gnu::visibility("default")]] int outlive_mpi_gather(const void* own, void* all, int bytes) {
  return MPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

[[gnu::visibility("default")]] int outlive_mpi_end() {
  return was_started == 0 ? MPI_Finalize() : 0;
}
}
