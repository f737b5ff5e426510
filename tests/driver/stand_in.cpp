#include "driver/stand_in.hpp"

#include <dlfcn.h>

#include <fstream>

namespace outlive::test {
namespace {

std::string library_path_with_stand_in() {
  const std::string rest = environment_variable("LD_LIBRARY_PATH");
  return built("lib/stand-in") + (rest.empty() ? "" : ":" + rest);
}

}  // namespace

OverStandIn::OverStandIn()
    : machine_variable_("STAND_IN_DRIVER", directory()),
      library_path_("LD_LIBRARY_PATH", library_path_with_stand_in()),
      visible_devices_("CUDA_VISIBLE_DEVICES", "0,1,2,3"),
      mps_directory_("CUDA_MPS_PIPE_DIRECTORY", directory()) {
  // The loader has already read this process's path, but it prefers a library that is loaded.
  for (const char* library : {"lib/stand-in/libcuda.so.1", "lib/stand-in/libnvidia-ml.so.1"}) {
    if (::dlopen(built(library).c_str(), RTLD_NOW) == nullptr)
      throw std::runtime_error(::dlerror());  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  }
}

void OverStandIn::set(const std::string& setting, std::int64_t value) const {
  std::ofstream(directory() / "draft") << value << '\n';
  std::filesystem::rename(directory() / "draft", directory() / setting);
}

void OverStandIn::unset(const std::string& setting) const {
  std::filesystem::remove(directory() / setting);
}

void OverStandIn::break_all_contexts(CUresult error) const {
  std::ofstream(directory() / "faults-0", std::ios::app) << std::to_string(error) + '\n';
}

std::vector<std::int64_t> OverStandIn::record(const std::string& name) const {
  std::ifstream file(directory() / name);
  std::vector<std::int64_t> numbers;
  for (std::int64_t number = 0; file >> number;) numbers.push_back(number);
  return numbers;
}

std::size_t OverStandIn::contexts_made(int card) const {
  return record("contexts-" + std::to_string(card)).size();
}

Future<std::vector<int>> OverStandIn::start_bystander(const Device& gpu) const {
  const Buffer<int> values = gpu.alloc<int>(3);
  Job job;
  job.upload(values, std::vector{1, 2, 3});
  job.add(trusted(delay(gpu, 0ms)));
  auto answer = job.download(values);
  const std::size_t earlier = record("delays").size();
  set("hang", 1);
  gpu.submit(std::move(job));
  EXPECT_TRUE(eventually([&] { return record("delays").size() > earlier; }));
  return answer;
}

}  // namespace outlive::test
