// Memory, and its ways in and out: uploads, downloads and snapshots.

#include "session.hpp"

namespace outlive::python {
namespace {

auto with_elements(DType dtype, const Bytes& bytes, const auto& visit) {
  return with_type(dtype, [&]<class T>(T /*type*/) {
    return visit(std::span(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)));
  });
}

void upload(const Session& session, Draft* draft, const View& to, const Bytes& bytes) {
  with_elements(to.dtype(), bytes, [&](auto data) {
    if (draft != nullptr)
      return draft->change<Interruptible>([&](Job& job) { job.upload(to, data); });
    const Interruptible guard;
    session.device().upload(to, data);
  });
}

View upload_sealed(const Session& session, DType dtype, const Shape& shape, const Bytes& bytes) {
  const Interruptible guard;
  return with_elements(
      dtype, bytes, [&](auto data) { return session.device().upload(data, sealed).view(shape); });
}

// A vector of bool has no bytes to hand over, so the caller casts a `boolean` first.
std::unique_ptr<Pending> download(const Session& session, Draft* draft, const View& from) {
  return with_type<std::uint8_t>(from.dtype(), [&]<class T>(T /*type*/) {
    auto elements =
        draft != nullptr
            ? draft->change<Interruptible>([&](Job& job) { return job.download<T>(from); })
            : interruptibly([&] { return session.device().download<T>(from); });
    return pending(std::move(elements), bytes_of<std::vector<T>>);
  });
}

auto fields_of(const Residence& residence) {
  const auto name_of = [](std::optional<Location> place) -> std::optional<std::string> {
    if (!place) return std::nullopt;
    return place == Location::device ? "device" : "host";
  };
  const auto& [read_mostly, preferred, mapped_on_device] = residence.advice;
  return std::tuple(read_mostly, name_of(preferred), mapped_on_device,
                    name_of(residence.last_prefetch));
}

}  // namespace

View allocate(const Session& session, const Draft* draft, DType dtype, const Shape& shape) {
  const Interruptible guard;
  return allocate_unlocked(session, draft, dtype, shape);
}

View allocate_unlocked(const Session& session, const Draft* draft, DType dtype,
                       const Shape& shape) {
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
      Waits());
  module.def(
      "transfer",
      [](const Session& self, const View& from, const View& to) {
        self.device().transfer(from, to);
      },
      Waits());
  module.def(
      "synchronize",
      [](const Session& self, const View* view) {
        const Device& device = self.device();
        return pending(interruptibly(
            [&] { return view != nullptr ? device.synchronize(*view) : device.synchronize(); }));
      },
      "session"_a, "view"_a.none());

  module.def(
      "managed",
      [](const Session& self, DType dtype, const Shape& shape) {
        return self.device().managed(dtype, shape);
      },
      Waits());
  module.def("residence", [](const Session& self, const View& view) {
    return pending(interruptibly([&] { return self.device().residence(view); }), fields_of);
  });

  nb::class_<Snapshot>(module, "Snapshot")
      .def("update",
           [](const Snapshot& self) {
             return pending(interruptibly([&] { return self.update(); }));
           })
      .def("updated", [](const Snapshot& self) { return pending(self.updated()); })
      .def("restore", [](const Snapshot& self) {
        return pending(interruptibly([&] { return self.restore(); }));
      });
  module.def(
      "snapshot",
      [](const Session& self, const std::vector<View>& views) {
        return self.device().snapshot(views);
      },
      Waits());
}

}  // namespace outlive::python
