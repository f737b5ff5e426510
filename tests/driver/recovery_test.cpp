// Faults and the driver's other lasting errors.

#include <gmock/gmock.h>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;

using DriverErrors = OverStandIn;

TEST_F(DriverErrors, ADeviceCopiesAndOutlivesAFault) {
  const Device gpu = Device::open("cuda:0");
  EXPECT_EQ(gpu.info().model, "Stand-in 0");
  const Buffer<int> weights = gpu.upload(std::vector{1, 2, 3, 4}, sealed);
  const Buffer<int> copy = gpu.alloc<int>(4);
  gpu.submit(Copy{weights, copy});
  EXPECT_THAT(gpu.download(copy).get(), ElementsAre(1, 2, 3, 4));
  await_spares(gpu);
  EXPECT_EQ(contexts_made(), 3);

  EXPECT_TRUE(fails(gpu.submit(scribble(gpu, copy, 0us)), ErrorKind::fault, {"ILLEGAL_ADDRESS"}));
  EXPECT_TRUE(fails(gpu.download(copy), ErrorKind::stale_buffer));
  EXPECT_THAT(gpu.download(weights).get(), ElementsAre(1, 2, 3, 4));
  await_spares(gpu);
  EXPECT_EQ(contexts_made(), 4);
  EXPECT_THAT(record("pageable_copies"), testing::IsEmpty());
}

TEST_F(DriverErrors, EachErrorThatAKernelCausesIsAFaultAndIsFree) {
  const Device gpu = Device::open("cuda:0", {.spares = 0, .supervision = {.max_restarts = 0}});
  const jit::Launch trap{.kernel = kernel(gpu, "trap")};
  for (const auto& [error, name] : std::initializer_list<std::pair<CUresult, const char*>>{
           {CUDA_ERROR_CONTAINED, "CONTAINED"},
           {CUDA_ERROR_ASSERT, "ASSERT"},
           {CUDA_ERROR_HARDWARE_STACK_ERROR, "STACK"},
           {CUDA_ERROR_ILLEGAL_INSTRUCTION, "INSTRUCTION"},
           {CUDA_ERROR_MISALIGNED_ADDRESS, "MISALIGNED"},
           {CUDA_ERROR_INVALID_ADDRESS_SPACE, "ADDRESS_SPACE"},
           {CUDA_ERROR_INVALID_PC, "INVALID_PC"},
           {CUDA_ERROR_LAUNCH_FAILED, "LAUNCH_FAILED"},
           {CUDA_ERROR_TENSOR_MEMORY_LEAK, "LEAK"},
           {CUDA_ERROR_LAUNCH_TIMEOUT, "drives a display"}}) {
    set("trap", error);
    EXPECT_TRUE(fails(gpu.submit(trap), ErrorKind::fault, {name}));
  }
  EXPECT_TRUE(serves(gpu));
  EXPECT_EQ(gpu.health().generation, 10);
}

TEST_F(DriverErrors, OtherLastingErrorsAreNamedAndBlameNoJob) {
  const Device gpu = Device::open("cuda:0", {.spares = 0, .supervision = {.max_restarts = 10}});
  const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
  for (const auto& [error, name] : {std::pair{CUDA_ERROR_EXTERNAL_DEVICE, "EXTERNAL_DEVICE"},
                                    {CUDA_ERROR_MPS_CLIENT_TERMINATED, "MPS_CLIENT_TERMINATED"},
                                    {CUDA_ERROR_UNKNOWN, "UNKNOWN"}}) {
    const std::uint64_t generation = gpu.health().generation;
    const auto bystander = start_bystander(gpu);
    break_all_contexts(error);
    ASSERT_TRUE(eventually([&] { return gpu.health().generation > generation; }));
    set("hang", 0);
    EXPECT_THAT(bystander.get(), ElementsAre(1, 2, 3));
    EXPECT_TRUE(is(gpu.health().last_error.value(), ErrorKind::device_lost, {name}));
  }
  EXPECT_THAT(gpu.download(weights).get(), ElementsAre(5));
}

