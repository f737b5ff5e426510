#ifdef OUTLIVE_HAS_CUDA

#include "backend/cuda/kernels/dnn.hpp"
#include "command/dnn/runner.hpp"
#include "core/format.hpp"
#include "support/own_kernels.hpp"

namespace outlive::detail::cuda {
namespace {

namespace pass = math::dnn;

// Each pass is compiled once, in a form and for a card that vary among them.
template <class Argument>
void expect_compiles(ComputeCapability capability, const char* loop, const char* form) {
  const std::string name = text("{}<{}, {}>", loop, decltype(Argument::pass)::name, form);
  EXPECT_EQ(own_parameters_for(capability, own_source("dnn.cuh", name)).at(0).type.size,
            sizeof(Argument))
      << name;
}

TEST(DnnKernels, EachPassCompilesAndTakesWhatTheHostPacks) {
  expect_compiles<DnnMap<pass::Activate>>({7, 5}, "map", "bf16<8>");
  expect_compiles<DnnMap<pass::ActivateBackward>>({12, 0}, "map", "f32<4>");
  expect_compiles<DnnMap<pass::Drop>>({9, 0}, "map", "f64<2>");
  expect_compiles<DnnMap<pass::Mask>>({7, 5}, "map", "f32<4>");
  expect_compiles<DnnMap<pass::Repair>>({9, 0}, "map", "bf16<8>");
  expect_compiles<DnnMap<pass::Repair>>({7, 5}, "map", "f64<2>");
  expect_compiles<DnnMap<pass::Pool>>({12, 0}, "map", "bf16<8>");
  expect_compiles<DnnMap<pass::PoolBackward>>({9, 0}, "map", "f16<8>");
  expect_compiles<DnnFold<pass::Softmax>>({7, 5}, "fold", "f64<2>, true");
  expect_compiles<DnnFold<pass::SoftmaxBackward>>({12, 0}, "fold", "f16<1>, false");
  expect_compiles<DnnFold<pass::Normalize>>({9, 0}, "fold", "bf16<8>, false");
  expect_compiles<DnnFold<pass::NormalizeBackward>>({7, 5}, "fold", "f32<4>, true");
  expect_compiles<DnnFold<pass::SumChannels>>({12, 0}, "fold", "f16<8>, true");
}

}  // namespace
}  // namespace outlive::detail::cuda

#endif
