#pragma once

// What the manual's code takes for granted. Its tests lie outside Outlive's namespace, as users'
// code does.

#include <gmock/gmock.h>

#include <filesystem>
#include <iostream>
#include <numeric>

#include "support/backends.hpp"
#include "support/system.hpp"

namespace ol = outlive;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Manual : public ol::test::OnEachBackend {
 protected:
  void SetUp() override;
  void TearDown() override { std::filesystem::current_path(before_); }

  static ol::View floats(const ol::Shape& shape, const std::vector<float>& elements) {
    return shared().upload(elements).view(shape);
  }
  static ol::View zeros(const ol::Shape& shape) { return shared().alloc(ol::DType::f32, shape); }
  static std::vector<float> read(const ol::View& view, const ol::Device& device = shared()) {
    return device.download<float>(view).get();
  }

  // 0, 1, ...
  static std::vector<float> counting(std::size_t count) {
    std::vector<float> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0.0F);
    return numbers;
  }

  static auto near(const std::vector<float>& expected, float error = 1e-5F) {
    return testing::Pointwise(testing::FloatNear(error), expected);
  }

  // For a block that opens a device of its own, which is the first that the machine has.
  static bool is_first_device() { return on_gpu() == (ol::devices().size() > 1); }

 private:
  std::filesystem::path before_ = std::filesystem::current_path();
  ol::test::TemporaryDirectory directory_;
};
