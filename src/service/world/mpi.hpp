#pragma once

#include <cstdint>

#include "os/shared_library.hpp"

namespace outlive::detail {

// The library, which this does not start. Throws `unavailable`.
SharedLibrary load_mpi();

// All that Outlive asks of MPI. The library is loaded at run time, so one build serves Open MPI and
// all that have MPICH's binary interface, such as Intel MPI and MVAPICH.
class Mpi {
 public:
  // Starts MPI, and the destructor ends it, unless the program has started it itself. Throws
  // `unavailable`.
  Mpi();
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;
  ~Mpi();

  int rank() const;
  int size() const;

  // Fills `all` with the `bytes` at `own` of each rank in turn.
  void gather(const void* own, void* all, int bytes) const;

  // The file that was loaded.
  std::string path() const { return library_.path(); }

 private:
  // A pointer in Open MPI and an int in MPICH. A call passes either in one word.
  using Handle = std::uintptr_t;

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const;

  SharedLibrary library_;
  int was_started_ = 0;
  Handle world_ = 0x44000000;  // MPICH's MPI_COMM_WORLD and MPI_BYTE.
  Handle byte_ = 0x4c00010d;
};

}  // namespace outlive::detail
