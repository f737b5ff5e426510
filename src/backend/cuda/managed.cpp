#include "backend/cuda/managed.hpp"

#include "backend/cuda/stream.hpp"
#include "core/region.hpp"

namespace outlive::detail::cuda {
namespace {

struct Span {
  explicit Span(const View& view)
      : first(static_cast<CUdeviceptr>(hull(view).begin)),
        size(static_cast<std::size_t>(hull(view).end - hull(view).begin)) {}

  CUdeviceptr first;
  std::size_t size;
};

CUmemLocation location_of(Location location, int ordinal) {
  if (location == Location::host) return {CU_MEM_LOCATION_TYPE_HOST, 0};
  return {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
}

}  // namespace

Pages::Pages(int ordinal)
    : ordinal_(ordinal),
      takes_hints_(attribute(ordinal, CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS) != 0) {}

void Pages::run(const Prefetch& command, const Call& call) const {
  if (!takes_hints_ || command.view.size() == 0 || !may_synchronize(call)) return;
  const Span span(command.view);
  check(driver().cuMemPrefetchAsync(span.first, span.size, location_of(command.to, ordinal_), 0,
                                    stream_of(call).handle()),
        "prefetch");
}

void Pages::run(const Advise& command, const Call& call) const {
  if (!takes_hints_ || command.view.size() == 0 || !may_synchronize(call)) return;
  call.stream.synchronize();  // Advice takes effect at once.
  const Span span(command.view);
  const auto advise = [&](bool set, CUmem_advise on, CUmem_advise off, Location where) {
    check(driver().cuMemAdvise(span.first, span.size, set ? on : off, location_of(where, ordinal_)),
          "advise");
  };
  const Advice& advice = command.advice;
  advise(advice.read_mostly, CU_MEM_ADVISE_SET_READ_MOSTLY, CU_MEM_ADVISE_UNSET_READ_MOSTLY,
         Location::device);
  advise(advice.preferred.has_value(), CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
         CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION, advice.preferred.value_or(Location::device));
  advise(advice.mapped_on_device, CU_MEM_ADVISE_SET_ACCESSED_BY, CU_MEM_ADVISE_UNSET_ACCESSED_BY,
         Location::device);
}

void Pages::run(const Inspect& command, const Call& call) const {
  if (!may_synchronize(call)) return;
  call.stream.synchronize();
  const Span span(command.view);
  const auto ask = [&](CUmem_range_attribute which) {
    int value = 0;
    check(driver().cuMemRangeGetAttribute(&value, sizeof value, which, span.first, span.size),
          "inspect pages");
    return value;
  };
  const auto location = [&](CUmem_range_attribute which) {
    const int id = ask(which);
    return id == CU_DEVICE_INVALID ? std::optional<Location>()
           : id == CU_DEVICE_CPU   ? Location::host
                                   : Location::device;
  };
  Residence residence;
  if (takes_hints_ && command.view.size() > 0) {
    residence = {{ask(CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY) != 0,
                  location(CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION),
                  location(CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY) == Location::device},
                 location(CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION)};
  }
  const Inspect::Bytes bytes = Inspect::to_bytes(residence);
  std::memcpy(address(command.to), bytes.data(), bytes.size());
}

}  // namespace outlive::detail::cuda
