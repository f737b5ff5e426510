#include "command/managed.hpp"

#include <cstring>

#include <outlive/device.hpp>

#include "backend/platform.hpp"
#include "core/format.hpp"
#include "device/transfers.hpp"
#include "device/when_done.hpp"

namespace outlive {

using detail::Placement;

View Device::managed(DType dtype, const Shape& shape) const {
  if (runtime().options().managed_limit == 0) {
    detail::refuse("managed: the device was opened with a managed_limit of 0");
  }
  View view = detail::zeroed(runtime().allocate(Placement::managed, dtype, shape));
  submit(Advise{view});  // The pages may have been another buffer's.
  return view;
}

Future<Residence> Device::residence(const View& view) const {
  runtime().require_own("residence", view);
  const detail::PinnedMemory answer =
      runtime().pin(Placement::download, DType::u8, {sizeof(detail::Inspect::Bytes)});
  return detail::when_done(runtime().run(detail::Inspect{view, answer.view}), [answer] {
    detail::Inspect::Bytes bytes{};
    std::memcpy(bytes.data(), answer.data, bytes.size());
    return detail::Inspect::from_bytes(bytes);
  });
}

void* Device::host_address(const View& view) const {
  runtime().require_own("on_host", view);
  detail::require_managed("on_host", view);
  if (runtime().options().isolation != Isolation::in_process) {
    detail::refuse(
        "on_host: managed pages belong to the worker's process; open the device in_process");
  }
  if (!detail::platform(info().backend).shares_managed_pages(info().ordinal)) {
    detail::raise(ErrorKind::unsupported,
                  "on_host: {} has no concurrent managed access, so touching a page while any job "
                  "runs would end this process; download the buffer",
                  info().name);
  }
  synchronize(view).get();
  return runtime().managed_address(view);
}

}  // namespace outlive
