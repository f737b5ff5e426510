// Attention, and what holds of the library as a whole.

#include "conformance/dnn_support.hpp"

namespace outlive::test::layers {
namespace {

class DnnAttention : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(DnnAttention);

class Dnn : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(Dnn);

struct Form {
  Shape q;
  Shape v;
  bool causal = false;
  std::int64_t window = 0;
  Shape bias{};
  bool dbias = false;
  std::optional<double> scale{};
  bool positions_first = false;  // In memory, before the heads.
  bool repeatable = true;
};

class Case {
 public:
  Case(Arrays& arrays, const Form& form, DType dtype, Storage storage)
      : arrays_(arrays), form_(form), dtype_(dtype), storage_(storage) {}

  void check() {
    SCOPED_TRACE(
        label(dtype_, storage_, form_.q, form_.v, form_.bias, Shape{form_.causal, form_.window}));
    const Array y = make(dy_.view.shape(), false);
    const Array dq = make(form_.q, false);
    const Array dk = make(k_.view.shape(), false);
    const Array dv = make(form_.v, false);
    const Array dbias = arrays_.output(dtype_, form_.bias, storage_);
    const Array logsumexp =
        arrays_.output(accumulator(dtype_), {form_.q[0], form_.q[1], form_.q[2]}, storage_);
    const auto bias = form_.bias.empty() ? std::nullopt : std::optional(bias_.view);
    EXPECT_TRUE(arrays_.run(dnn::Attention{q_.view, k_.view, v_.view, y.view, logsumexp.view, bias,
                                           form_.scale, form_.causal, form_.window}));
    EXPECT_TRUE(arrays_.run(dnn::AttentionBackward{
        q_.view, k_.view, v_.view, y.view, logsumexp.view, dy_.view, dq.view, dk.view, dv.view,
        bias, form_.dbias ? std::optional(dbias.view) : std::nullopt, form_.scale, form_.causal,
        form_.window, !form_.repeatable}));
    for (std::int64_t row = 0; row < logsumexp.size(); ++row) backward(row, forward(row));
    EXPECT_TRUE(arrays_.holds(y, y_));
    EXPECT_TRUE(arrays_.holds(logsumexp, logsumexp_));
    EXPECT_TRUE(arrays_.holds(dq, dq_));
    EXPECT_TRUE(arrays_.holds(dk, dk_));
    EXPECT_TRUE(arrays_.holds(dv, dv_));
    EXPECT_TRUE(!form_.dbias || arrays_.holds(dbias, dbias_));
    for (const Array* input : {&q_, &k_, &v_, &dy_}) EXPECT_TRUE(arrays_.unchanged(*input));
  }

 private:
  struct Seen {
    std::int64_t key;  // Among the rows of k.
    std::int64_t bias;
    Real weight;
    Expected pull{};  // dy . v
  };

  Array make(const Shape& shape, bool input) const {
    const Shape stored =
        form_.positions_first ? Shape{shape[0], shape[2], shape[1], shape[3]} : shape;
    const Array array =
        input ? arrays_.input(dtype_, stored, storage_) : arrays_.output(dtype_, stored, storage_);
    return form_.positions_first ? arrays_.permuted(array, {0, 2, 1, 3}) : array;
  }

  std::vector<Seen> forward(std::int64_t row) {
    const std::int64_t query = row % form_.q[2];
    const std::int64_t head = row / form_.q[2];
    const std::int64_t reach = form_.window > 0 ? form_.window - 1 : form_.q[2] + form_.v[2];
    const std::int64_t last = std::min(form_.v[2] - 1, query + (form_.causal ? 0 : reach));
    std::vector<Seen> seen;
    Real sum = 0;
    for (std::int64_t j = std::max<std::int64_t>(query - reach, 0); j <= last; ++j) {
      const Shape index{head / form_.q[1], head % form_.q[1], query, j};
      Seen one{head / (form_.q[1] / form_.v[1]) * form_.v[2] + j, 0, 0};
      for (std::size_t axis = 0; axis < form_.bias.size(); ++axis) {
        one.bias = one.bias * form_.bias[axis] + index[axis] % form_.bias[axis];
      }
      Real score = form_.bias.empty() ? 0 : bias_[one.bias];
      for (std::int64_t i = 0; i < depth_; ++i)
        score += scale_ * q_[row * depth_ + i] * k_[one.key * depth_ + i];
      sum += one.weight = std::exp(score);
      seen.push_back(one);
    }
    logsumexp_.push_back({std::log(sum), error_ * (1 + std::abs(std::log(sum)))});
    for (Seen& one : seen) {
      one.weight /= sum;
      for (std::int64_t i = 0; i < width_; ++i) {
        y_[row * width_ + i].add(one.weight * v_[one.key * width_ + i], error_ + rounding_);
        dv_[one.key * width_ + i].add(one.weight * dy_[row * width_ + i], error_ + rounding_);
        one.pull.add(dy_[row * width_ + i] * v_[one.key * width_ + i], error_);
      }
    }
    return seen;
  }

