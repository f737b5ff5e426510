#include "service/world/mpi.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "core/format.hpp"
#include "os/process.hpp"

namespace outlive::detail {
namespace {

std::vector<std::string> mpi_candidates() {
  if (const std::string chosen = environment("OUTLIVE_MPI"); !chosen.empty()) return {chosen};

  // A program that uses MPI itself has chosen, by linking it or by loading it as mpi4py does.
  Dl_info linked{};
  if (::dladdr(::dlsym(RTLD_DEFAULT, "PMPI_Init"), &linked) != 0) return {linked.dli_fname};
  std::vector<std::string> names{"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
  for (const std::string& name : names) {
    if (::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) return {name};
  }

  // MPICH's launchers set this variable, and Open MPI's library does not understand them.
  if (!environment("PMI_SIZE").empty()) std::ranges::rotate(names, names.begin() + 1);
  std::vector<std::string> candidates;
  for (const std::string& name : names) {
    // An environment of conda or pip puts mpirun on the PATH, and tells the loader nothing.
    for (const std::string& copy : copies_in(environment("PATH"), "../lib/" + name)) {
      candidates.push_back(copy);
    }
    candidates.push_back(name);
  }
  return candidates;
}

}  // namespace

SharedLibrary load_mpi() try { return {"MPI", mpi_candidates()}; } catch (const Error& error) {
  raise(ErrorKind::unavailable,
        "{}; set OUTLIVE_MPI to the library of the Open MPI or MPICH that suits the launcher",
        error.what());
}

template <class... Arguments>
void Mpi::call(const char* name, Arguments... arguments) const {
  const int code = reinterpret_cast<int (*)(Arguments...)>(library_.symbol(name))(arguments...);
  if (code != 0) raise(ErrorKind::unavailable, "{} of {} failed with code {}", name, path(), code);
}

Mpi::Mpi() : library_(load_mpi()) {
  call("MPI_Initialized", &was_started_);
  if (was_started_ == 0) call("MPI_Init", nullptr, nullptr);
  if (library_.find("ompi_mpi_comm_world") == nullptr) return;
  // Open MPI's handles are addresses, which it looks up by their fixed numbers in Fortran.
  world_ = reinterpret_cast<Handle (*)(int)>(library_.symbol("MPI_Comm_f2c"))(0);
  byte_ = reinterpret_cast<Handle (*)(int)>(library_.symbol("MPI_Type_f2c"))(1);
}

Mpi::~Mpi() {
  if (was_started_ == 0) reinterpret_cast<int (*)()>(library_.find("MPI_Finalize"))();
}

int Mpi::rank() const {
  int rank = 0;
  call("MPI_Comm_rank", world_, &rank);
  return rank;
}

int Mpi::size() const {
  int size = 0;
  call("MPI_Comm_size", world_, &size);
  return size;
}

void Mpi::gather(const void* own, void* all, int bytes) const {
  call("MPI_Allgather", own, bytes, byte_, all, bytes, byte_, world_);
}

}  // namespace outlive::detail
