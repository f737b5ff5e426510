#include "plan/known_answers.hpp"

#include <gtest/gtest.h>

#include <algorithm>

namespace outlive::detail {
namespace {

TEST(KnownAnswers, TheRuleGivesWhatWasMeasured) {
  for (int number = 0; const KnownAnswer& known : measured_answers()) {
    EXPECT_TRUE(known.is(sum_by_rule(known))) << "answer " << number << ": " << sum_by_rule(known);
    ++number;
  }
}

TEST(KnownAnswers, ManyComputedOnesTellTheRuleFromASumThatIsRoundedOnce) {
  const std::vector<KnownAnswer> all = computed_answers();
  const auto differs = [](const KnownAnswer& known) {
    double sum = known.accumulator;
    for (int i = 0; i < math::tensor_run_length; ++i)
      sum += math::load(known.type, &known.a[i]).real * math::load(known.type, &known.b[i]).real;
    return !known.is(static_cast<float>(sum));
  };
  EXPECT_GT(std::ranges::count_if(all, differs), std::ssize(all) / 3);
}

}  // namespace
}  // namespace outlive::detail
