#include <gmock/gmock.h>

#include <algorithm>

#include "tensor_fixture.hpp"

namespace outlive::test::tensors {
namespace {

using tensor::Einsum;
using testing::ElementsAre;

struct Case {
  std::string subscripts;
  std::vector<Shape> shapes;
  std::string spelled_out = subscripts;  // With a letter for every axis, and an explicit output.
};

// The definition: a loop over every value of every letter.
class Reference {
 public:
  explicit Reference(const Case& of) : terms_(1) {
    for (const char letter : of.spelled_out) {
      if (letter == ',' || letter == '>') terms_.emplace_back();
      if (letter < 'A') continue;
      if (letters_.find(letter) == std::string::npos) letters_ += letter;
      terms_.back().push_back(letters_.find(letter));
    }
    extents_.assign(letters_.size(), 1);
    std::vector<int> uses(letters_.size());
    for (std::size_t term = 0; term < terms_.size(); ++term) {
      for (std::size_t axis = 0; axis < terms_[term].size(); ++axis) {
        const std::size_t letter = terms_[term][axis];
        if (term == of.shapes.size()) shape.push_back(extents_[letter]);
        if (term < of.shapes.size() && of.shapes[term][axis] == 1) continue;
        if (term < of.shapes.size()) extents_[letter] = of.shapes[term][axis];
        uses[letter] |= 1 << term;
      }
    }
    const auto in_one_operand = [&](int set) {
      return set < 1 << of.shapes.size() && (set & (set - 1)) == 0;
    };
    if (of.shapes.size() > 2 || std::ranges::any_of(uses, in_one_operand)) {
      partial_results_ = 2 * static_cast<int>(of.shapes.size()) - 2;
    }
  }

  std::vector<Expected> expect(const Einsum& command, const std::vector<Operand>& inputs,
                               const Operand& to) const {
    std::vector<Expected> sums(to.values.size());  // With the sum of magnitudes as the tolerance.
    std::vector<std::int64_t> index(extents_.size());
    double count = 0;
    for (bool more = std::ranges::count(extents_, 0) == 0; more; more = step_on(index, extents_)) {
      const auto at = [&](std::size_t term, const Shape& of) {
        std::int64_t offset = 0;
        const std::size_t* letter = terms_[term].data();
        for (const std::int64_t extent : of) offset = offset * extent + index[*letter++] % extent;
        return offset;
      };
      Wide product = 1;
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        product *= Wide(inputs[i].values[at(i, inputs[i].view.shape())]);
      }
      Expected& sum = sums[at(inputs.size(), shape)];
      sum = {sum.value + product, sum.tolerance + std::abs(product)};
      ++count;
    }
    const DType dtype = to.view.dtype();
    const double terms = count / static_cast<double>(std::max<std::size_t>(sums.size(), 1));
    const double steps = terms + 4.0 * static_cast<double>(inputs.size());
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const Wide old = wide(command.beta) * Wide(to.values[i]);
      const Wide value = wide(command.alpha) * sums[i].value + old;
      const long double size = std::abs(wide(command.alpha)) * sums[i].tolerance + std::abs(old);
      sums[i] = {value, 2 * steps * working_roundoff(dtype) * size + storing_error(dtype, value) +
                            partial_results_ *
                                (unit_roundoff(dtype) * size + terms * storing_error(dtype, 0))};
    }
    return sums;
  }

  Shape shape;

 private:
  std::string letters_;
  std::vector<std::vector<std::size_t>> terms_;
  std::vector<std::int64_t> extents_;
  int partial_results_ = 0;
};

class TensorEinsum : public OnEachProvider {
 protected:
  static void check(Operands& operands, const Case& each, DType dtype,
                    Layout layout = Layout::any) {
    const Reference reference(each);
    ASSERT_EQ(tensor::einsum_shape(each.subscripts, each.shapes), reference.shape)
        << each.subscripts;
    Einsum command{each.subscripts};
    std::vector<Operand> inputs;
    std::string trace = each.subscripts;
    for (const Shape& shape : each.shapes) {
      const View& view = inputs.emplace_back(operands.drawn(dtype, shape, layout)).view;
      command.operands.push_back(view);
      trace += ", " + to_string(shape) + " by " + to_string(view.strides());
    }
    SCOPED_TRACE(trace);
    const bool accumulates = operands.flip();
    const Operand to = accumulates ? operands.drawn(dtype, reference.shape, layout)
                                   : poisoned(operands, dtype, reference.shape, layout);
    command.to = to.view;
    if (operands.flip()) command.alpha = coefficient(dtype, -0.75, 0.5);
    if (accumulates) command.beta = coefficient(dtype, 0.5, -1.25);
    run(command);
    EXPECT_TRUE(holds(shared(), to.view, reference.expect(command, inputs, to)));
    EXPECT_TRUE(operands.neighbours_unchanged(to));
    for (const Operand& input : inputs) EXPECT_TRUE(operands.unchanged(input));
  }

