#include "llm/steps/cache.hpp"

#include "command/memory.hpp"
#include "device/internal_memory.hpp"

namespace outlive::detail::llm {
namespace {

constexpr int most_fills_in_a_job = 1024;

}  // namespace

Cache::Cache(Device device, const ModelSizes& sizes, const EngineInfo& info,
             std::int64_t most_checked, Stage& stage, Arrays& arrays)
    : device_(std::move(device)),
      most_checked_(most_checked),
      stage_(stage),
      arrays_(arrays),
      memory_(internal_array(device_, info.dtype,
                             {sizes.layers, info.cache_tokens / page_size + 1, page_size,
                              2 * sizes.key_heads, sizes.features})) {
  arrays["cache"] = memory_;
  for (std::int64_t layer = 0; layer < sizes.layers; ++layer)
    arrays[cache_name(layer)] = memory_.slice(0, layer, layer + 1);
  arrays["checked"] = internal_scratch(device_, DType::i32, {most_checked});
  arrays["checksums"] = internal_scratch(device_, DType::u64, {most_checked});
}

Cache::Checksums Cache::add_checksums(Job& job, std::vector<PageNumber> pages) {
  const std::int64_t count = std::ssize(pages);
  const std::int64_t rows = padded_length(count, most_checked_);
  pages.resize(rows);
  job.upload(arrays_.at("checked").slice(0, 0, rows), pages);
  job.add(stage_.graph({{"rows", rows}, {"cache_pages", this->pages()}}, arrays_));
  return job.download<Checksum>(arrays_.at("checksums").slice(0, 0, count));
}

// The job reads nothing but what it revives and uploads, so it runs again after another's fault.
std::vector<Checksum> Cache::revive(std::span<const PageNumber> pages) try {
  if (pages.empty()) return {};
  Job job;
  job.label("checking the cache");
  job.add(Touch{memory_, /*revives=*/true});
  std::vector<Checksums> parts;
  for (auto rest = pages; !rest.empty();) {
    const auto part = rest.first(std::min(std::ssize(rest), most_checked_));
    parts.push_back(add_checksums(job, {part.begin(), part.end()}));
    rest = rest.subspan(part.size());
  }
  device_.submit(std::move(job));
  std::vector<Checksum> found;
  for (const Checksums& part : parts) std::ranges::copy(part.get(), std::back_inserter(found));
  return found;
} catch (const Error&) {
  return {};
}

void Cache::clear(std::span<const PageNumber> kept) const {
  Job job;
  int fills = 0;
  std::int64_t begin = 0;
  const auto fill_up_to = [&](std::int64_t end) {
    if (begin < end) {
      if (++fills % most_fills_in_a_job == 0) device_.submit(std::exchange(job, {}));
      job.add(Fill{memory_.slice(1, begin, end), 0});
    }
    begin = end + 1;
  };
  std::ranges::for_each(kept, fill_up_to);
  fill_up_to(pages());
  device_.submit(std::move(job));
}

}  // namespace outlive::detail::llm
