// Trains a small convolutional network on Fashion-MNIST (Zalando Research), and tests it.
//
// The 60,000 training images are sealed on the device as bytes, and each step draws its batch
// there. The network has three 3 x 3 convolutions of 32, 64 and 64 channels with batch norm and
// ReLU, of which the first two are pooled. A hidden layer of 128 follows, with dropout of 0.25 on
// each side. By default it takes 6000 steps of 128 images with AdamW. The rate rises to 0.002 over
// a twentieth of the steps, and falls along a cosine.
//
// Its JSON has `device`, `numerics`, `steps`, the mean `loss` of their last tenth, `right`,
// `tested`, `accuracy` from 0 to 1, and the `seconds` of training.

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <iostream>
#include <utility>

#include <outlive/nn/layers.hpp>
#include <outlive/nn/optimizers.hpp>
#include <outlive/nn/trainer.hpp>

#include "common/idx.hpp"
#include "common/options.hpp"

namespace {

namespace ol = outlive;
namespace nn = outlive::nn;
using examples::Images;

constexpr std::int64_t classes = 10;
constexpr std::int64_t test_batch = 250;

struct Arguments {
  std::string folder;
  examples::Options common;
  std::int64_t steps = 6000;
  std::int64_t batch = 128;
  std::uint64_t seed = 1;
};

void require_suitable(const Images& training, const Images& test) {
  if (test.height != training.height || test.width != training.width)
    throw std::runtime_error("the two sets' images differ in size");
  if (std::min(test.height, test.width) < 4)
    throw std::runtime_error("the images must be at least 4 by 4 pixels");
  if (std::max(std::ranges::max(training.labels), std::ranges::max(test.labels)) >= classes)
    throw std::runtime_error("the labels must be from 0 to 9");
}

nn::Sequential classifier(const nn::Scope& scope, const Images& images) {
  const auto convolution = [&](const std::string& name, int inputs, int outputs) {
    // The norm would cancel a bias.
    return nn::Sequential{{nn::Conv2d(scope / name, inputs, outputs, {3},
                                      {.sliding = {.padding = {1}}, .bias = false}),
                           nn::BatchNorm(scope / name / "norm", outputs), ol::relu}};
  };
  const nn::MaxPool halve{.window = {2}};
  const auto flatten = [](const ol::Value& x) { return ol::reshape(x, {x.extent(0), -1}); };
  const std::int64_t features = 64 * (images.height / 4) * (images.width / 4);
  return {{convolution("first", 1, 32), halve, convolution("second", 32, 64), halve,
           convolution("third", 64, 64), flatten, nn::Dropout(scope / "features", 0.25),
           nn::Linear(scope / "hidden", features, 128), ol::relu,
           nn::Dropout(scope / "hidden", 0.25), nn::Linear(scope / "output", 128, classes)}};
}

// The whole set is a constant, so it is sealed on the device, as bytes.
ol::Value chosen_images(const Images& images, const ol::Value& indices) {
  const ol::Tensor pixels(images.pixels, {images.count, 1, images.height, images.width});
  return ol::cast(ol::gather(ol::constant(indices, pixels), indices), ol::DType::f32) / 255;
}

struct Recorded {
  ol::Network network;
  ol::Entry step;
  ol::Entry predict;  // The classes of a batch of test images, from a given one on.
};

Recorded record(const Arguments& arguments, const Images& training, const Images& test) {
  ol::Tape tape;
  const nn::Scope scope(tape, arguments.seed);
  const nn::Sequential model = classifier(scope, training);

  nn::Pass learning(nn::Pass::Mode::training);
  const ol::Value drawn =
      nn::draw_indices(scope / "batch", learning, training.count, {arguments.batch});
  const ol::Value labels = ol::gather(ol::constant(tape, training.labels), drawn);
  const ol::Value loss = nn::cross_entropy(model(chosen_images(training, drawn), learning),
                                           ol::cast(labels, ol::DType::i32));
  ol::Entry step{.outputs = {loss}, .updates = learning.updates()};
  const nn::AdamW optimizer{.rate = nn::warmup_cosine(2e-3, arguments.steps / 20, arguments.steps),
                            .weight_decay = 0.05};
  for (const ol::Update& update : nn::minimize(tape, loss, optimizer))
    step.updates.push_back(update);

  nn::Pass testing(nn::Pass::Mode::evaluation);
  const ol::Value first = tape.input("first", ol::DType::i64, {});
  const ol::Value indices = ol::minimum(first + ol::arange(tape, test_batch), test.count - 1);
  const ol::Value predicted = ol::argmax(model(chosen_images(test, indices), testing), -1);
  return {std::move(tape).finish(), std::move(step), {.inputs = {first}, .outputs = {predicted}}};
}

std::int64_t count_right(nn::Trainer& trainer, const ol::Plan& predict, const Images& test) {
  std::int64_t right = 0;
  for (std::int64_t first = 0; first < test.count; first += test_batch) {
    const std::vector<int> predicted =
        trainer.evaluate(predict, {{predict.entry().inputs[0], first}})[0].to<int>();
    for (std::int64_t i = first; i < std::min(first + test_batch, test.count); ++i)
      right += std::cmp_equal(predicted[i - first], test.labels[i]) ? 1 : 0;
  }
  return right;
}

void train_and_test(const Arguments& arguments) {
  const examples::Options& common = arguments.common;
  const Images training = examples::read_images(arguments.folder, "train");
  const Images test = examples::read_images(arguments.folder, "t10k");
  require_suitable(training, test);

  const ol::Device device = ol::Device::open(common.device);
  const Recorded recorded = record(arguments, training, test);
  const ol::PlanOptions how{.numerics = common.numerics};
  const ol::Plan step = ol::compile(recorded.network, recorded.step, device, how);
  const ol::Plan predict = ol::compile(recorded.network, recorded.predict, device, how);
  if (common.describe)
    std::cerr << "A step:\n" << step.describe() << "\nA test batch:\n" << predict.describe();

  nn::Trainer trainer(step, recorded.network.parameters());
  const auto start = std::chrono::steady_clock::now();
  double loss = 0;  // The mean over a tenth of the steps.
  for (int tenth = 1; tenth <= 10; ++tenth) {
    const std::int64_t count = arguments.steps * tenth / 10 - trainer.steps();
    if (count == 0) continue;
    loss = 0;
    trainer.run(count, [&](const nn::Trainer::Step& each) { loss += each.loss; });
    loss /= static_cast<double>(count);
    if (!common.json)
      std::cout << "step " << trainer.steps() << ": loss " << loss << '\n' << std::flush;
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;

  const std::int64_t right = count_right(trainer, predict, test);
  const double accuracy = static_cast<double>(right) / static_cast<double>(test.count);
  if (common.json) {
    std::cout << nlohmann::ordered_json{{"device", device.info().name},
                                        {"numerics", to_string(common.numerics)},
                                        {"steps", arguments.steps},
                                        {"loss", loss},
                                        {"right", right},
                                        {"tested", test.count},
                                        {"accuracy", accuracy},
                                        {"seconds", seconds.count()}}
              << '\n';
    return;
  }
  std::cout << right << " right of " << test.count << " (" << std::fixed << std::setprecision(2)
            << 100 * accuracy << "%), after " << seconds.count() << " s of training on "
            << device.info().name << '\n';
}

}  // namespace

int main(int count, char** words) try {
  Arguments arguments;
  CLI::App app("Trains a convolutional network on Fashion-MNIST, and prints its test accuracy.");
  app.add_option("DIR", arguments.folder, "Holds the four IDX files, gzipped or not")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--steps", arguments.steps, "Steps of training")
      ->check(CLI::Range(1, INT_MAX))
      ->capture_default_str();
  app.add_option("--batch", arguments.batch, "Images in each step")
      ->check(CLI::Range(2, 65536))
      ->capture_default_str();
  app.add_option("--seed", arguments.seed, "Of the weights, the batches and the dropout")
      ->capture_default_str();
  examples::add_options(app, arguments.common);
  CLI11_PARSE(app, count, words);
  train_and_test(arguments);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "outlive-fashion: " << error.what() << '\n';
  return EXIT_FAILURE;
}
