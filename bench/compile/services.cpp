// A pipeline beside its slowest part, and what it costs to be observed.

#include <algorithm>
#include <cmath>

#include "compile/suite.hpp"

namespace bench {
namespace {

constexpr std::int64_t length = 4096;
constexpr std::int64_t bins = length / 2 + 1;
constexpr std::int64_t depth = 4;
constexpr int frames = 100;

// It takes out the mean, and halves the rest.
constexpr const char* filtering = R"(
struct alignas(8) Complex { float re, im; };

__global__ void filter(Complex* spectra, int bins) {
  const int bin = blockIdx.x * blockDim.x + threadIdx.x;
  if (bin >= bins) return;
  Complex& x = spectra[blockIdx.y * bins + bin];
  const float gain = bin == 0 ? 0 : 0.5f;
  x = {gain * x.re, gain * x.im};
})";

class Filter {
 public:
  explicit Filter(ol::Device device) : device_(std::move(device)) {
    std::ranges::copy(random_floats(frame_.size(), 1), frame_.begin());
    for (std::int64_t slot = 0; slot < depth; ++slot) {
      signals_.push_back(device_.alloc(ol::DType::f32, {rows_, length}));
      spectra_.push_back(device_.alloc(ol::DType::complex64, {rows_, bins}));
    }
  }

  // Gives the last frame.
  ol::HostBuffer<float> through_pipeline() const {
    auto pipeline = ol::make_pipeline<int>(
        depth, [this](int frame) { return upload(frame).then([frame] { return frame; }); },
        [this](int frame) { return compute(frame).then([frame] { return frame; }); },
        [this](int frame) { return download(frame); });
    ol::HostBuffer<float> last;
    for (int frame = 0; frame < frames + depth; ++frame) {
      if (frame >= depth) last = pipeline.pop().value().value();
      if (frame < frames) pipeline.push(frame);
    }
    return last;
  }

  void compute_alone() const {
    for (int frame = 0; frame < frames; ++frame) compute(0);
    device_.synchronize().get();
  }

  void copies_alone() const {
    std::array<ol::Future<ol::HostBuffer<float>>, depth> arriving;
    for (int frame = 0; frame < frames; ++frame) {
      if (frame >= depth) arriving.at(frame % depth).get();
      arriving.at(frame % depth) = {};
      upload(0);
      arriving.at(frame % depth) = download(1);
    }
    device_.synchronize().get();
  }

  void check(const ol::HostBuffer<float>& result) const {
    for (std::int64_t first = 0; first < rows_ * length; first += length) {
      double mean = 0;
      for (std::int64_t i = 0; i < length; ++i)
        mean += static_cast<double>(frame_[first + i]) / length;
      for (std::int64_t i = first; i < first + length; ++i)
        require(std::abs(result[i] - (frame_[i] - mean) / 2) < 1e-5, "the filtered frame is wrong");
    }
  }

 private:
  ol::Future<void> upload(int frame) const {
    return device_.upload(signals_[frame % depth], frame_);
  }

  ol::Future<void> compute(int frame) const {
    const ol::View& signal = signals_[frame % depth];
    const ol::View& spectrum = spectra_[frame % depth];
    ol::Job job;
    job.add(ol::fft::Forward{signal, spectrum});
    job.add(ol::jit::Launch{.kernel = kernel_,
                            .grid = {bins / 256 + 1, rows_},
                            .block = 256,
                            .arguments = {spectrum, bins}});
    job.add(ol::fft::Inverse{spectrum, signal});
    return device_.submit(std::move(job));
  }

  ol::Future<ol::HostBuffer<float>> download(int frame) const {
    return device_.download<float>(signals_[frame % depth], ol::pinned);
  }

  ol::Device device_;
  std::int64_t rows_ = device_.info().backend == ol::Backend::cpu ? 16 : 4096;
  ol::HostBuffer<float> frame_ = device_.pinned<float>(rows_ * length);
  ol::jit::Kernel kernel_ = device_.compile({.code = filtering, .name = "filter"}).get();
  std::vector<ol::View> signals_;
  std::vector<ol::View> spectra_;
};

void pipeline_row(const Suite& suite) {
  const ol::Device device = ol::Device::open(suite.device);
  const Filter filter(device);
  filter.check(filter.through_pipeline());
  await_spares(device);
  Row row{"pipeline", "ms", "the slower of the compute alone and both copies at once"};
  Samples computes;
  Samples copies;
  alternate(
      row, 8, [&] { return time_of([&] { filter.through_pipeline(); }) / frames; },
      [&] {
        computes.push_back(time_of([&] { filter.compute_alone(); }) / frames);
        copies.push_back(time_of([&] { filter.copies_alone(); }) / frames);
        return std::max(computes.back(), copies.back());
      });
  row.figures = {{"compute", row.in_unit(median_of(computes))},
                 {"copies", row.in_unit(median_of(copies))}};
  suite.print(row, device);
}

void observed_row(const Suite& suite, const std::string& name, const ol::DeviceOptions& options) {
  const auto filling = [](const ol::Device& device) {
    await_spares(device);
    return per_call(20'000, [device, word = device.alloc<int>(1)](int calls) {
      repeat(device, ol::Fill{word, 1}, calls);
    });
  };
  const ol::Device observed = ol::Device::open(suite.device, options);
  Row row{"observed/" + name, "us", "a tiny job with all of it off"};
  alternate(row, 12, filling(observed), filling(ol::Device::open(suite.device)));
  suite.print(row, observed);
}

}  // namespace

void service_rows(Suite& suite) {
  if (suite.session.wants("services", "pipeline"))
    suite.attempt("pipeline", [&] { pipeline_row(suite); });
  if (!suite.session.wants("services", "observed")) return;
  suite.attempt("observed", [&] {
    observed_row(suite, "latency", {.observation = {.latency = true}});
    observed_row(suite, "trace", {.observation = {.trace = 100'000}});
    observed_row(suite, "journal", {.journal = ol::create_journal(suite.scratch / "journal")});
  });
}

}  // namespace bench
