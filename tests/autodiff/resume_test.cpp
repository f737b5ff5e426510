// Starting a network from given parameters.

#include <gmock/gmock.h>

#include "support/backends.hpp"
#include "support/errors.hpp"
#include "support/system.hpp"

namespace outlive::test {
namespace {

Network normed_line_with_adam() {
  Tape tape;
  const nn::Scope scope(tape);
  nn::Pass pass(nn::Pass::Mode::training);
  const Value x = nn::BatchNorm(scope / "norm", 2)(tape.input("x", DType::f32, {4, 2}), pass);
  nn::minimize(tape, sum(nn::Linear(scope / "line", 2, 1)(x)), nn::Adam());
  return std::move(tape).finish();
}

TEST(GivenParameters, MissingNamesAreListedBesideUnusedOnes) {
  const Network network = normed_line_with_adam();
  Parameters given = network.parameters();
  given["norm.running_variance"] = given.at("norm.running_var");
  EXPECT_EQ(network.parameters(given), network.parameters());

  given.erase("norm.running_var");
  EXPECT_REFUSED(network.parameters(given), R"("norm.running_var" is missing)",
                 R"("norm.running_variance")", "`fresh`");
  given.erase("optimizer.line.bias.mean");
  const TemporaryDirectory folder;
  save_checkpoint(folder.path() / "file", given);
  EXPECT_TRUE(throws([&] { load_checkpoint(folder.path() / "file", network); },
                     ErrorKind::invalid_data,
                     {"norm.running_var, optimizer.line.bias.mean", R"("norm.running_variance")"}));
}

TEST(GivenParameters, OnlyThePartsThatAreAskedForStartAfresh) {
  const Network network = normed_line_with_adam();
  Parameters expected = network.parameters();
  expected["line.bias"] = std::vector{7.0F};
  Parameters given = expected;
  std::erase_if(given, [](const auto& each) { return each.first.starts_with("optimizer."); });
  given["optimizer.step"] = std::int64_t{9};
  given["line.weight"] = 1.0F;

  EXPECT_REFUSED(network.parameters(given, {"line.weight"}), "optimizer.line.bias.square");
  EXPECT_REFUSED(network.parameters(given, {"optimizer"}), "line.weight", "f32[1, 2]");
  EXPECT_EQ(network.parameters(given, {"optimizer", "line.weight"}), expected);
  EXPECT_REFUSED(network.parameters(expected, {"optim"}), "optim", "no part");
  EXPECT_REFUSED(network.parameters(expected, {"x"}), "no part");
}

TEST(GivenParameters, InitialContentsAreMadeOnlyWhenNeededAndOnlyOnce) {
  int made = 0;
  Tape tape;
  const Value w =
      tape.parameter("w", DType::f32, {}, [&] { return Tensor(static_cast<float>(++made)); });
  const Network network = std::move(tape).finish();
  const Plan plan = compile(network, {w}, Device::open("cpu", {.spares = 0}));
  EXPECT_EQ(plan.run(plan.load(network.parameters({{"w", 5.0F}}))).get().at(0), 5.0F);
  EXPECT_EQ(made, 0);
  EXPECT_EQ(network.parameters().at("w"), 1.0F);
  EXPECT_EQ(network.reopen().finish().parameters().at("w"), 1.0F);

  Tape wrong;
  EXPECT_REFUSED(wrong.state("s", DType::f32, {2}, nullptr), "empty");
  wrong.state("s", DType::f32, {2}, [] { return Tensor(1.0F); });
  EXPECT_REFUSED(std::move(wrong).finish().parameters(), "must be f32[2]");
}

// No machine could hold a single one of these.
TEST(GivenParameters, LayersAndOptimizersDrawNothingAsTheyAreRecorded) {
  constexpr std::int64_t huge = std::int64_t{1} << 24;
  Tape tape;
  const nn::Scope scope(tape);
  const Value x = tape.input("x", DType::f32, {1, 1, huge});
  nn::Pass pass(nn::Pass::Mode::training);
  const nn::MultiHeadAttention attention(scope / "a", huge, {.cache = Shape{1, huge}});
  const nn::Linear line(scope / "line", huge, huge, {.initializer = nn::xavier_normal()});
  nn::minimize(tape, sum(line(attention(x, pass))), nn::Adam());
  EXPECT_EQ(std::move(tape).finish().variables().size(), 3 * 10 + 3 + 1);
}

TEST(GivenParameters, ADeferredDrawIsThatOfTheInitializer) {
  Tape tape;
  const nn::Initializer xavier = nn::xavier_uniform();
  Tensor at_once;
  nn::Scope(tape).parameter("w", {3, 2}, [&](DType dtype, const Shape& shape, std::uint64_t seed) {
    return at_once = xavier(dtype, shape, seed);
  });
  Tape later;
  nn::Scope(later).parameter("w", {3, 2}, xavier);
  EXPECT_REFUSED(nn::Scope(later).parameter("v", {3}, xavier), "[outputs, inputs");
  EXPECT_EQ(std::move(later).finish().parameters().at("w"), at_once);
}

}  // namespace
}  // namespace outlive::test
