#include <gmock/gmock.h>

#include "support/system.hpp"
#include "toolchain/compiler.hpp"
#include "toolchain/signature.hpp"

#ifdef OUTLIVE_HAS_CUDA
#include "support/own_kernels.hpp"
#endif

namespace outlive::detail {
namespace {

#ifdef OUTLIVE_HAS_CUDA

TEST(Nvrtc, SignaturesAreRead) {
  const auto parameters =
      parameters_for({9, 0}, {.code = "#include <cuda_fp16.h>\nstruct Opaque;\ntemplate <class T> "
                                      "__global__ void k(const T* __restrict__ in, "
                                      "float4* out, __half scale, Opaque* rest, short n) {}",
                              .name = "k<double>"});
  std::vector<std::string> descriptions;
  descriptions.reserve(parameters.size());
  for (const Parameter& each : parameters) {
    descriptions.push_back(each.title + (each.points_to_const ? " const " : " ") +
                           each.type.name() + (each.is_pointer ? "*" : ""));
  }
  EXPECT_THAT(
      descriptions,
      testing::ElementsAre("argument 1 (in) const f64*", "argument 2 (out) a class of 16 bytes*",
                           "argument 3 (scale) a class of 2 bytes",
                           "argument 4 (rest) a class of 0 bytes*", "argument 5 (n) i16"));
}

#endif

}  // namespace
}  // namespace outlive::detail
