// Extents, and the operations that take functions, in the interpreter.

#include <gmock/gmock.h>

#include "autodiff/cases/cases.hpp"
#include "support/errors.hpp"
#include "support/same_bits.hpp"

namespace outlive::test {
namespace {

TEST(Extents, ArithmeticAgreesWithThatOfTheirValuesAndStaysInItsBounds) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const std::map<std::string, std::int64_t> at{{"m", 1 + random() % 9}, {"n", 3 + random() % 40}};
    std::vector<std::pair<Extent, std::int64_t>> made{{Extent::dynamic("m", 9), at.at("m")},
                                                      {Extent::dynamic("n", 42, 3), at.at("n")}};
    for (int step = 0; step < 4; ++step) {
      const auto [a, left] = made[random() % made.size()];
      const auto [b, right] = made[random() % made.size()];
      const auto number = static_cast<std::int64_t>(1 + random() % 7);
      const std::int64_t rest = (left % number + number) % number;
      switch (random() % 6) {
        case 0: made.emplace_back(a + b, left + right); break;
        case 1: made.emplace_back(a - b * number, left - right * number); break;
        case 2:
          made.emplace_back(a * made[0].first + number, left * made[0].second + number);
          break;
        case 3: made.emplace_back(a / number, (left - rest) / number); break;
        case 4: made.emplace_back(a % number, rest); break;
        default: made.emplace_back(a * (made[1].first + 1) / (made[1].first + 1), left);
      }
      const auto& [extent, value] = made.back();
      ASSERT_EQ(extent.at(at), value) << to_string(extent);
      ASSERT_TRUE(extent.least() <= value && value <= extent.most()) << to_string(extent);
    }
  }
}

TEST(Extents, EqualArithmeticIsEqualAndMistakesAreNamed) {
  const Extent m = Extent::dynamic("m", 9);
  const Extent n = Extent::dynamic("n", 20);
  EXPECT_EQ((m + 1) * (n - 1), n * m - m + n - 1);
  EXPECT_EQ(to_string(4 * m * n / (2 * n) - 1), "2 * m - 1");
  EXPECT_EQ((m * n - m).least(), 0);
  EXPECT_EQ(Extent::dynamic("one", 3, 3), 3);
  EXPECT_TRUE(throws([&] { m / n; }, ErrorKind::unsupported, {"does not divide"}));
  EXPECT_TRUE(
      throws([&] { Extent::dynamic("a); trap(", 3); }, ErrorKind::invalid_argument, {"letters"}));
  EXPECT_TRUE(
      throws([&] { Extent::dynamic("n", 3, 0); }, ErrorKind::invalid_argument, {"from 0 to 3"}));

  Tape tape;
  const Value x = tape.input("x", DType::f32, {m, n});
  EXPECT_TRUE(throws([&] { x.shape(); }, ErrorKind::unsupported, {"[m, n]"}));
  EXPECT_TRUE(throws([&] { x + transpose(x); }, ErrorKind::invalid_argument, {"do not broadcast"}));
  EXPECT_TRUE(throws([&] { slice(x, 0, 1, m); }, ErrorKind::invalid_argument, {"may be empty"}));
  EXPECT_TRUE(
      throws([&] { slice(x, 0, 0, 2); }, ErrorKind::invalid_argument, {"does not lie along"}));
  EXPECT_TRUE(throws([&] { tape.input("y", DType::f32, {Extent::dynamic("m", 8)}); },
                     ErrorKind::invalid_argument, {"two ranges"}));
}

// An input for one member of a batch. Integers stay in their range.
Value varied(const OpCase& each, const Value& input, int member) {
  if (input.dtype() == DType::f64) return input * (1 + member / 8.0);
  if (input.rank() > 0 && member == 1) return flip(input, -1);
  return each.name == "cond_true" ? input * (member % 2) : input;
}