TEST_F(DriverErrors, AHardwareErrorIsNamedAndSpoilsSealedMemory) {
  const Device gpu = Device::open("cuda:0", {.spares = 1});
  const jit::Launch trap{.kernel = kernel(gpu, "trap")};
  for (const auto& [error, name] : {std::pair{CUDA_ERROR_ECC_UNCORRECTABLE, "ECC_UNCORRECTABLE"},
                                    {CUDA_ERROR_NVLINK_UNCORRECTABLE, "NVLINK_UNCORRECTABLE"}}) {
    const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
    const Buffer<int> state = gpu.upload(std::vector{6});
    const Snapshot saved = gpu.snapshot({state});
    await_spares(gpu, 1);
    set("trap", error);
    const Buffer<int> result = gpu.alloc<int>(1);
    EXPECT_TRUE(fails(gpu.submit(job_of(Copy{weights, result}, trap)), ErrorKind::stale_buffer,
                      {"hardware error", name}));
    EXPECT_TRUE(
        is(gpu.health().last_error.value(), ErrorKind::device_lost, {"hardware error", name}));
    EXPECT_TRUE(fails(gpu.download(weights), ErrorKind::stale_buffer, {"hardware error"}));
    EXPECT_TRUE(fails(saved.restore(), ErrorKind::stale_buffer, {"hardware error"}));

    gpu.upload(state, std::vector{7});
    saved.update().get();
    EXPECT_TRUE(fails(gpu.submit(null_store(gpu)), ErrorKind::fault));
    saved.restore().get();
    EXPECT_THAT(gpu.download(state).get(), ElementsAre(7));
  }
}

TEST_F(DriverErrors, AHardwareErrorInAllContextsCostsOneGeneration) {
  const Device gpu = Device::open("cuda:0");
  const auto bystander = start_bystander(gpu);
  ASSERT_TRUE(eventually([&] { return gpu.health().warm_spares == 2; }));
  break_all_contexts(CUDA_ERROR_ECC_UNCORRECTABLE);
  ASSERT_TRUE(eventually([&] { return gpu.health().generation > 0; }));
  set("hang", 0);
  EXPECT_THAT(bystander.get(), ElementsAre(1, 2, 3));
  const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
  await_spares(gpu);
  EXPECT_THAT(gpu.download(weights).get(), ElementsAre(5));
  EXPECT_EQ(gpu.health().generation, 1);
}

TEST_F(DriverErrors, AHardwareErrorThatOneCallReportsCountsToo) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const Buffer<int> weights = gpu.upload(std::vector{5}, sealed);
  gpu.synchronize().get();
  set("cuMemcpyAsync", CUDA_ERROR_ECC_UNCORRECTABLE);
  EXPECT_TRUE(fails(gpu.download(weights), ErrorKind::stale_buffer, {"hardware error"}));
}

TEST_F(DriverErrors, ARefusedCallFailsOnlyItsJob) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const jit::Launch launch = delay(gpu, 0ms);
  set("cuLaunchKernel", CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_TRUE(fails(gpu.submit(launch), ErrorKind::out_of_memory, {"launch"}));
  set("cuModuleLoadData", CUDA_ERROR_NO_BINARY_FOR_GPU);
  EXPECT_TRUE(fails(gpu.submit(null_store(gpu)), ErrorKind::library_error, {"NO_BINARY_FOR_GPU"}));
  EXPECT_TRUE(serves(gpu));
  EXPECT_EQ(gpu.health().generation, 0);
}

TEST_F(DriverErrors, AHungKernelEndsAtItsRunLimitUnderEachCompletionPolicy) {
  set("hang", 1);
  for (const auto policy : {CompletionPolicy::marks, CompletionPolicy::events,
                            CompletionPolicy::host_function, CompletionPolicy::blocking}) {
    const Device gpu = Device::open("cuda:0", {.spares = 0, .completion_policy = policy});
    EXPECT_TRUE(fails(gpu.submit(delay(gpu, 0ms), {.run_limit = 10ms}), ErrorKind::timeout));
    EXPECT_TRUE(fails(gpu.submit(null_store(gpu)), ErrorKind::fault));
    EXPECT_TRUE(serves(gpu));
  }
}

}  // namespace
}  // namespace outlive::test
