// Cards that lack a feature which cuda.h makes optional.

#include <gmock/gmock.h>

#include <numeric>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

using testing::Each;
using testing::ElementsAre;

std::vector<int> counting(std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

// Goes once along each path that has a form for some missing feature.
void expect_all_to_work(const Device& gpu) {
  const std::vector<int> large = counting(1 << 18);
  const Buffer<int> weights = gpu.upload(large, sealed);
  EXPECT_EQ(gpu.download(weights).get(), large);

  const Buffer<int> row = gpu.alloc<int>(6);
  gpu.upload(row.slice(0, 1, 6, 2), std::vector{7, 8, 9});
  EXPECT_THAT(gpu.download(row).get(), ElementsAre(0, 7, 0, 8, 0, 9));
  EXPECT_THAT(gpu.download<int>(weights.slice(0, 0, 6, 2)).get(), ElementsAre(1, 3, 5));

  EXPECT_GT(gpu.time(job_of(Fill{row, 1}), {.priority = Priority::high}).get(), 0ns);
  gpu.submit(gpu.record(job_of(Fill{row, 2}, Fill{row.slice(0, 0, 1), 3})));
  EXPECT_THAT(gpu.download(row).get(), ElementsAre(3, 2, 2, 2, 2, 2));
  EXPECT_EQ(gpu.load().graphs_launched, 1);
  EXPECT_EQ(gpu.health().generation, 0);

  EXPECT_TRUE(fails(gpu.submit(delay(gpu, 60s), {.run_limit = 10ms}), ErrorKind::timeout));
  EXPECT_TRUE(fails(gpu.submit(scribble(gpu, row, 0us)), ErrorKind::fault));
  EXPECT_EQ(gpu.download(weights).get(), large);
}

std::string setting_of(const testing::TestParamInfo<const char*>& each) { return each.param; }

// NOLINTNEXTLINE(misc-multiple-inheritance): that is how GoogleTest adds a parameter.
class WorksWithout : public OverStandIn, public testing::WithParamInterface<const char*> {};

TEST_P(WorksWithout, TheFeature) {
  set(GetParam(), 0);
  expect_all_to_work(Device::open("cuda:0", {.spares = 1}));
}

INSTANTIATE_TEST_SUITE_P(, WorksWithout,
                         testing::Values("READ_ONLY_HOST_REGISTER_SUPPORTED",
                                         "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM",
                                         "CAN_USE_64_BIT_STREAM_MEM_OPS", "MEMORY_POOLS_SUPPORTED",
                                         "STREAM_PRIORITIES_SUPPORTED", "MANAGED_MEMORY",
                                         "grants_addresses"),
                         setting_of);

using Features = OverStandIn;

TEST_F(Features, ACardMayLackAllOfThemAtOnce) {
  for (const char* feature :
       {"READ_ONLY_HOST_REGISTER_SUPPORTED", "CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM",
        "CAN_USE_64_BIT_STREAM_MEM_OPS", "MEMORY_POOLS_SUPPORTED"}) {
    set(feature, 0);
  }
  set("granularity", 64 << 10);
  set("pin_limit", 1 << 20);
  expect_all_to_work(Device::open("cuda:0", {.spares = 1}));
}

TEST_F(Features, ACardWithAllOfThemTakesNoSlowPath) {
  set("cuMemHostGetDevicePointer", CUDA_ERROR_UNKNOWN);
  set("cuLaunchHostFunc", CUDA_ERROR_UNKNOWN);
  set("cuMemAllocAsync", CUDA_ERROR_UNKNOWN);
  expect_all_to_work(Device::open("cuda:0", {.spares = 1}));
  EXPECT_THAT(record("pageable_copies"), testing::IsEmpty());
  EXPECT_THAT(record("refusals"), testing::IsEmpty());
}

TEST_F(Features, AVariableHidesThem) {
  const ScopedVariable hidden("OUTLIVE_HIDE_ATTRIBUTES", "113,122");
  set("cuStreamWriteValue64", CUDA_ERROR_UNKNOWN);
  EXPECT_TRUE(serves(Device::open("cuda:0", {.spares = 0})));
  EXPECT_THAT(record("pageable_copies"), ElementsAre(sizeof(int)));
}

TEST_F(Features, WithoutReadOnlyPinningAStrayKernelCannotReachUploads) {
  set("READ_ONLY_HOST_REGISTER_SUPPORTED", 0);
  const Device gpu = Device::open("cuda:0");
  HostBuffer<int> frame = gpu.pinned<int>(1 << 16);
  std::ranges::fill(frame, 4);
  const Buffer<int> target = gpu.alloc<int>(1 << 16);
  gpu.upload(target, frame).get();
  const jit::Launch stray = scribble(gpu, gpu.alloc<int>(1), 0us);

  const auto bystander = start_bystander(gpu);
  EXPECT_TRUE(fails(gpu.submit(stray), ErrorKind::fault));
  set("hang", 0);
  EXPECT_THAT(bystander.get(), ElementsAre(1, 2, 3));
  EXPECT_GT(record("delays").size(), 1);  // It was replayed.
  gpu.upload(target, frame);
  EXPECT_THAT(gpu.download(target).get(), Each(4));
}

TEST_F(Features, AnUploadThatWaitsForItsStreamHoldsUpNoOtherJob) {
  set("READ_ONLY_HOST_REGISTER_SUPPORTED", 0);
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const std::vector<int> large = counting(1 << 16);
  const Buffer<int> target = gpu.alloc<int>(std::ssize(large));
  set("hang", 1);
  gpu.submit(trusted(delay_on(gpu, target, 0ms)));
  const Future<void> uploaded = gpu.upload(target, large);
  EXPECT_TRUE(serves(gpu));
  EXPECT_FALSE(uploaded.ready());
  set("hang", 0);
  EXPECT_EQ(gpu.download(target).get(), large);
}

TEST_F(Features, WithoutMemoryPoolsAStreamReusesItsWorkspaces) {
  set("MEMORY_POOLS_SUPPORTED", 0);
  set("CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM", 0);  // So that a strided upload needs a workspace.
  const Device gpu = Device::open("cuda:0", {.spares = 0, .stream_policy = StreamPolicy::single});
  const Buffer<int> pairs = gpu.alloc<int>(8);
  for (int i = 0; i < 4; ++i) gpu.upload(pairs.slice(0, i, 8, 4), std::vector{i, 10 + i});
  EXPECT_THAT(gpu.download(pairs).get(), ElementsAre(0, 1, 2, 3, 10, 11, 12, 13));
  EXPECT_EQ(record("allocations").size(), 1);
}

TEST_F(Features, WithoutConditionalNodesTheWorkerRunsALoop) {
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const Buffer<int> turns = gpu.upload(std::vector{3});
  const View more = gpu.alloc<bool>(1);
  const Graph body = gpu.record(
      job_of(jit::Launch{.kernel = kernel(gpu, "count_down"), .arguments = {turns, more}}));
  gpu.submit(gpu.record(job_of(Fill{more, true}, While{more, body, 10}))).get();
  EXPECT_THAT(gpu.download(turns).get(), ElementsAre(0));
}

TEST_F(Features, AGraphThatTheDriverRefusesRunsAsCommands) {
  set("cuGraphInstantiateWithFlags", CUDA_ERROR_OUT_OF_MEMORY);
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const Buffer<int> row = gpu.alloc<int>(2);
  gpu.submit(gpu.record(job_of(Fill{row, 2}, Fill{row.slice(0, 0, 1), 3})));
  EXPECT_THAT(gpu.download(row).get(), ElementsAre(3, 2));
  EXPECT_EQ(gpu.load().graphs_launched, 0);
}

TEST_F(Features, WithoutConcurrentManagedAccessHintsAreIgnored) {
  set("CONCURRENT_MANAGED_ACCESS", 0);
  const Device gpu =
      Device::open("cuda:0", {.isolation = Isolation::in_process, .managed_limit = 2 << 20});
  const Buffer<int> table = gpu.managed<int>(2);
  gpu.submit(job_of(Fill{table, 3}, Advise{table, {.read_mostly = true}},
                    Prefetch{table, Location::device}))
      .get();
  EXPECT_FALSE(gpu.residence(table).get().advice.read_mostly);
  EXPECT_THAT(gpu.download(table).get(), ElementsAre(3, 3));
  EXPECT_TRUE(
      throws([&] { gpu.on_host(table); }, ErrorKind::unsupported, {"concurrent managed access"}));
}

TEST_F(Features, ACooperativeLaunchIsRefusedByName) {
  set("COOPERATIVE_LAUNCH", 0);
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  jit::Launch launch = delay(gpu, 0ms);
  launch.cooperative = true;
  EXPECT_TRUE(fails(gpu.submit(launch), ErrorKind::unsupported, {"cooperative launches"}));
}

TEST_F(Features, TwoCardsTransferWithOrWithoutALink) {
  set("cards", 2);
  const Device origin = Device::open("cuda:0", {.spares = 0});
  const Device target = Device::open("cuda:1", {.spares = 0});
  const std::vector<int> large = counting(2 << 20);
  const Buffer<int> from = origin.upload(large);
  for (const int linked : {1, 0}) {
    set("peer_access", linked);
    const Buffer<int> to = target.alloc<int>(std::ssize(large));
    target.transfer(from, to);
    EXPECT_TRUE(target.download(to).get() == large);
    EXPECT_EQ(origin.load().bytes_downloaded, linked != 0 ? 0 : 8 << 20);
  }
}

TEST_F(Features, WhatTheOpenCannotDoWithoutIsNamed) {
  struct Lack {
    const char* setting;
    std::int64_t value;
    const char* words;
  };
  for (const auto& [setting, value, words] : {
           Lack{"VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED", 0, "virtual memory"},
           Lack{"HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED", 0, "memory that processes share"},
           Lack{"UNIFIED_ADDRESSING", 0, "unified addressing"},
           Lack{"HOST_REGISTER_SUPPORTED", 0, "pinning host memory"},
           Lack{"CAN_MAP_HOST_MEMORY", 0, "mapping host memory"},
           Lack{"MANAGED_MEMORY", 0, "managed_limit must be 0"},
           Lack{"COMPUTE_MODE", CU_COMPUTEMODE_PROHIBITED, "prohibited compute mode"},
           Lack{"granularity", 32 << 20, "granularity of 32"},
           Lack{"address_limit", 1 << 30, "lower memory_limit"},
           Lack{"pin_limit", 0, "pin host memory"},
           Lack{"cuDevicePrimaryCtxRetain", CUDA_ERROR_DEVICE_NOT_LICENSED, "NOT_LICENSED"},
           Lack{"cuDevicePrimaryCtxRetain", CUDA_ERROR_ECC_UNCORRECTABLE, "hardware error"},
       }) {
    set(setting, value);
    EXPECT_TRUE(throws([] { Device::open("cuda:0", {.spares = 0, .managed_limit = 2 << 20}); },
                       ErrorKind::unavailable, {words}));
    unset(setting);
  }
  set("address_limit", 1 << 30);
  EXPECT_TRUE(serves(Device::open("cuda:0", {.spares = 0, .memory_limit = 64 << 20})));
}

}  // namespace
}  // namespace outlive::test