  static void check_all(const std::vector<Case>& cases) {
    Operands operands(shared(), 1);
    for (const DType dtype : dtypes) {
      for (const Case& each : cases) {
        for (const Layout layout : {Layout::dense, Layout::any})
          check(operands, each, dtype, layout);
      }
    }
  }
};
OUTLIVE_ON_EACH_PROVIDER(TensorEinsum);

TEST_P(TensorEinsum, OneOperandIsPermutedOrSummed) {
  check_all({{"ij->ji", {{3, 4}}},
             {"cBa", {{2, 3, 4}}, "cBa->Bac"},
             {"ii->i", {{5, 5}}},
             {"ii", {{5, 5}}, "ii->"},
             {"iji->j", {{3, 4, 3}}},
             {"i...i->...", {{3, 2, 4, 3}}, "ixyi->xy"},
             {"", {{}}, "->"},
             {"ij->j", {{0, 3}}}});
}

TEST_P(TensorEinsum, TwoOperandsAreContracted) {
  check_all({{" ij , jk ", {{3, 4}, {4, 5}}, "ij,jk->ik"},
             {"ij,j->i", {{7, 9}, {9}}},
             {"bij,bkj->kbi", {{2, 3, 4}, {2, 5, 4}}},
             {"aibj,jcid->dacb", {{2, 3, 4, 5}, {5, 2, 3, 3}}},
             {"ij,bjk->bik", {{3, 4}, {2, 4, 33}}},
             {"iij,jkk->ik", {{3, 3, 4}, {4, 2, 2}}},
             {"ijs,jkt->ik", {{3, 4, 2}, {4, 5, 3}}},
             {"...ij,...jk", {{2, 1, 3, 4}, {5, 4, 2}}, "xyij,yjk->xyik"},
             {"i...,i...->...", {{4, 1}, {4, 3, 2}}, "iy,ixy->xy"},
             {"ij,jk->ik", {{3, 1}, {4, 5}}},
             {"ij,jk->ik", {{3, 0}, {0, 5}}},
             {"ij,jk->ik", {{0, 3}, {3, 5}}}});
}

TEST_P(TensorEinsum, PartialResultsDoNotOverflowInHalfPrecision) {
  Operands operands(shared(), 1);
  const auto all = [&](double value) {
    return operands.holding(DType::f16, {2, 2}, std::vector<Complex>(4, value)).view;
  };
  for (const Einsum& command : {Einsum{"ij,jk,kl->il", {all(512), all(512), all(0x1p-10)}, all(0)},
                                Einsum{"ij,jk,kl->il", {all(0x1p-10), all(512), all(512)}, all(0)},
                                Einsum{"is,jt->ij", {all(0x1p15), all(0x1p-7)}, all(0)}}) {
    run(command);
    EXPECT_EQ(values_of(shared(), command.to), std::vector<Complex>(4, 1024));
  }
}

TEST_P(TensorEinsum, OuterAndInnerProductsAreContractionsToo) {
  check_all({{"i,j", {{3}, {4}}, "i,j->ij"},
             {"i,i", {{37}, {37}}, "i,i->"},
             {"ij,ji->i", {{40, 33}, {33, 40}}},
             {"ij,ji->ij", {{3, 4}, {4, 3}}},
             {",ij->ji", {{}, {3, 4}}},
             {"abcd,efgh->aebfcgdh", {{2, 2, 2, 2}, {2, 2, 3, 2}}}});
}

TEST_P(TensorEinsum, SeveralOperandsAreContractedInPairs) {
  check_all({{"ab,bc,cd", {{2, 5}, {5, 3}, {3, 4}}, "ab,bc,cd->ad"},
             {"i,ij,j->", {{4}, {4, 5}, {5}}},
             {"ir,jr,kr->ijk", {{2, 3}, {4, 3}, {5, 3}}},
             {"ab,bc,cd,de,ef,fg,ga->", std::vector<Shape>(7, {2, 2})}});
}

// Appends its letters to `subscripts`.
Shape random_operand(Operands& operands, const std::array<std::int64_t, 6>& extents,
                     std::string& subscripts) {
  Shape shape;
  const std::int64_t broadcast = operands.below(16);
  for (std::int64_t rank = operands.below(5); rank > 0; --rank) {
    const std::int64_t label = operands.below(6);
    if (extents[label] > 4 && std::ranges::count(shape, 33) > 0) continue;
    shape.push_back(label == broadcast && extents[label] <= 4 ? 1 : extents[label]);
    subscripts += static_cast<char>('a' + label);
  }
  return shape;
}