// The members differ in the inputs whose bit is set in `varying`.
void expect_vmap_like_a_loop(const OpCase& each, unsigned varying) {
  constexpr int members = 3;
  Tape tape;
  std::array<Values, members> arguments;
  Values batches;
  for (std::size_t i = 0; i < each.inputs.size(); ++i) {
    const Value input = constant(tape, each.inputs[i]);
    const bool varies = (varying >> i & 1U) != 0;
    Values versions;
    for (int member = 0; member < members; ++member) {
      versions.push_back(varies ? varied(each, input, member) : input);
      arguments.at(member).push_back(versions.back());
    }
    if (varies) batches.push_back(stack(versions));
  }
  const auto with_gradient = [&](Values given) {
    given[0] = given[0] * 1;
    const Value y = each.function(given);
    return Values{y, grad(sum(sin(y)), given[0])};
  };
  const auto of_one = [&](const Values& mapped) {
    Values given = arguments[0];
    for (std::size_t i = 0, next = 0; i < given.size(); ++i) {
      if ((varying >> i & 1U) != 0) given[i] = mapped[next++];
    }
    return given;
  };
  Values got = vmap([&](const Values& mapped) { return with_gradient(of_one(mapped)); }, batches);
  std::array<Values, 2> looped;
  for (const Values& given : arguments) {
    for (std::size_t i = 0; const Value& result : with_gradient(given))
      looped.at(i++).push_back(result);
  }
  Values wanted{stack(looped[0]), stack(looped[1])};
  if ((varying & 1U) != 0) {
    const Value y = vmap(
        [&](const Values& mapped) { return Values{each.function(of_one(mapped))}; }, batches)[0];
    got.push_back(grad(sum(sin(y)), batches[0]));
    wanted.push_back(wanted[1]);
  }
  const Network network = std::move(tape).finish();
  const std::vector ours = network.interpret(got, {});
  const std::vector theirs = network.interpret(wanted, {});
  for (std::size_t i = 0; i < 2; ++i) EXPECT_TRUE(same_bits(ours[i], theirs[i])) << i;
  if (ours.size() == 2) return;
  EXPECT_THAT(ours[2].to<double>(),
              testing::Pointwise(testing::DoubleNear(1e-12), theirs[2].to<double>()));
}

TEST(Vmap, EachOpAndItsGradientGiveWhatALoopGives) {
  for (const OpCase& each : op_cases()) {
    for (unsigned varying = 1; !each.at_edges && varying < 1U << each.inputs.size(); ++varying) {
      SCOPED_TRACE(each.name + " with the inputs " + std::to_string(varying));
      expect_vmap_like_a_loop(each, varying);
    }
  }
}

Value power_past(const Value& x, double limit) {
  return while_loop([&](const Values& state) { return state[0] < limit; },
                    [&](const Values& state) { return Values{state[0] * x}; }, {x})[0];
}

TEST(Loops, EachMemberOfABatchStopsByItselfAndTangentsGoAlong) {
  Tape tape;
  const Value x = constant(tape, std::vector{2.0, 3.0, 50.0});
  const Value y = vmap([](const Values& one) { return Values{power_past(one[0], 20)}; }, {x})[0];
  const Value slopes = jvp({y}, {x}, {filled(tape, DType::f64, {3}, 1)})[0];
  const Value gradient = grad(sum(y), x);
  const Network network = std::move(tape).finish();
  const std::vector found = network.interpret({y, slopes}, {});
  EXPECT_THAT(found[0].to<double>(), testing::ElementsAre(32, 27, 50));
  EXPECT_THAT(found[1].to<double>(), testing::ElementsAre(5 * 16, 3 * 9, 1));
  EXPECT_TRUE(
      throws([&] { network.interpret({gradient}, {}); }, ErrorKind::unsupported, {"use scan"}));
}

TEST(Loops, MistakesAreNamedAndLeaveTheTapeUsable) {
  Tape tape;
  const Value x = constant(tape, std::vector{1.0, 2.0});
  const auto going = [](const Values& state) { return sum(state[0]) < 9; };
  EXPECT_TRUE(throws(
      [&] { while_loop(going, [](const Values& state) { return Values{sum(state[0])}; }, {x}); },
      ErrorKind::invalid_argument, {"it carries (f64[2]), but the body gives (f64[])"}));
  EXPECT_TRUE(throws([&] { cond(x > 0, [&] { return Values{x}; }, [&] { return Values{x}; }); },
                     ErrorKind::invalid_argument, {"one boolean"}));
  Value inner;
  const Value y =
      while_loop(going, [&](const Values& state) { return Values{inner = state[0] * 2}; }, {x})[0];
  const Network network = std::move(tape).finish();
  EXPECT_THAT(network.interpret({y}, {})[0].to<double>(), testing::ElementsAre(4, 8));
  EXPECT_TRUE(throws([&] { network.interpret({inner}, {}); }, ErrorKind::invalid_argument,
                     {"a function given to while_loop"}));
}

}  // namespace
}  // namespace outlive::test
