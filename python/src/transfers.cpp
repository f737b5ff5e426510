// Memory, and its ways in and out: uploads, downloads, snapshots and DLPack's tensors.

#include "session.hpp"

namespace outlive::python {
namespace {

namespace dlpack = nb::dlpack;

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

struct Mapping {
  std::shared_ptr<std::shared_ptr<void>> address;  // Letting go waits for the GPU.
};

dlpack::dtype dlpack_of(DType dtype) {
  using Code = dlpack::dtype_code;
  const auto of = [&](Code code) {
    return dlpack::dtype{static_cast<std::uint8_t>(code),
                         static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  };
  switch (dtype) {
    case DType::f64:
    case DType::f32:
    case DType::f16: return of(Code::Float);
    case DType::bf16: return of(Code::Bfloat);
    case DType::f8e4m3: return of(Code::Float8_E4M3FN);
    case DType::f8e5m2: return of(Code::Float8_E5M2);
    case DType::complex64:
    case DType::complex128: return of(Code::Complex);
    case DType::i8:
    case DType::i32:
    case DType::i64: return of(Code::Int);
    case DType::u8:
    case DType::u32:
    case DType::u64: return of(Code::UInt);
    case DType::boolean: break;
  }
  return of(Code::Bool);
}

using Place = std::tuple<int, int>;  // DLPack's type of device, and its number.

// The start of DLPack's DLManagedTensorVersioned, and its flags.
struct Versioned {
  static constexpr std::uint64_t read_only = 1;
  static constexpr std::uint64_t copied = 2;

  std::array<std::uint32_t, 2> version;
  void* manager;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
};

// A capsule for memory that `owner` keeps. Only a `versioned` one has the flags.
nb::any lend(std::uintptr_t address, DType dtype, const Shape& shape, const Shape& strides,
             const Place& place, const nb::object& owner, bool versioned, bool read_only,
             bool copied) {
  const std::vector<std::size_t> extents(shape.begin(), shape.end());
  const nb::object tensor = nb::cast(nb::ndarray<nb::array_api>(
      reinterpret_cast<void*>(address), extents.size(), extents.data(), owner, strides.begin(),
      dlpack_of(dtype), std::get<0>(place), std::get<1>(place)));
  const auto capsule = nb::borrow<nb::capsule>(
      tensor.attr("__dlpack__")("max_version"_a = std::tuple(versioned ? 1 : 0, 0)));
  if (versioned) {
    static_cast<Versioned*>(capsule.data("dltensor_versioned"))->flags =
        (read_only ? Versioned::read_only : 0) | (copied ? Versioned::copied : 0);
  }
  return nb::borrow<nb::any>(capsule);
}

// Another framework's tensor, which lives as long as this does.
struct Borrowed {
  DType dtype() const {
    for (int code = 0; code <= static_cast<int>(DType::boolean); ++code) {
      if (dlpack_of(static_cast<DType>(code)) == tensor.dtype()) return static_cast<DType>(code);
    }
    throw Error(ErrorKind::unsupported, "from_dlpack: Outlive has no dtype for DLPack's code " +
                                            std::to_string(tensor.dtype().code) + " with " +
                                            std::to_string(tensor.dtype().bits) + " bits");
  }
  Shape shape() const { return Shape(std::span(tensor.shape_ptr(), tensor.ndim())); }
  Shape strides() const { return Shape(std::span(tensor.stride_ptr(), tensor.ndim())); }
  std::uintptr_t address() const { return reinterpret_cast<std::uintptr_t>(tensor.data()); }

  nb::ndarray<nb::ro> tensor;
};

void bind_dlpack(nb::module_& module) {
  nb::class_<Mapping>(module, "Mapping").def_prop_ro("address", [](const Mapping& self) {
    return reinterpret_cast<std::uintptr_t>(self.address->get());
  });
  module.def("map", [](const Session& session, const View& view) {
    return Mapping{with_threads(unlocked([&] { return session.device().map(view); }))};
  });
  module.def("lend", lend);
  nb::class_<Borrowed>(module, "Borrowed")
      .def_prop_ro("dtype", &Borrowed::dtype)
      .def_prop_ro("shape", &Borrowed::shape)
      .def_prop_ro("strides", &Borrowed::strides)
      .def_prop_ro("address", &Borrowed::address);
  module.def("borrow", [](const nb::object& capsule) {
    return Borrowed{nb::cast<nb::ndarray<nb::ro>>(capsule, false)};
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
           [](Snapshot& self) { return pending(unlocked([&] { return self.update(); })); })
      .def("updated", [](const Snapshot& self) { return pending(self.updated()); })
      .def("restore",
           [](const Snapshot& self) { return pending(unlocked([&] { return self.restore(); })); });
  module.def(
      "snapshot",
      [](const Session& self, const std::vector<View>& views) {
        return self.device().snapshot(views);
      },
      Blocks());
  bind_dlpack(module);
}

}  // namespace outlive::python
