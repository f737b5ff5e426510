#pragma once

// The arguments of the kernels in status.cuh and graph.cuh. Built by the host compiler and by
// NVRTC.

#include "core/finding.hpp"

namespace outlive::detail::cuda {

// Where the device fails a job.
struct Report {
  unsigned long long* found = nullptr;
  unsigned long long ticket = 0;  // As a mark holds it.
  Finding* to = nullptr;

#ifdef __CUDACC_RTC__
  __device__ bool failed() const { return *found == ticket; }

  // The first finding stands, also between branches of a graph. The job's end fences these stores.
  __device__ void fail(const Finding& finding, long long member, long long status) const {
    if (atomicExch(found, ticket) == ticket) return;
    *to = finding;
    to->member = member;
    to->status = status;
  }
#endif
};

struct StatusScan {
  const void* words = nullptr;
  long long count = 0;
  bool wide = false;  // The words have 64 bits, not 32.
  Report report{};
  Finding finding{};
};

// Tells a conditional node whether to run its body.
struct Steering {
  enum class Kind : unsigned char { branch, first_turn, next_turn };

  Kind kind = Kind::branch;
  unsigned long long handle = 0;
  const unsigned char* condition = nullptr;
  int size = 0;
  long long* turns = nullptr;
  long long max_turns = 0;
  Report report{};
  Finding endless{};
};

// A graph's arguments are fixed, so it reports to one place, and each launch passes that on.
struct Forwarding {
  Report from{};
  Report to{};
};

}  // namespace outlive::detail::cuda
