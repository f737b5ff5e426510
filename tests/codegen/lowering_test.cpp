// What a tape is lowered to, as the IR prints it.

#include <gmock/gmock.h>

#include "codegen/ir/print.hpp"
#include "codegen/lower/lower.hpp"

namespace outlive::detail::codegen {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string lowered(const std::function<Value(Tape&, const Value&)>& function,
                    const Shape& shape = {4, 8}) {
  Tape tape;
  const Value x = tape.input("x", DType::f32, shape);
  const Entry entry{{x}, {function(tape, x)}};
  const Network network = std::move(tape).finish();
  const Target target{{.backend = Backend::cuda}, {}, [](Library /*library*/) { return ""; }};
  return print(lower(Schedule(network, entry, "compile"), target));
}

TEST(Lowering, RepeatedWorkIsOneNode) {
  EXPECT_EQ(lowered([](Tape&, const Value& x) { return sum(exp(x) * exp(x), {1}); }),
            R"(%0: f32[32] = given "x" [4, 8]
%1: f32[32] = exp (%0)
%2: f32[32] = multiply (%1, %1)
%3: f32[4] = rows add columns=8 (%2)
output %3
)");
}

TEST(Lowering, ViewsThatCancelLeaveNoNode) {
  EXPECT_EQ(lowered([](Tape&, const Value& x) { return transpose(transpose(x)); }),
            "%0: f32[32] = given \"x\" [4, 8]\noutput %0\n");
}

TEST(Lowering, WhatIsKnownIsComputedBeforeTheRun) {
  const std::string listing = lowered([](Tape& tape, const Value& x) {
    return x * sqrt(constant(tape, Tensor::filled(DType::f32, {}, 16)));
  });
  EXPECT_THAT(listing, HasSubstr("f32[32] = literal 4\n"));
  EXPECT_THAT(listing, Not(HasSubstr("sqrt")));
}

TEST(Lowering, AnIndexThatIsClampedToADynamicAxisNeedsNoCheck) {
  const auto clamped_to = [](std::int64_t below) {
    return lowered([=](Tape&, const Value& x) {
      const Extent rows = extent_from(cast(sum(x), DType::i64), 4);
      const Value places = minimum(maximum(cast(x, DType::i64), 0), value_of(x, rows - below));
      return gather(slice(x, 0, 0, rows), places);
    });
  };
  EXPECT_THAT(clamped_to(1), Not(HasSubstr("check the indices")));
  EXPECT_THAT(clamped_to(0), HasSubstr("check the indices"));
}

TEST(Lowering, ALibrarysProductTakesItsBiasUnlessAnotherReadsIt) {
  const auto layer = [](bool read_twice) {
    return lowered(
        [=](Tape& tape, const Value& x) {
          const Value product = matmul(x, x);
          const Value biased = product + tape.state("bias", Tensor::filled(DType::f32, {1024}));
          return read_twice ? biased * product : biased;
        },
        {1024, 1024});
  };
  EXPECT_THAT(layer(false), testing::AllOf(HasSubstr("+ bias"), Not(HasSubstr("= add"))));
  EXPECT_THAT(layer(true), testing::AllOf(Not(HasSubstr("+ bias")), HasSubstr("= add")));
}

}  // namespace
}  // namespace outlive::detail::codegen
