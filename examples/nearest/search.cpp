#include "search.hpp"

#include <algorithm>
#include <stdexcept>

namespace nearest {
namespace {

namespace ol = outlive;

constexpr std::int64_t chunk = 250;  // References per thread in the first pass.
constexpr std::int64_t block = 128;

// |q - r|^2 is |r|^2 - 2 q.r, plus a term that is the same for every r. A key holds that above the
// index, so the least key is the answer. No threads cooperate, so the CPU runs this source too.
constexpr const char* kernels = R"(
__global__ void argmin_of_chunk(const float* products, const int* norms, int references, int queries,
                                int chunk, long long* candidates) {
  const int query = blockIdx.y * blockDim.x + threadIdx.x;
  if (query >= queries) return;
  long long best = 0x7fffffffffffffff;
  for (int r = blockIdx.x * chunk; r < (blockIdx.x + 1) * chunk && r < references; ++r) {
    const long long score = norms[r] - 2 * (int)products[(long long)r * queries + query];
    const long long key = score * (1LL << 32) + r;
    best = key < best ? key : best;
  }
  candidates[(long long)blockIdx.x * queries + query] = best;
}

__global__ void argmin(const long long* candidates, int chunks, int queries, int* winners) {
  const int query = blockIdx.x * blockDim.x + threadIdx.x;
  if (query >= queries) return;
  long long best = candidates[query];
  for (long long c = 1; c < chunks; ++c) {
    const long long key = candidates[c * queries + query];
    best = key < best ? key : best;
  }
  winners[query] = (int)(best & 0x7fffffff);
}
)";

// Shifting changes no distance, and keeps every sum of up to 1024 products within 2^24, where f32
// is exact. So the answer does not depend on the device or on the order in which it adds.
constexpr std::int64_t max_pixels = 1024;

std::vector<float> centred(std::span<const std::uint8_t> pixels) {
  std::vector<float> values(pixels.size());
  std::ranges::transform(pixels, values.begin(),
                         [](int pixel) { return static_cast<float>(pixel - 128); });
  return values;
}

std::int64_t pieces(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

}  // namespace

Search::Search(ol::Device device, const examples::Images& references)
    : device_(std::move(device)), count_(references.count), size_(references.size()) {
  if (size_ > max_pixels) {
    throw std::runtime_error("an image has " + std::to_string(size_) +
                             " pixels; the limit is 1024");
  }
  const auto first_pass = device_.compile({.code = kernels, .name = "argmin_of_chunk"});
  const auto second_pass = device_.compile({.code = kernels, .name = "argmin"});

  const std::vector<float> values = centred(references.pixels);
  std::vector<int> norms(static_cast<std::size_t>(count_));
  for (std::int64_t i = 0; i < count_ * size_; ++i)
    norms[i / size_] += static_cast<int>(values[i] * values[i]);
  references_ = device_.upload(values, ol::sealed).view({count_, size_});
  norms_ = device_.upload(norms, ol::sealed);

  queries_ = device_.alloc<float>(max_batch * size_);
  products_ = device_.alloc<float>(count_ * max_batch);
  candidates_ = device_.alloc<std::int64_t>(pieces(count_, chunk) * max_batch);
  winners_ = device_.alloc<int>(max_batch);
  argmin_of_chunk_ = first_pass.get();
  argmin_ = second_pass.get();
}

ol::Future<std::vector<int>> Search::submit(std::span<const std::uint8_t> pixels) const {
  const std::int64_t batch = std::ssize(pixels) / size_;
  const std::int64_t chunks = pieces(count_, chunk);
  const ol::View queries = queries_.view({batch, size_});
  const ol::View products = products_.view({count_, batch});
  const ol::View candidates = candidates_.view({chunks, batch});
  const ol::Buffer<int> winners = winners_.subrange(0, batch);

  // It reads only sealed buffers, its own upload and its own results, so a fault cannot lose it.
  ol::Job job;
  job.upload(queries, centred(pixels));
  job.add(ol::blas::Gemm{.a = references_, .b = queries.transpose(), .c = products});
  job.add(ol::jit::Launch{
      .kernel = argmin_of_chunk_,
      .grid = {chunks, pieces(batch, block)},
      .block = block,
      .arguments = {products, norms_, count_, batch, chunk, ol::jit::out(candidates)}});
  job.add(ol::jit::Launch{.kernel = argmin_,
                          .grid = pieces(batch, block),
                          .block = block,
                          .arguments = {candidates, chunks, batch, ol::jit::out(winners)}});
  auto answer = job.download(winners);
  device_.submit(std::move(job));
  return answer;
}

}  // namespace nearest