TEST_P(TensorEinsum, RandomSubscriptsMatchTheDefinition) {
  Operands operands(shared(), 2);
  for (int round = 0; round < 300; ++round) {
    std::array<std::int64_t, 6> extents{};
    for (std::int64_t& extent : extents) extent = 1 + operands.below(4);
    if (round % 8 == 0) extents[0] = 33;
    std::string subscripts;
    std::string output;
    std::vector<Shape> shapes(operands.one_of({1, 2, 2, 2, 3, 4}));
    for (Shape& shape : shapes) {
      if (&shape != shapes.data()) subscripts += ',';
      shape = random_operand(operands, extents, subscripts);
    }
    for (const char letter : std::string("abcdef")) {
      if (subscripts.find(letter) != std::string::npos && operands.flip()) output += letter;
    }
    std::ranges::shuffle(output, operands.random);
    check(operands, {subscripts.append("->").append(output), shapes},
          operands.one_of({DType::f64, DType::f32, DType::complex64}));
  }
}

// Sums of small integers are exact, so no term can go missing within a tolerance.
TEST_P(TensorEinsum, LargeProductsOfIntegersAreExact) {
  const Device& device = shared();
  const int side = on_gpu() ? 256 : 40;
  std::mt19937 random(3);
  const auto integers = [&](int count) {
    std::vector<int> values(count);
    for (int& value : values) value = static_cast<int>(random() % 7) - 3;
    return values;
  };
  // The second has more members in its batch than a grid has blocks along y or z.
  for (const auto [batch, m, k] : {std::array{3, side, side + 8}, {70000, 2, 3}, {1, 2, 100000}}) {
    const std::vector<int> a = integers(k * batch * m);
    const std::vector<int> b = integers(batch * m * k);
    const int stride = 1 + batch * m * m / 5000 * 2;
    for (const DType dtype : dtypes) {
      const View x = device.alloc(dtype, {m, k, batch});
      const View y = device.alloc(dtype, {m, batch, k});
      const View z = device.alloc(dtype, {batch, m, m});
      device.submit(Cast{device.upload(a).view(x.shape()), x});
      device.submit(Cast{device.upload(b).view(y.shape()), y});
      run(Einsum{"ikb,jbk->bij", {x, y}, z});
      const std::vector<Complex> values = values_of(device, z);
      for (int at = 0; at < batch * m * m; at += stride) {
        const int member = at / (m * m);
        int sum = 0;
        for (int i = 0; i < k; ++i) {
          sum += a[(at / m % m * k + i) * batch + member] * b[(at % m * batch + member) * k + i];
        }
        ASSERT_LE(std::abs(values[at] - Complex(sum)),
                  size_of(dtype) > 2 ? 0 : storing_error(dtype, sum))
            << to_string(dtype) << ", batch " << batch << ", element " << at;
      }
    }
  }
}

TEST_P(TensorEinsum, BroadcastViewsAreReadAsTheirRepeats) {
  const Device& device = shared();
  const View row = device.upload(std::array{1.0F, 2.0F, 3.0F});
  const View matrix = device.upload(std::array{1.0F, 0.0F, 0.0F, 1.0F, 2.0F, 2.0F}).view({3, 2});
  const View to = device.alloc(DType::f32, {2, 2});
  run(Einsum{"ij,jk", {row.broadcast({2, 3}), matrix}, to});
  EXPECT_THAT(values_of(device, to), ElementsAre(7.0, 8.0, 7.0, 8.0));
  run(Einsum{"bj,bjk->bk", {matrix.transpose(), matrix.broadcast({2, 3, 2})}, to});
  EXPECT_THAT(values_of(device, to), ElementsAre(5.0, 4.0, 4.0, 5.0));
}

TEST_P(TensorEinsum, F32StaysF32UnlessTf32IsAllowed) {
  const Device& device = shared();
  const View a = device.alloc(DType::f32, {256, 256});
  const View identity = device.alloc(DType::f32, {256, 256});
  const View to = device.alloc(DType::f32, {256, 256});
  device.submit(Fill{a, 1024.5});
  device.submit(Fill{identity.view({256}, {257}), 1});
  run(Einsum{"ij,jk", {a, identity}, to});
  EXPECT_THAT(values_of(device, to), testing::Each(Complex(1024.5)));
  run(Einsum{.subscripts = "ij,jk", .operands = {a, identity}, .to = to, .allow_tf32 = true});
  const bool rounds = device.info().compute_capability.major >= 8 && on_gpu();
  const std::vector<float> values = device.download<float>(to).get();
  EXPECT_THAT(values, testing::Each(testing::FloatNear(1024.5F, rounds ? 0.5F : 0.0F)));
  EXPECT_TRUE(!rounds || by_cutensor() || values[0] != 1024.5F);
}

