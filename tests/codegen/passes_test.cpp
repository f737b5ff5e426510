#include <gmock/gmock.h>

#include "codegen/emulation.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

std::string printed_while_compiling() {
  Tape tape;
  const Value x = tape.input("x", DType::f32, {8, 8});
  const Value e = exp(matmul(x, x));
  const Entry entry{{x}, {matmul(e / reshape(sum(e, {1}), {8, 1}), x)}};
  const Network network = std::move(tape).finish();
  testing::internal::CaptureStderr();
  gpu_blueprint(network, entry, Numerics::exact);
  return testing::internal::GetCapturedStderr();
}

// The architecture page shows this function.
TEST(Passes, EachPrintsWhatItHasDecidedIfAsked) {
  EXPECT_EQ(printed_while_compiling(), "");
  const ScopedVariable asking("OUTLIVE_PRINT_IR", "1");
  const std::string printed = printed_while_compiling();
  EXPECT_THAT(printed, testing::StartsWith("// After lower\n%0: f32[64] = given \"x\" [8, 8]\n"));
  EXPECT_THAT(printed, testing::EndsWith(R"(// After stages
%0: f32[64] = given "x" [8, 8]  // in input 0
%1: f32[64] = product batch=1 m=8 k=8 n=8 parts=1 (%0, %0)  // root, group 0, in the arena, stage 0
%2: f32[64] = exp (%1)
%3: f32[8] = rows add columns=8 (%2)  // root, group 1, stage 1
%4: f32[64] = view [I(U(i) / 8)] (%3)
%5: f32[64] = divide (%2, %4)  // root, group 1, in the arena, over %1, stage 1
%6: f32[64] = product batch=1 m=8 k=8 n=8 parts=1 (%5, %0)  // root, group 3, in output 0, stage 2
output %6
)"));
}

}  // namespace
}  // namespace outlive::test
