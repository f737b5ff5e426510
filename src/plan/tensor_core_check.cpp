#include "plan/tensor_core_check.hpp"

#include <algorithm>

#include "codegen/own_source.hpp"
#include "core/internals.hpp"
#include "device/internal_memory.hpp"
#include "device/runtime.hpp"
#include "os/process.hpp"
#include "plan/known_answers.hpp"

namespace outlive::detail {
namespace {

bool gives_known_answers(const Device& device) {
  std::vector<KnownAnswer> answers = measured_answers();
  std::ranges::copy(computed_answers(), std::back_inserter(answers));
  if (environment("OUTLIVE_FAIL_TENSOR_CORE_CHECK") == "1") answers.back().sum += 1;
  const std::span bytes(reinterpret_cast<const unsigned char*>(answers.data()),
                        answers.size() * sizeof(KnownAnswer));

  // The job reads only its own upload, so it is run again after another's fault.
  const View table = internal_scratch(device, DType::u8, {bytes.size()});
  const View verdicts = internal_scratch(device, DType::u8, {answers.size()});
  Job job;
  job.upload(table, bytes);
  job.add(jit::Launch{
      .kernel = device.compile(own_source("known_answer.cuh", "check_known_answers")).get(),
      .grid = answers.size(),
      .block = 128,
      .arguments = {table, jit::out(verdicts)},
      .trusted = true});
  const auto right = job.download<unsigned char>(verdicts);
  device.submit(std::move(job));
  return std::ranges::count(right.get(), 0) == 0;
}

}  // namespace

bool tensor_cores_follow_the_rule(const Device& device) {
  // Threads that race here each run the check, since no lock may be held while waiting for a job.
  std::atomic<std::optional<bool>>& known = Internals::runtime(device).tensor_cores_passed();
  if (!known.load()) known = gives_known_answers(device);
  return known.load() == true;
}

}  // namespace outlive::detail
