// Times the dnn and tensor commands that Outlive computes itself, each against a Copy that moves as
// many bytes as it must. Usage: outlive-bench-commands [DEVICE [BATCH]]

#include <algorithm>
#include <cstdio>

#include <outlive/outlive.hpp>

namespace {

namespace ol = outlive;
namespace dnn = ol::dnn;
using ol::View;

class Bench {
 public:
  Bench(ol::Device device, ol::DType dtype, std::int64_t batch)
      : device_(std::move(device)), dtype_(dtype), batch_(batch) {}

  void matrices() const {
    const View x = array({batch_ * 256, 1024});
    const View y = array(x.shape());
    const View dy = array(x.shape());
    const ol::Shape wide{batch_ * 8, 32768};
    row("softmax", x, 2, dnn::Softmax{x, y});
    row("softmax, long rows", x, 2, dnn::Softmax{x.view(wide), y.view(wide)});
    row("layer norm", x, 2, dnn::LayerNorm{x, y, array({1024}), array({1024})});
    row("layer norm backward", x, 5,
        dnn::LayerNormBackward{x, dy, y, array({1024}), array({1024}), array({1024})});
    row("gelu", x, 2, dnn::Activation{x, y, dnn::Function::gelu});
    row("dropout", x, 2, dnn::Dropout{x, y, 0.1});
    row("reduce rows", x, 1, ol::tensor::Reduce{x, array({batch_ * 256}), {1}});
    row("reduce columns", x, 1, ol::tensor::Reduce{x, array({1024}), {0}});
    row("elementwise", x, 3, ol::tensor::Elementwise{x, dy, y});
    row("permute with alpha", x, 2,
        ol::tensor::Permute{x, y.view({1024, batch_ * 256}), {1, 0}, 2});
  }

  void images(bool channels_last) const {
    const auto image = [&](int side) {
      return channels_last ? array({batch_, side, side, 64}).permute({0, 3, 1, 2})
                           : array({batch_, 64, side, side});
    };
    const std::string layout = channels_last ? ", NHWC" : "";
    const View x = image(56);
    const View y = image(56);
    const View pooled = image(28);
    row("batch norm" + layout, x, 3, dnn::BatchNorm{x, y, array({64}), array({64})});
    row("max pooling" + layout, x, 1.25, dnn::Pooling{x, pooled, dnn::Pool::max, {3}, {1}, {2}});
    row("max pooling backward" + layout, x, 2.25,
        dnn::PoolingBackward{x, pooled, y, dnn::Pool::max, {3}, {1}, {2}});
  }

 private:
  View array(const ol::Shape& shape) const {
    const View view = device_.alloc(dtype_, shape);
    std::vector<float> run(64);
    for (int i = 0; float& value : run) value = 0.1F * static_cast<float>(i++ * 37 % 41) - 2;
    const ol::Shape runs{view.size() / std::ssize(run), run.size()};
    device_.submit(ol::Cast{device_.upload(run).broadcast(runs), view.view(runs)});
    return view;
  }

  // On the device, in the best of 8 jobs of 4.
  double microseconds(const auto& command) const {
    auto least = std::chrono::nanoseconds::max();
    for (int turn = 0; turn < 8; ++turn) {
      ol::Job job;
      for (int i = 0; i < 4; ++i) job.add(command);
      least = std::min<std::chrono::nanoseconds>(least, device_.time(std::move(job)).get());
    }
    return static_cast<double>(least.count()) / 4e3;
  }

  // The command reads and writes at least so many `arrays` of x's size.
  void row(const std::string& name, const View& x, double arrays, const auto& command) const {
    const double copy = microseconds(ol::Copy{array({x.size()}), array({x.size()})}) * arrays / 2;
    const double own = microseconds(command);
    std::printf("%-5s %-30s %10.1f us %6.2f times a copy\n",
                std::string(ol::to_string(dtype_)).c_str(), name.c_str(), own, own / copy);
  }

  ol::Device device_;
  ol::DType dtype_;
  std::int64_t batch_;
};

}  // namespace

int main(int count, char** words) try {
  const ol::Device device = ol::Device::open(count > 1 ? words[1] : "cuda:0", {.spares = 0});
  for (const ol::DType dtype : {ol::DType::f32, ol::DType::bf16}) {
    const Bench bench(device, dtype, count > 2 ? std::stoi(words[2]) : 256);
    bench.matrices();
    for (const bool channels_last : {false, true}) bench.images(channels_last);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
