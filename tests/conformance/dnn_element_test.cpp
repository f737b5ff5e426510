// Activations, softmax, dropout and the norms.

#include "conformance/dnn_support.hpp"
#include "math/philox.hpp"

namespace outlive::test::layers {
namespace {

class DnnElement : public OnEachBackend {};
OUTLIVE_ON_EACH_BACKEND(DnnElement);

TEST_P(DnnElement, ActivationsMatchTheirDefinitionsAndSlopes) {
  Arrays arrays(shared(), 1);
  std::vector<Complex> values{-100, -30, 19, 30, 100};
  while (values.size() < 135) values.emplace_back(static_cast<double>(values.size()) / 8 - 8.5625);
  for (const DType dtype : floats) {
    for (int number = 0; number <= static_cast<int>(dnn::Function::elu); ++number) {
      const auto function = static_cast<dnn::Function>(number);
      const Storage storage = storages[arrays.below(3)];
      SCOPED_TRACE(label(dtype, storage, Shape{number}));
      const Array x = arrays.stored(dtype, {3, 5, 9}, storage, values);
      const Array dy = arrays.input(dtype, {3, 5, 9}, storage);
      const Array y = arrays.output(dtype, {3, 5, 9}, storage);
      const Array dx = arrays.output(dtype, {3, 5, 9}, storage);
      EXPECT_TRUE(arrays.run(dnn::Activation{x.view, y.view, function}));
      EXPECT_TRUE(arrays.run(dnn::ActivationBackward{x.view, dy.view, dx.view, function}));
      std::vector<Expected> outputs;
      std::vector<Expected> gradients;
      for (std::int64_t i = 0; i < x.size(); ++i) {
        const Real step = 0x1p-12;
        const auto rise = [&](Real by) {
          return activate(function, x[i] + by) - activate(function, x[i] - by);
        };
        const Real slack = 32 * unit_roundoff(accumulator(dtype)) * (1 + std::abs(x[i]));
        outputs.push_back({activate(function, x[i]), slack});
        gradients.push_back(
            {dy[i] * (8 * rise(step) - rise(2 * step)) / (12 * step), slack * std::abs(dy[i])});
      }
      EXPECT_TRUE(arrays.holds(y, outputs));
      EXPECT_TRUE(arrays.holds(dx, gradients));
      EXPECT_TRUE(arrays.unchanged(x));
    }
  }
}

TEST_P(DnnElement, ZerosInfinitiesAndNanFollowPyTorch) {
  const Device& device = shared();
  const auto nan = testing::IsNan();
  const View x = upload(device, {4}, {0, NAN, -INFINITY, INFINITY});
  const View y = device.alloc(DType::f32, {4});
  device.submit(dnn::Activation{x, y});
  EXPECT_THAT(floats_of(device, y), ElementsAre(0, nan, 0, INFINITY));
  device.submit(dnn::Activation{x, y, dnn::Function::sigmoid});
  EXPECT_THAT(floats_of(device, y), ElementsAre(0.5, nan, 0, 1));
  device.submit(dnn::ActivationBackward{x, upload(device, {4}, {NAN, 2, 3, 4}), y});
  EXPECT_THAT(floats_of(device, y), ElementsAre(0, 2, 0, 4));

  const View logits = upload(
      device, {5, 2}, {1e30F, 1e30F, -INFINITY, 3, -INFINITY, -INFINITY, 0, INFINITY, NAN, 0});
  const View shares = device.alloc(DType::f32, {5, 2});
  device.submit(dnn::Softmax{logits, shares});
  EXPECT_THAT(floats_of(device, shares), ElementsAre(0.5, 0.5, 0, 1, nan, nan, nan, nan, nan, nan));
}

void check_softmax(Arrays& arrays, const Shape& shape, int axis, DType dtype, Storage storage) {
  const bool log = arrays.flip();
  SCOPED_TRACE(label(dtype, storage, shape, Shape{axis, log}));
  const Array x = arrays.input(dtype, shape, storage, 4, 100);
  const Array dy = arrays.input(dtype, shape, storage);
  const Array dx = arrays.output(dtype, shape, storage);
  Array y = arrays.output(dtype, shape, storage);
  EXPECT_TRUE(arrays.run(dnn::Softmax{x.view, y.view, axis, log}));
  EXPECT_TRUE(arrays.run(dnn::SoftmaxBackward{y.view, dy.view, dx.view, axis, log}));
  y.values = values_of(arrays.device, y.view);

  const std::size_t place = axis < 0 ? axis + shape.size() : axis;
  const std::int64_t step = count_of(shape, place + 1);
  const Real error = statistic_error(dtype, shape[place]);
  std::vector<Expected> outputs(x.size());
  std::vector<Expected> gradients(x.size());
  for (std::int64_t line = 0; line < x.size() / shape[place]; ++line) {
    const std::int64_t first = line / step * step * shape[place] + line % step;
    const std::int64_t end = first + step * shape[place];
    Real sum = 0;
    Expected pull;
    for (std::int64_t i = first; i < end; i += step) {
      sum += std::exp(x[i]);
      pull.add(dy[i] * (log ? 1 : y[i]), error);
    }
    for (std::int64_t i = first; i < end; i += step) {
      const Real share = std::exp(x[i]) / sum;
      outputs[i] = log ? Expected{std::log(share), error * (1 - std::log(share))}
                       : Expected{share, error * share};
      const Real weight = log ? std::exp(y[i]) : y[i];
      gradients[i] = {-weight * pull.value, weight * pull.slack};
      gradients[i].add(dy[i] * (log ? 1 : y[i]), error);
    }
  }
  EXPECT_TRUE(arrays.holds(y, outputs));
  EXPECT_TRUE(arrays.holds(dx, gradients));
  EXPECT_TRUE(arrays.unchanged(x));
}

// A GPU gives each shape other loops: by single elements or packs, whole or in parts.
void check_softmaxes(const Device& device, std::initializer_list<DType> dtypes) {
  Arrays arrays(device, 2);
  for (const DType dtype : dtypes) {
    for (const Storage storage : storages) {
      for (const int axis : {0, 1, -1}) check_softmax(arrays, {3, 7, 16}, axis, dtype, storage);
    }
    check_softmax(arrays, {1}, 0, dtype, Storage::row_major);
    check_softmax(arrays, {5, 1000}, 1, dtype, Storage::row_major);
    check_softmax(arrays, {2, 20'001}, 1, dtype, Storage::row_major);
    check_softmax(arrays, {2500, 16}, 0, dtype, Storage::row_major);
  }
}

TEST_P(DnnElement, SoftmaxMatchesItsDefinition) {
  check_softmaxes(shared(), {DType::f64, DType::f32});
}
TEST_P(DnnElement, SoftmaxOfHalvesMatchesToo) {
  check_softmaxes(shared(), {DType::f16, DType::bf16});
}

TEST_P(DnnElement, DropoutFollowsThePhiloxStreamInRowMajorOrder) {
  Arrays arrays(shared(), 3);
  for (const DType dtype : floats) {
    for (const Storage storage : storages) {
      for (const double probability : {0.0, 0.3, 1.0}) {
        const random::Key key{arrays.random(), (std::uint64_t{1} << 34) + arrays.below(4)};
        const Array x = arrays.input(dtype, {3, 5, 7}, storage);
        const Array y = arrays.output(dtype, {3, 5, 7}, storage);
        const Array dx = arrays.output(dtype, {3, 5, 7}, Storage::row_major);
        EXPECT_TRUE(arrays.run(dnn::Dropout{x.view, y.view, probability, key}));
        EXPECT_TRUE(arrays.run(dnn::DropoutBackward{x.view, dx.view, probability, key}));
        std::vector<Expected> expected(x.size());
        for (std::int64_t i = 0; i < x.size(); ++i) {
          if (math::philox_word(key.seed, key.offset + i) * 0x1p-32 < probability) continue;
          expected[i].add(x[i] / (1 - probability), 2 * unit_roundoff(accumulator(dtype)));
        }
        EXPECT_TRUE(arrays.holds(y, expected)) << label(dtype, storage);
        EXPECT_TRUE(arrays.holds(dx, expected)) << label(dtype, storage);
      }
    }
  }
}

enum class Kind : std::uint8_t { batch, frozen_batch, layer, instance, group, rms };

class NormCase {
 public:
  // `option` is the number of axes or of groups.
  NormCase(Arrays& arrays, Kind kind, const Shape& shape, int option, DType dtype, Storage storage)
      : arrays_(arrays),
        kind_(kind),
        option_(option),
        label_(label(dtype, storage, shape, Shape{static_cast<int>(kind), option})),
        over_last_(kind == Kind::layer || kind == Kind::rms),
        parameters_(over_last_ ? Shape({shape.end() - option, shape.end()}) : Shape{shape[1]}),
        parameter_dtype_(arrays.flip() ? dtype : accumulator(dtype)),
        x_(arrays.input(dtype, shape, storage, 1, size_of(dtype) > 2 && arrays.flip() ? 1000 : 1)),
        dy_(arrays.input(dtype, shape, storage)),
        y_(arrays.output(dtype, shape, storage)),
        dx_(arrays.output(dtype, shape, storage)),
        weight_(arrays.input(parameter_dtype_, parameters_, storage)),
        bias_(arrays.input(parameter_dtype_, parameters_, storage)),
        mean_(arrays.input(parameter_dtype_, parameters_, storage)),
        variance_(arrays.input(parameter_dtype_, parameters_, storage, 0.5, 1)),
        dweight_(arrays.output(parameter_dtype_, parameters_, storage)),
        dbias_(arrays.output(parameter_dtype_, parameters_, storage)),
        affine_(arrays.below(4) > 0) {}

  void check() const {
    SCOPED_TRACE(label_);
    submit();
    const std::vector<Set> sets = measure();
    std::vector<Expected> y;
    std::vector<Expected> dx;
    std::vector<Expected> dweight(weight_.size());
    std::vector<Expected> dbias(weight_.size());
    const Real sum_error = statistic_error(x_.view.dtype(), x_.size() / weight_.size());
    for (std::int64_t i = 0; i < x_.size(); ++i) {
      const Set& set = sets[set_of(i)];
      const Real normal = (x_[i] - set.mean) * set.scale;
      const Real size = 1 + std::abs(normal);
      const Real bias = affine_ && kind_ != Kind::rms ? bias_[channel_of(i)] : 0;
      const Real gradient = dy_[i] * weight_of(i);
      const Real level = kind_ == Kind::rms ? 0 : set.level;
      const Real through = kind_ == Kind::frozen_batch ? 0 : level + normal * set.slope;
      y.push_back({normal * weight_of(i) + bias,
                   set.error * (size * std::abs(weight_of(i)) + std::abs(bias))});
      dx.push_back({set.scale * (gradient - through),
                    set.error * set.scale * (std::abs(gradient) + size * set.pull)});
      dweight[channel_of(i)].value += dy_[i] * normal;
      dweight[channel_of(i)].slack += std::abs(dy_[i]) * size * (set.error + sum_error);
      dbias[channel_of(i)].add(dy_[i], sum_error);
    }
    EXPECT_TRUE(arrays_.holds(y_, y));
    EXPECT_TRUE(arrays_.holds(dx_, dx));
    EXPECT_TRUE(affine_ ? arrays_.holds(dweight_, dweight) : arrays_.unchanged(dweight_));
    EXPECT_TRUE(kind_ == Kind::rms || arrays_.holds(dbias_, dbias));
    for (const Array* input : {&x_, &dy_, &weight_}) EXPECT_TRUE(arrays_.unchanged(*input));
    check_running(sets);
  }

 private:
  static constexpr double epsilon = 0.01;
  static constexpr double momentum = 0.25;

  struct Set {
    Real mean = 0;
    Real variance = 0;
    Real scale = 0;
    Real error = 0;
    Real level = 0;  // The means of the gradient, of it times the normalized x, and of their sizes.
    Real slope = 0;
    Real pull = 0;
  };

  std::int64_t channel_of(std::int64_t i) const { return i / plane_ % channels_; }
  Real weight_of(std::int64_t i) const { return affine_ ? weight_[channel_of(i)] : 1; }
  std::int64_t set_of(std::int64_t i) const {
    if (over_last_) return i / channels_;
    if (kind_ == Kind::instance) return i / plane_;
    return kind_ == Kind::group ? i / plane_ / (channels_ / option_) : channel_of(i);
  }

  std::vector<Set> measure() const {
    std::vector<Set> sets(set_of(x_.size() - 1) + 1);
    const std::int64_t count = x_.size() / std::ssize(sets);
    const auto each = [&](const auto& visit) {
      for (std::int64_t i = 0; i < x_.size(); ++i) visit(sets[set_of(i)], i);
    };
    if (kind_ != Kind::rms) each([&](Set& set, auto i) { set.mean += x_[i] / count; });
    each(
        [&](Set& set, auto i) { set.variance += (x_[i] - set.mean) * (x_[i] - set.mean) / count; });
    for (std::int64_t i = 0; i < std::ssize(sets); ++i) {
      Set& set = sets[i];
      if (kind_ == Kind::frozen_batch) set = {mean_[i], variance_[i]};
      set.scale = 1 / std::sqrt(set.variance + epsilon);
      set.error = statistic_error(x_.view.dtype(), count) +
                  4 * std::abs(set.mean) * set.scale * unit_roundoff(accumulator(x_.view.dtype()));
    }
    each([&](Set& set, auto i) {
      const Real share = dy_[i] * weight_of(i) / count;
      const Real normal = (x_[i] - set.mean) * set.scale;
      set.level += share;
      set.slope += share * normal;
      set.pull += std::abs(share) * (1 + std::abs(normal));
    });
    return sets;
  }

  void check_running(const std::vector<Set>& sets) const {
    if (kind_ != Kind::batch) {
      EXPECT_TRUE(arrays_.unchanged(mean_));
      EXPECT_TRUE(arrays_.unchanged(variance_));
      return;
    }
    const Real count = static_cast<Real>(x_.size()) / channels_;
    std::vector<Expected> means;
    std::vector<Expected> variances;
    for (std::int64_t i = 0; i < channels_; ++i) {
      const Real unbiased = sets[i].variance * count / (count - 1);
      means.push_back({mean_[i] + momentum * (sets[i].mean - mean_[i]), sets[i].error});
      variances.push_back({variance_[i] + momentum * (unbiased - variance_[i]), sets[i].error});
    }
    EXPECT_TRUE(arrays_.holds(mean_, means));
    EXPECT_TRUE(arrays_.holds(variance_, variances));
  }

  void submit() const {
    const auto if_affine = [&](const Array& array) {
      return affine_ ? std::optional(array.view) : std::nullopt;
    };
    const auto run = [&](const auto& forward, const auto& backward) {
      EXPECT_TRUE(arrays_.run(forward));
      EXPECT_TRUE(arrays_.run(backward));
    };
    const auto [x, y, dy, dx] = std::tie(x_.view, y_.view, dy_.view, dx_.view);
    const auto weight = if_affine(weight_);
    const auto bias = if_affine(bias_);
    const auto dweight = if_affine(dweight_);
    const View& dbias = dbias_.view;
    const bool training = kind_ == Kind::batch;
    switch (kind_) {
      case Kind::batch:
      case Kind::frozen_batch:
        return run(dnn::BatchNorm{x, y, weight, bias, mean_.view, variance_.view, training,
                                  momentum, epsilon},
                   dnn::BatchNormBackward{x, dy, dx, weight, dweight, dbias, mean_.view,
                                          variance_.view, training, epsilon});
      case Kind::layer:
        return run(dnn::LayerNorm{x, y, weight, bias, option_, epsilon},
                   dnn::LayerNormBackward{x, dy, dx, weight, dweight, dbias, option_, epsilon});
      case Kind::instance:
        return run(dnn::InstanceNorm{x, y, weight, bias, epsilon},
                   dnn::InstanceNormBackward{x, dy, dx, weight, dweight, dbias, epsilon});
      case Kind::group:
        return run(dnn::GroupNorm{x, y, weight, bias, option_, epsilon},
                   dnn::GroupNormBackward{x, dy, dx, weight, dweight, dbias, option_, epsilon});
      case Kind::rms:
        return run(dnn::RmsNorm{x, y, weight, option_, epsilon},
                   dnn::RmsNormBackward{x, dy, dx, weight, dweight, option_, epsilon});
    }
  }

  Arrays& arrays_;
  Kind kind_;
  int option_;
  std::string label_;
  bool over_last_;
  Shape parameters_;
  DType parameter_dtype_;
  Array x_, dy_, y_, dx_, weight_, bias_, mean_, variance_, dweight_, dbias_;
  bool affine_;
  std::int64_t channels_ = weight_.size();
  std::int64_t plane_ = over_last_ ? 1 : count_of(x_.view.shape(), 2);
};

constexpr std::array kinds{Kind::batch,    Kind::frozen_batch, Kind::layer,
                           Kind::instance, Kind::group,        Kind::rms};

void check_norms(const Device& device, DType dtype) {
  Arrays arrays(device, static_cast<unsigned>(dtype));
  for (const Kind kind : kinds) {
    const auto check = [&](const Shape& shape, int axes, int groups, Storage storage) {
      NormCase(arrays, kind, shape, kind == Kind::group ? groups : axes, dtype, storage).check();
    };
    check({5, 24}, 1, 8, Storage::row_major);
    check({3, 6, 5}, 1, 3, Storage::awkward);
    check({3, 16, 2, 4}, 2, 4, Storage::row_major);
    check({3, 16, 2, 4}, 3, 2, Storage::channels_last);
    check({2, 12, 3, 1, 5}, 1, 4, Storage::channels_last);
  }
}

TEST_P(DnnElement, NormsOfF64MatchTheirDefinitions) { check_norms(shared(), DType::f64); }
TEST_P(DnnElement, NormsOfF32MatchTheirDefinitions) { check_norms(shared(), DType::f32); }
TEST_P(DnnElement, NormsOfF16MatchTheirDefinitions) { check_norms(shared(), DType::f16); }
TEST_P(DnnElement, NormsOfBf16MatchTheirDefinitions) { check_norms(shared(), DType::bf16); }

// A GPU cuts these sets into parts.
TEST_P(DnnElement, NormsOfLargeSetsMatchToo) {
  Arrays arrays(shared(), 4);
  const int pixels = on_gpu() ? 40'000 : 1000;
  for (const Kind kind : kinds) {
    for (const Storage storage : {Storage::row_major, Storage::channels_last}) {
      const Shape shape{1, 4, pixels + arrays.below(2)};
      NormCase(arrays, kind, shape, kind == Kind::group ? 2 : 1, DType::f32, storage).check();
    }
    NormCase(arrays, kind, {pixels / 16, 8, 8}, 1, DType::bf16, Storage::row_major).check();
  }
}

TEST_P(DnnElement, EmptyOperandsWork) {
  const Device& device = shared();
  const auto empty = [&] { return device.alloc(DType::f32, {0, 2}); };
  const View mean = upload(device, {2}, {1, 2});
  const View sums = upload(device, {2}, {3, 4});
  device.submit(dnn::Activation{empty(), empty()}).get();
  device.submit(dnn::Softmax{empty(), empty(), 0}).get();
  device.submit(dnn::Dropout{empty(), empty()}).get();
  device.submit(dnn::BatchNorm{empty(), empty(), {}, {}, mean, sums}).get();
  device.submit(dnn::LayerNormBackward{.x = empty(), .dy = empty(), .dx = empty(), .dbias = sums});
  EXPECT_THAT(floats_of(device, mean), ElementsAre(1, 2));
  EXPECT_THAT(floats_of(device, sums), ElementsAre(0, 0));
}

TEST_P(DnnElement, PassesReachPastTwoToThe31) {
  if (!on_gpu()) GTEST_SKIP() << "it needs 8 GiB, and the CPU four times that";
  const Device device = open({.spares = 0});
  const Shape shape{(1 << 20) + 1, 2048};
  const View x = device.alloc(DType::bf16, shape);
  const View y = device.alloc(DType::bf16, shape);
  const auto end = [&](const View& view) { return view.view({2}, {1}, view.size() - 2); };
  device.submit(dnn::Activation{x, y, dnn::Function::sigmoid});
  device.submit(dnn::Softmax{y, x});
  EXPECT_THAT(floats_of(device, end(y)), ElementsAre(0.5, 0.5));
  EXPECT_THAT(floats_of(device, end(x)), ElementsAre(0x1p-11, 0x1p-11));
  device.submit(dnn::RmsNorm{.x = x, .y = y, .last_axes = 2, .epsilon = 0});
  EXPECT_THAT(floats_of(device, end(y)), ElementsAre(1, 1));
}

TEST_P(DnnElement, MistakesAreRefusedByName) {
  const Device& device = shared();
  const View x = device.alloc(DType::f32, {2, 6});
  const View y = device.alloc(DType::f32, {2, 6});
  const View six = device.alloc(DType::f32, {6});
  EXPECT_REFUSED(device.submit(dnn::Activation{x, six}), "activation", "y must be [2, 6] of f32");
  EXPECT_REFUSED(device.submit(dnn::Activation{x, x}), "overlaps");
  EXPECT_REFUSED(device.submit(dnn::Softmax{x, y, -3}), "softmax", "no axis -3");
  EXPECT_REFUSED(device.submit(dnn::SoftmaxBackward{x, x, y, 2}), "no axis 2");
  EXPECT_REFUSED(device.submit(dnn::Dropout{x, y, 1.5}), "dropout", "probability 1.5");
  EXPECT_REFUSED(device.submit(dnn::DropoutBackward{x, y, NAN}), "probability nan");
  EXPECT_REFUSED(device.submit(dnn::LayerNorm{x, y, six, {}, 2}), "weight must be [2, 6]");
  EXPECT_REFUSED(device.submit(dnn::LayerNorm{x, y, device.alloc(DType::f16, {6})}),
                 "not [6] of f16");
  EXPECT_REFUSED(device.submit(dnn::RmsNorm{x, y, {}, 3}), "rms_norm", "last 3 axes");
  EXPECT_REFUSED(device.submit(dnn::RmsNorm{x, y, {}, 1, -1}), "epsilon");
  EXPECT_REFUSED(device.submit(dnn::GroupNorm{x, y, {}, {}, 4}), "4 groups", "6 channels");
  EXPECT_REFUSED(device.submit(dnn::InstanceNorm{six, y.view({6})}), "no channels");
  EXPECT_REFUSED(device.submit(dnn::BatchNorm{x, y, {}, {}, six}), "go together");
  EXPECT_REFUSED(device.submit(dnn::BatchNorm{x, y, {}, {}, {}, {}, false}), "outside training");
  EXPECT_REFUSED(device.submit(dnn::BatchNorm{x, y, {}, {}, {}, {}, true, 2}), "momentum");
  EXPECT_REFUSED(device.submit(dnn::BatchNorm{x.view({1, 6}), y.view({1, 6})}), "more than one");
  const dnn::Softmax of_integers{device.alloc(DType::i32, {2}), device.alloc(DType::i32, {2})};
  EXPECT_TRUE(throws([&] { device.submit(of_integers); }, ErrorKind::unsupported, {"i32"}));
}

}  // namespace
}  // namespace outlive::test::layers