TEST_P(TensorEinsum, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View a = device.alloc(DType::f32, {2, 3});
  const View b = device.alloc(DType::f32, {3, 4});
  const View to = device.alloc(DType::f32, {2, 4});
  EXPECT_REFUSED(run(Einsum{"ij,jk", {a}, to}), "einsum", "for 2 operands, not 1");
  EXPECT_REFUSED(run(Einsum{"", {}, to}), "not 0");
  EXPECT_REFUSED(run(Einsum{"ij,jkl", {a, b}, to}), "\"jkl\" does not suit operands[1]");
  EXPECT_REFUSED(run(Einsum{"ij,kj", {a, b}, to}), "'j' has an extent of 3, but of 4");
  EXPECT_REFUSED(run(Einsum{"ii", {a.view({1, 3})}, to}), "'i' has an extent of 1, but of 3");
  EXPECT_REFUSED(run(Einsum{"...,...", {a, b}, to}), "an axis of the ellipsis");
  EXPECT_REFUSED(run(Einsum{"ij,jk->ii", {a, b}, to}), "'i' is repeated");
  EXPECT_REFUSED(run(Einsum{"ij,jk->iz", {a, b}, to}), "'z'", "no operand");
  EXPECT_REFUSED(run(Einsum{"...j,jk->k", {a, b}, to}), "needs an ellipsis");
  EXPECT_REFUSED(run(Einsum{"...j...,jk", {a, b}, to}), "two ellipses");
  for (const char* malformed : {"i1,jk", "i.,jk", "ij,jk>ik", "ij,jk->i,k", "ij,jk->i->k"}) {
    EXPECT_REFUSED(run(Einsum{malformed, {a, b}, to}), "a letter or an ellipsis");
  }
  EXPECT_REFUSED(run(Einsum{"ij,jk->ki", {a, b}, to}), "to must be [4, 2] of f32");
  EXPECT_REFUSED(run(Einsum{"ij,jk", {a, device.alloc(DType::f64, {3, 4})}, to}), "operands[1]",
                 "f64");
  EXPECT_REFUSED(run(Einsum{"ij,jk", {a, View()}, to}), "operands[1] refers to no memory");
  EXPECT_REFUSED(run(Einsum{"ij,jk", {a, b}, to, Complex(1, 1)}), "alpha is complex");
  EXPECT_REFUSED(run(Einsum{"ij", {a}, a}), "overlaps operands[0]");
  EXPECT_REFUSED(tensor::einsum_shape("i", {{-1}}), "negative");
}

TEST_P(TensorEinsum, LimitsAreRefusedByName) {
  const Device& device = shared();
  const View one = device.alloc(DType::f32, {1});
  const View to = device.alloc(DType::f32, {});
  const auto unsupported = [&](const Einsum& command, Words words) {
    return throws([&] { run(command); }, ErrorKind::unsupported, words);
  };
  const View five = one.broadcast({2, 2, 2, 2, 2});
  EXPECT_TRUE(unsupported({"abcde,fghij", {five, five}, to}, {"10 axes"}));
  EXPECT_TRUE(unsupported({std::string(32, ','), std::vector(33, to), to}, {"at most 32"}));
  EXPECT_TRUE(unsupported({"i->", {device.alloc(DType::i32, {2})}, to}, {"i32"}));
  // Each pair shares two labels, so any first product has twelve.
  const std::vector eights(5, one.broadcast({2, 2, 2, 2, 2, 2, 2, 2}));
  EXPECT_TRUE(unsupported({"abcdefgh,abijklmn,cdijopqr,efklopst,ghmnqrst", eights, to},
                          {"a partial product", "12 axes"}));
  const View vast = one.broadcast({std::int64_t{1} << (on_gpu() ? 58 : 31)});
  EXPECT_TRUE(unsupported({"i,i", {vast, vast}, to}, {"operands[0]", "under 2^"}));

  device.submit(Fill{one, 2});
  run(Einsum{std::string(31, ','), std::vector(32, one.view({})), to});
  EXPECT_THAT(values_of(device, to), ElementsAre(0x1p32));
}

}  // namespace
}  // namespace outlive::test::tensors