  void backward(std::int64_t row, const std::vector<Seen>& seen) {
    Expected mean;
    for (std::int64_t i = row * width_; i < (row + 1) * width_; ++i)
      mean.add(dy_[i] * y_[i].value, rounding_);
    for (const Seen& one : seen) mean.slack += one.weight * one.pull.slack;
    for (const Seen& one : seen) {
      const Real value = one.weight * (one.pull.value - mean.value);
      const Real slack =
          one.weight * (one.pull.slack + mean.slack + rounding_ * std::abs(one.pull.value));
      const auto add = [&](Expected& to, Real factor) {
        to.value += value * factor;
        to.slack += slack * std::abs(factor);
      };
      add(dbias_[one.bias], 1);
      for (std::int64_t i = 0; i < depth_; ++i) {
        add(dq_[row * depth_ + i], scale_ * k_[one.key * depth_ + i]);
        add(dk_[one.key * depth_ + i], scale_ * q_[row * depth_ + i]);
      }
    }
  }

  Arrays& arrays_;
  Form form_;
  DType dtype_;
  Storage storage_;
  std::int64_t depth_ = form_.q[3];
  std::int64_t width_ = form_.v[3];
  Real scale_ = form_.scale.value_or(1 / std::sqrt(static_cast<double>(depth_)));
  Real error_ = statistic_error(dtype_, form_.v[2]) +
                4 * static_cast<Real>(depth_ + width_) * unit_roundoff(accumulator(dtype_));
  Real rounding_ = 4 * unit_roundoff(dtype_);
  Array q_ = make(form_.q, true);
  Array k_ = make({form_.v[0], form_.v[1], form_.v[2], depth_}, true);
  Array v_ = make(form_.v, true);
  Array dy_ = make({form_.q[0], form_.q[1], form_.q[2], width_}, true);
  Array bias_ = arrays_.input(dtype_, form_.bias, storage_);
  std::vector<Expected> logsumexp_;
  std::vector<Expected> y_ = std::vector<Expected>(dy_.size());
  std::vector<Expected> dq_ = std::vector<Expected>(q_.size());
  std::vector<Expected> dk_ = std::vector<Expected>(k_.size());
  std::vector<Expected> dv_ = std::vector<Expected>(v_.size());
  std::vector<Expected> dbias_ = std::vector<Expected>(bias_.size());
};

TEST_P(DnnAttention, ItMatchesItsDefinitionAtAnySize) {
  Arrays arrays(shared(), 1);
  for (const Form& form : {Form{{1, 1, 1, 1}, {1, 1, 1, 1}},
                           Form{{2, 4, 5, 3}, {2, 2, 7, 6}, true, 0, {2, 4, 5, 7}, true, 0.7},
                           Form{{2, 3, 9, 4}, {2, 1, 4, 5}, false, 2, {1, 3, 1, 4}, true, -1},
                           Form{{3, 2, 8, 5}, {3, 2, 8, 2}, true, 3, {3, 1, 8, 1}, true}}) {
    for (const DType dtype : floats) Case(arrays, form, dtype, storages[arrays.below(3)]).check();
  }
}

// On a GPU these are cuDNN's. It compiles a kernel for each, so they are few.
TEST_P(DnnAttention, HalvesMatchWithGroupedHeads) {
  Arrays arrays(shared(), 2);
  Case(arrays, {.q = {2, 4, 37, 16}, .v = {2, 2, 50, 24}, .positions_first = true}, DType::f16,
       Storage::row_major)
      .check();
  Case(arrays, {{2, 4, 1, 64}, {2, 1, 128, 64}}, DType::bf16, Storage::awkward).check();
}

TEST_P(DnnAttention, HalvesMatchWhenCausal) {
  Arrays arrays(shared(), 3);
  const int length = on_gpu() ? 256 : 32;
  Case(arrays,
       {.q = {1, 2, length, 128},
        .v = {1, 2, length, 128},
        .causal = true,
        .scale = 0.3,
        .positions_first = true},
       DType::bf16, Storage::row_major)
      .check();
  Case(arrays, {{1, 1, 70, 8}, {1, 1, 3, 8}, true}, DType::f16, Storage::awkward).check();
}

TEST_P(DnnAttention, HalvesMatchWhereTheyNeedNotRepeat) {
  Arrays arrays(shared(), 9);
  Case(arrays, {.q = {1, 2, 130, 64}, .v = {1, 2, 130, 64}, .causal = true, .repeatable = false},
       DType::bf16, Storage::row_major)
      .check();
}

TEST_P(DnnAttention, HalvesMatchInAWindow) {
  Arrays arrays(shared(), 4);
  Case(arrays, {{1, 2, 200, 32}, {1, 1, 300, 32}, true, 5}, DType::bf16, Storage::row_major)
      .check();
  Case(arrays, {{1, 2, 256, 32}, {1, 2, 256, 32}, false, 7}, DType::f16, Storage::row_major)
      .check();
}

TEST_P(DnnAttention, HalvesMatchWithABias) {
  Arrays arrays(shared(), 5);
  Case(arrays, {{2, 2, 33, 16}, {2, 2, 40, 16}, false, 0, {1, 2, 33, 40}}, DType::f16,
       Storage::row_major)
      .check();
  Case(arrays, {{2, 2, 128, 16}, {2, 1, 128, 16}, true, 9, {2, 1, 128, 128}}, DType::bf16,
       Storage::awkward)
      .check();
}

// Their scores are more than one block: of rows in the first, and of heads in the second.
TEST_P(DnnAttention, LongSequencesMatchToo) {
  Arrays arrays(shared(), 6);
  Case(arrays, {{1, 2, 3000, 2}, {1, 1, 3000, 2}, true, 4, {1, 2, 1, 3000}, true}, DType::f32,
       Storage::row_major)
      .check();
  Case(arrays, {{1, 5, 1900, 2}, {1, 5, 1900, 2}, false, 2}, DType::f32, Storage::row_major)
      .check();
}

TEST_P(DnnAttention, AQueryThatSeesNoKeyGivesZeros) {
  Arrays arrays(shared(), 7);
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const auto make = [&] { return arrays.input(dtype, {1, 1, 8, 8}, Storage::row_major).view; };
    const dnn::Attention forward{
        make(), make(), make(), make(), shared().alloc(DType::f32, {1, 1, 8}), make()};
    const dnn::AttentionBackward backward{
        forward.q, forward.k, forward.v, forward.y, *forward.logsumexp,
        make(),    make(),    make(),    make(),    forward.bias};
    shared().submit(Fill{forward.bias->slice(2, 3, 4), -INFINITY});
    EXPECT_TRUE(arrays.run(forward));
    EXPECT_TRUE(arrays.run(backward));
    EXPECT_EQ(floats_of(shared(), *forward.logsumexp)[3], -INFINITY);
    for (const View& view : {forward.y, backward.dq}) {
      EXPECT_EQ(floats_of(shared(), view.slice(2, 3, 4)), std::vector<float>(8))
          << to_string(dtype);
    }
    for (const View& view : {backward.dk, backward.dv}) {
      EXPECT_TRUE(
          std::ranges::all_of(floats_of(shared(), view), [](float x) { return std::isfinite(x); }));
    }
  }
}

TEST_P(DnnAttention, NoQueriesGiveZeroGradients) {
  const Device& device = shared();
  const auto empty = [&] { return device.alloc(DType::f32, {1, 1, 0, 1}); };
  const auto keys = [&] { return upload(device, {1, 1, 2, 1}, {1, 2}); };
  device.submit(dnn::Attention{empty(), keys(), keys(), empty()}).get();
  const dnn::AttentionBackward backward{empty(), keys(),  keys(), empty(), empty().view({1, 1, 0}),
                                        empty(), empty(), keys(), keys()};
  device.submit(backward);
  EXPECT_THAT(floats_of(device, backward.dk), ElementsAre(0, 0));
  EXPECT_THAT(floats_of(device, backward.dv), ElementsAre(0, 0));
}

TEST_P(DnnAttention, MistakesAreRefusedByName) {
  const Device& device = shared();
  const auto array = [&](const Shape& shape) { return device.alloc(DType::f16, shape); };
  const View q = array({2, 4, 3, 8});
  const View k = array({2, 2, 5, 8});
  const View y = array(q.shape());
  using dnn::Attention;
  EXPECT_REFUSED(device.submit(Attention{q.view({8, 3, 8}), k, k, y}), "attention: q [8, 3, 8]");
  EXPECT_REFUSED(device.submit(Attention{q, array({2, 3, 5, 8}), k, y}), "3 heads of k");
  EXPECT_REFUSED(device.submit(Attention{q, k.slice(2, 0, 0), k, y}), "may be empty");
  EXPECT_REFUSED(device.submit(Attention{q, k, k.slice(2, 0, 4), y}), "v must be [2, 2, 5, 8]");
  EXPECT_REFUSED(device.submit(Attention{q, k, k, y, array({2, 4, 3})}), "[2, 4, 3] of f32");
  EXPECT_REFUSED(device.submit(Attention{q, k, k, y, {}, array({1, 2, 3, 5})}),
                 "bias must be [1, 4, 3, 5]");
  EXPECT_REFUSED(device.submit(Attention{q, k, k, y, {}, {}, NAN}), "scale");
  EXPECT_REFUSED(device.submit(Attention{q, k, k, y, {}, {}, {}, true, -1}), "window -1");
}

// Commands with long sums, and their outputs.
struct Step {
  Step(const Device& device, const View& source) {
    const auto output = [&](DType dtype, const Shape& shape) {
      return outputs.emplace_back(device.alloc(dtype, shape));
    };
    const View image = source.view({8, 24, 24, 16}).permute({0, 3, 1, 2});
    const View heads = source.view({1, 3, 384, 64});
    const auto like = [&](const View& view) { return output(view.dtype(), view.shape()); };
    job.add(dnn::ConvolutionWeightGradient{
        image, image, output(DType::bf16, {16, 16, 3, 3}), output(DType::bf16, {16}), {1}});
    job.add(dnn::GroupNormBackward{image, image, like(image), {}, output(DType::f32, {16})});
    const dnn::Attention forward{heads, heads, heads, like(heads), output(DType::f32, {1, 3, 384})};
    job.add(forward);
    job.add(dnn::AttentionBackward{heads, heads, heads, forward.y, *forward.logsumexp, heads,
                                   like(heads), like(heads), like(heads)});
  }

