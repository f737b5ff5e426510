#include <gmock/gmock.h>

#include <fstream>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

using testing::ElementsAre;
using Floats = std::vector<float>;

class Custom : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Custom);

custom::Function function(const Device& device, const std::string& symbol) {
  return device.function(built("lib/liboutlive-test-functions.so"), symbol);
}

TEST_P(Custom, AFunctionIsOrderedRecordedAndReloadedLikeAnyCommand) {
  const Device device = open();
  const View x = device.alloc<float>(3);
  const View y = device.alloc<float>(3);
  const View source = device.upload(Floats{1, 2, 3}, sealed);
  const custom::Call rotate{.function = function(device, "rotate"),
                            .inputs = {x.slice(0, 2, -1, -1)},
                            .outputs = {y},
                            .parameters = custom::pack(1)};
  device.submit(job_of(delay_on(device, x), Copy{source, x}));
  device.submit(rotate);
  EXPECT_THAT(device.download<float>(y).get(), ElementsAre(2, 1, 3));

  const Graph graph = device.record(job_of(Copy{source, x}, rotate));
  EXPECT_TRUE(job_of(graph).replayable());
  kill_worker(device);
  for (int launch = 0; launch < 2; ++launch) {
    device.submit(graph).get();
    EXPECT_THAT(device.download<float>(y).get(), ElementsAre(2, 1, 3));
  }
  EXPECT_EQ(device.load().graphs_launched > 0, on_gpu());
}

TEST_P(Custom, OneThatWaitsForItsStreamRunsAtEachLaunchWhetherOrNotItSaysSo) {
  const Device& device = shared();
  for (const bool declared : {true, false}) {
    const View x = device.alloc<float>(1);
    const custom::Call increment{
        .function = function(device, "increment"), .updates = {x}, .uses_host = declared};
    const Graph graph = device.record(job_of(blas::Scal{x, 2}, increment, blas::Scal{x, 3}));
    for (int launch = 0; launch < 3; ++launch) device.submit(graph);
    EXPECT_THAT(device.download<float>(x).get(), ElementsAre(129));
  }
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Custom, ACallableSeesItsOperandsInProcess) {
  const Device device = open({.isolation = Isolation::in_process});
  const View x = device.alloc(DType::i64, {2, 3}).transpose();
  int calls = 0;
  const auto inspect = [&](const custom::Context& context) {
    ++calls;
    EXPECT_EQ(context.backend, device.info().backend);
    EXPECT_EQ(context.stream != nullptr, on_gpu());
    EXPECT_TRUE(context.inputs.empty() && context.outputs.empty());
    EXPECT_EQ(context.updates[0].dtype, DType::i64);
    EXPECT_EQ(Shape(context.updates[0].shape), x.shape());
    EXPECT_EQ(Shape(context.updates[0].strides), x.strides());
    EXPECT_EQ(context.unpack<double>(), 0.5);
  };
  const custom::Call call{.function = device.function("inspect", inspect),
                          .updates = {x},
                          .parameters = custom::pack(0.5)};
  // However often a job repeats, the function is called.
  for (int i = 0; i < 5; ++i)
    device.submit(job_of(call, call, call, call, call, call, call, call)).get();
  EXPECT_EQ(calls, 40);
}

TEST_P(Custom, AFailureCostsItsJobAndIsNamed) {
  const Device& device = shared();
  const View y = device.alloc<float>(1);
  const auto call = [&](const custom::Function& called) {
    return device.submit(
        custom::Call{.function = called, .inputs = {device.alloc<float>(1)}, .outputs = {y}});
  };
  EXPECT_TRUE(fails(call(function(device, "complain")), ErrorKind::library_error,
                    {"complain", "not today"}));
  EXPECT_TRUE(fails(device.download<float>(y), ErrorKind::library_error, {"not today"}));
  EXPECT_TRUE(fails(call(function(device, "rotate")), ErrorKind::library_error, {"another size"}));
  EXPECT_TRUE(
      fails(call(function(device, "absent")), ErrorKind::unavailable, {"exports no absent"}));
  const TemporaryDirectory directory;
  const std::string junk = directory.path() / "junk.so";
  std::ofstream(junk) << "not a library";
  EXPECT_TRUE(fails(call(device.function(junk, "rotate")), ErrorKind::unavailable, {"junk.so"}));
  EXPECT_EQ(device.health().generation, 0);
}

TEST_P(Custom, ACrashCostsAWorkerAndNotTheCaller) {
  const Device device = open();
  const custom::Call crash{.function = function(device, "crash"),
                           .updates = {device.alloc<float>(1)}};
  EXPECT_TRUE(fails(device.submit(crash), on_gpu() ? ErrorKind::device_lost : ErrorKind::fault));
  Request request(device, sealed_weights(device), 1);
  device.submit(std::move(request.job));
  EXPECT_EQ(request.answer.get(), request.expected);
}

TEST_P(Custom, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View x = device.alloc<float>(2);
  const custom::Function rotate = function(device, "rotate");
  EXPECT_REFUSED(device.function("no/such.so", "rotate"), "no file", "no/such.so");
  EXPECT_REFUSED(device.function("lambda", [](const custom::Context&) {}), "in_process");
  EXPECT_REFUSED(device.submit(custom::Call()), "empty");
  EXPECT_REFUSED(device.submit(custom::Call{rotate, {x}, {x}}), "overlaps");
  EXPECT_REFUSED(device.submit(custom::Call{rotate, {}, {device.seal(x)}}), "sealed");
  EXPECT_REFUSED(device.submit(custom::Call{.function = rotate,
                                            .parameters = std::vector<std::byte>(5 << 20)}),
                 "too long");
}

TEST_P(Custom, AmongManyOperandsOnlyAnOutputThatOverlapsIsRefused) {
  const Device& device = shared();
  const View x = device.alloc<float>(200);
  custom::Call many{function(device, "rotate")};
  for (int i = 0; i < 50; ++i) {
    many.inputs.push_back(x.slice(0, 150 + i, 200));
    many.outputs.push_back(x.slice(0, 100 - i, 101 - i));
  }
  Job().add(many);
  // It begins before its rival, with it, or within it.
  for (const View& output : {x.slice(0, 0, 52), x.slice(0, 70, 71), x.slice(0, 199, 200)}) {
    custom::Call bad = many;
    bad.updates = {output};
    EXPECT_REFUSED(Job().add(bad), "overlaps");
  }
  many.inputs.push_back(x.slice(0, 0, 52));
  EXPECT_REFUSED(Job().add(many), "the output output overlaps input");
}

}  // namespace
}  // namespace outlive::test
