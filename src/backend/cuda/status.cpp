#include "backend/cuda/status.hpp"

#include "backend/cuda/pinning.hpp"

namespace outlive::detail::cuda {

Report report_of(const Call& call) {
  call.reports = true;
  JobStatus& status = *static_cast<JobStatus*>(device_address(call.report.status));
  return {reinterpret_cast<unsigned long long*>(&status.found), Mark::encode(call.report.ticket),
          &status.finding};
}

void StatusWords::check(const Call& call, const View& words, const Diagnosis& diagnosis) {
  scan_.launch(call, OwnKernel::Geometry(),
               StatusScan{.words = device_address(address(words)),
                          .count = words.size(),
                          .wide = element_size(words.dtype()) == 8,
                          .report = report_of(call),
                          .finding = diagnosis.finding()});
}

}  // namespace outlive::detail::cuda
