// Classifies Fashion-MNIST (Zalando Research) by nearest neighbour, while other jobs fault.
//
// It finds the nearest of 60,000 sealed references for each of the 10,000 test images, with `gemm`
// and two compiled argmin kernels. On either backend it prints "8497 right of 10000", and that the
// references were uploaded once. An image has at most 1024 pixels, and a file at most 1 GiB.

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <deque>
#include <iostream>

#include "search.hpp"

namespace {

namespace ol = outlive;

void classify(const std::string& directory, const std::string& device_name, int faults) {
  const ol::Device device = ol::Device::open(device_name);
  const examples::Images references = examples::read_images(directory, "train");
  const examples::Images tests = examples::read_images(directory, "t10k");
  if (tests.size() != references.size())
    throw std::runtime_error("the two sets' images differ in size");
  const nearest::Search search(device, references);
  const ol::jit::Launch crash{
      .kernel =
          device.compile({.code = "__global__ void crash(int* p) { *p = 1; }", .name = "crash"})
              .get(),
      .arguments = {nullptr}};

  std::deque<ol::Future<std::vector<int>>> answers;
  std::size_t classified = 0;
  int right = 0;
  const auto score_oldest = [&] {
    for (const int winner : std::move(answers.front()).get()) {
      right += references.labels.at(winner) == tests.labels[classified++] ? 1 : 0;
    }
    answers.pop_front();
  };

  int faults_sent = 0;
  for (std::int64_t done = 0; done < tests.count;) {
    const std::int64_t batch = std::min(nearest::Search::max_batch, tests.count - done);
    answers.push_back(
        search.submit(std::span(tests.pixels).subspan(done * tests.size(), batch * tests.size())));
    done += batch;
    // Evenly spread, each with batches in flight.
    for (; faults_sent < faults && (faults_sent + 1) * tests.count <= done * (faults + 1);
         ++faults_sent) {
      const ol::Error error = device.submit(crash).result().error();
      if (error.kind() != ol::ErrorKind::fault) error.rethrow();
    }
    if (answers.size() > 2) score_oldest();
  }
  while (!answers.empty()) score_oldest();

  const double query_bytes = 4.0 * static_cast<double>(tests.pixels.size());
  const double reference_bytes =
      4.0 * static_cast<double>(references.count * (references.size() + 1));
  std::cout << right << " right of " << tests.count << " on " << device.info().name << '\n'
            << "faults: " << faults_sent << ", generation: " << device.health().generation
            << ", uploads of the references: "
            << (static_cast<double>(device.load().bytes_uploaded) - query_bytes) / reference_bytes
            << '\n';
}

}  // namespace

int main(int count, char** arguments) try {
  std::string directory;
  std::string device = "auto";
  int faults = 0;
  CLI::App app("Classifies Fashion-MNIST's test images by their nearest training image.");
  app.add_option("DIR", directory, "Holds the four IDX files, gzipped or not")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("--device", device, "auto, cpu, cuda or cuda:N")->capture_default_str();
  app.add_option("--faults", faults, "Jobs that fault in mid-run")->check(CLI::Range(0, 10000));
  CLI11_PARSE(app, count, arguments);
  classify(directory, device, faults);
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::cerr << "outlive-nearest: " << error.what() << '\n';
  return EXIT_FAILURE;
}
