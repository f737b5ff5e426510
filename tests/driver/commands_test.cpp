// The host's side of the commands that are decomposed into generated kernels.

#include <gmock/gmock.h>

#include <fstream>

#include <outlive/dnn.hpp>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

class DecomposedCommands : public OverStandIn {
 protected:
  std::vector<std::string> launches() const {
    std::ifstream file(directory() / "launches");
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }
};

// The command leaves the dispatcher to compile its kernels. Had it launched one before that, the
// other thread would launch it again.
TEST_F(DecomposedCommands, LaunchEachKernelOnceThoughTheyMoveToCompile) {
  set("record_launches", 1);
  const Device gpu = Device::open("cuda:0", {.spares = 0});
  const auto array = [&](const Shape& shape) { return gpu.alloc(DType::f32, shape); };
  dnn::RmsNormBackward command{array({8, 64}), array({8, 64}), array({8, 64})};
  const Result<void> first = gpu.submit(command).result();
  if (!first && first.error().kind() == ErrorKind::unavailable)
    GTEST_SKIP() << first.error().what();
  command.dweight = array({64});
  gpu.submit(command).get();
  using testing::HasSubstr;
  EXPECT_THAT(launches(),
              testing::ElementsAre(HasSubstr("loop_rms_norm_backward"),
                                   HasSubstr("loop_rms_norm_backward"), HasSubstr("loop_norm")));
}

}  // namespace
}  // namespace outlive::test
