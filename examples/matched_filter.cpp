// Finds a known pulse in recordings whose noise is stronger than it, by correlating through the
// FFT.
//
//   outlive-matched-filter [DEVICE]

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numbers>
#include <random>

#include <outlive/outlive.hpp>

namespace {

namespace ol = outlive;

constexpr std::int64_t channels = 16;
constexpr std::int64_t samples = 30'000;
constexpr std::int64_t bins = samples / 2 + 1;
constexpr int pulse_length = 2000;

// Correlating with the pulse is multiplying by the conjugate of its spectrum.
constexpr const char* multiply = R"(
struct alignas(8) Complex { float re, im; };

__global__ void multiply(Complex* spectra, const Complex* pulse, int bins) {
  const int bin = blockIdx.x * blockDim.x + threadIdx.x;
  if (bin >= bins) return;
  const Complex s = spectra[blockIdx.y * bins + bin], p = pulse[bin];
  spectra[blockIdx.y * bins + bin] = {s.re * p.re + s.im * p.im, s.im * p.re - s.re * p.im};
})";

// A sweep up to the highest frequency that the samples can hold, then silence.
std::vector<float> chirp() {
  std::vector<float> pulse(samples);
  for (int t = 0; t < pulse_length; ++t) {
    pulse[t] = static_cast<float>(std::cos(std::numbers::pi * t * t / (2 * pulse_length)));
  }
  return pulse;
}

std::int64_t true_delay(std::int64_t channel) { return 100 + 1717 * channel; }

std::vector<float> record_echoes(const std::vector<float>& pulse) {
  std::mt19937 random(1);
  std::normal_distribution<float> noise(0, 2);
  std::vector<float> recordings(channels * samples);
  for (std::int64_t i = 0; i < channels * samples; ++i) {
    const std::int64_t since_echo = i % samples - true_delay(i / samples);
    recordings[i] = noise(random) + (since_echo >= 0 ? pulse[since_echo] : 0);
  }
  return recordings;
}

}  // namespace

int main(int count, char** arguments) try {
  const ol::Device gpu = ol::Device::open(count > 1 ? arguments[1] : "auto");
  const std::vector<float> pulse = chirp();
  const ol::View spectra = gpu.alloc(ol::DType::complex64, {channels, bins});
  const ol::View signals = gpu.alloc(ol::DType::f32, {channels, samples});
  gpu.submit(ol::fft::Forward{.from = gpu.upload(pulse), .to = spectra.view({bins})});
  const ol::View filter = gpu.seal(spectra.view({bins}));

  ol::Job job;
  job.upload(signals, record_echoes(pulse));
  job.add(ol::fft::Forward{.from = signals, .to = spectra});
  job.add(ol::jit::Launch{.kernel = gpu.compile({.code = multiply, .name = "multiply"}).get(),
                          .grid = {(bins + 255) / 256, channels},
                          .block = 256,
                          .arguments = {spectra, filter, bins}});
  job.add(ol::fft::Inverse{.from = spectra, .to = signals});
  const auto correlations = job.download<float>(signals);
  gpu.submit(std::move(job));

  int found = 0;
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    const auto first = correlations.get().begin() + channel * samples;
    const std::int64_t delay = std::max_element(first, first + samples) - first;
    std::cout << "channel " << channel << ": an echo at sample " << delay << '\n';
    found += delay == true_delay(channel) ? 1 : 0;
  }
  std::cout << found << " of " << channels << " echoes found to the sample on " << gpu.info().name
            << '\n';
  return found == channels ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
