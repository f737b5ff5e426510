// Memory, and its ways in and out: uploads, downloads and snapshots.

#include "session.hpp"

namespace outlive::python {
namespace {

// Up to here a transfer is one job, whose wait for the queue can be interrupted.
constexpr std::size_t one_job_bytes = 64 << 10;

auto with_elements(DType dtype, const Bytes& bytes, const auto& visit) {
  return with_type(dtype, [&]<class T>(T /*type*/) {
    return visit(std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)));
  });
}

// As `issue`, for what may wait for pinned memory.
void stage(const Session& session, Draft* draft, const std::function<void(Job&)>& add) {
  Draft alone;
  (draft != nullptr ? *draft : alone).change(add);
  if (draft == nullptr) submit(session.device(), alone.job);
}

void upload(const Session& session, Draft* draft, const View& to, const Bytes& bytes) {
  if (draft == nullptr && bytes.size() > one_job_bytes) {
    const Unlocked guard;
    with_elements(to.dtype(), bytes, [&](auto data) { session.device().upload(to, data); });
    return;
  }
  stage(session, draft, [&](Job& job) {
    with_elements(to.dtype(), bytes, [&](auto data) { job.upload(to, data); });
  });
}

View upload_sealed(const Session& session, DType dtype, const Shape& shape, const Bytes& bytes) {
  const Unlocked guard;
  return with_elements(
      dtype, bytes, [&](auto data) { return session.device().upload(data, sealed).view(shape); });
}

// A vector of bool has no bytes to hand over, so the caller casts a `boolean` first.
std::unique_ptr<Pending> download(const Session& session, Draft* draft, const View& from) {
  return with_type<std::uint8_t>(from.dtype(), [&]<class T>(T /*type*/) {
    Future<std::vector<T>> elements;
    if (draft == nullptr && std::cmp_greater(from.size(), one_job_bytes / sizeof(T))) {
      elements = unlocked([&] { return session.device().download<T>(from); });
    } else {
      stage(session, draft, [&](Job& job) { elements = job.download<T>(from); });
    }
    return pending(std::move(elements), bytes_of<std::vector<T>>);
  });
}

}  // namespace

View allocate(const Session& session, const Draft* draft, DType dtype, const Shape& shape) {
  const Unlocked guard;
  return draft != nullptr && draft->recording ? session.device().alloc(dtype, shape)
                                              : session.device().alloc(dtype, shape, uninitialized);
}

void bind_transfers(nb::module_& module) {
  module.def("allocate", allocate, "session"_a, "draft"_a.none(), "dtype"_a, "shape"_a);
  module.def("upload", upload, "session"_a, "draft"_a.none(), "to"_a, "bytes"_a);
  module.def("upload_sealed", upload_sealed);
  module.def("download", download, "session"_a, "draft"_a.none(), "source"_a);
  module.def(
      "seal", [](const Session& self, const View& from) { return self.device().seal(from); },
      Blocks());
  module.def(
      "transfer",
      [](const Session& self, const View& from, const View& to) {
        self.device().transfer(from, to);
      },
      Blocks());
  module.def(
      "synchronize",
      [](const Session& self, const View* view) {
        const Device& device = self.device();
        return pending(unlocked(
            [&] { return view != nullptr ? device.synchronize(*view) : device.synchronize(); }));
      },
      "session"_a, "view"_a.none());

  nb::class_<Snapshot>(module, "Snapshot")
      .def("update",
           [](const Snapshot& self) { return pending(unlocked([&] { return self.update(); })); })
      .def("updated", [](const Snapshot& self) { return pending(self.updated()); })
      .def("restore",
           [](const Snapshot& self) { return pending(unlocked([&] { return self.restore(); })); });
  module.def(
      "snapshot",
      [](const Session& self, const std::vector<View>& views) {
        return self.device().snapshot(views);
      },
      Blocks());
}

}  // namespace outlive::python