  Job job;
  std::vector<View> outputs;
};

TEST_P(Dnn, TwoStreamsAtOnceGiveTheBitsOfOne) {
  const Device& device = shared();
  Arrays arrays(device, 8);
  const auto source = [&] {
    return arrays.input(DType::bf16, {8 * 24 * 24 * 16}, Storage::row_major).view;
  };
  const std::array sources{source(), source()};
  std::vector<Step> steps;
  steps.reserve(4);
  for (std::size_t i = 0; i < 4; ++i) steps.emplace_back(device, sources[i % 2]);
  device.submit(std::move(steps[0].job)).get();
  device.submit(std::move(steps[1].job)).get();
  for (const View& each : sources) device.submit(delay_on(device, each));
  device.submit(std::move(steps[2].job));
  device.submit(std::move(steps[3].job), {.priority = Priority::high});
  for (std::size_t i = 0; i < 2 * steps[0].outputs.size(); ++i) {
    EXPECT_TRUE(values_of(device, steps[i % 2].outputs[i / 2]) ==
                values_of(device, steps[2 + i % 2].outputs[i / 2]))
        << "output " << i / 2;
  }
}

TEST_P(Dnn, ItServesAgainAfterAFault) {
  const Device device = open({.spares = 1});
  for (int round = 0; round < 2; ++round) {
    const View y = device.alloc(DType::f32, {1, 1, 3});
    const View mixed = device.alloc(DType::f16, {1, 1, 2, 8});
    const View ones = device.alloc(DType::f16, mixed.shape());
    device.submit(dnn::Convolution{.x = upload(device, {1, 1, 4}, {1, 2, 4, 3}),
                                   .weight = upload(device, {1, 1, 2}, {-1, 1}),
                                   .y = y,
                                   .activation = dnn::Function::relu});
    device.submit(Fill{ones, 1});
    device.submit(dnn::Attention{ones, ones, ones, mixed});
    EXPECT_THAT(floats_of(device, y), ElementsAre(1, 2, 0));
    EXPECT_EQ(floats_of(device, mixed), std::vector<float>(16, 1));
    if (round > 0) break;
    await_spares(device, 1);
    EXPECT_TRUE(fails(device.submit(null_store(device)), ErrorKind::fault));
  }
}

}  // namespace
}  // namespace outlive::test::layers
