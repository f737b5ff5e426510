// Lends memory to other frameworks, and borrows theirs.

#include "session.hpp"

namespace outlive::python {
namespace {

namespace dlpack = nb::dlpack;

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

}  // namespace

void bind_dlpack(nb::module_& module) {
  nb::class_<Mapping>(module, "Mapping").def_prop_ro("address", [](const Mapping& self) {
    return reinterpret_cast<std::uintptr_t>(self.address->get());
  });
  module.def("map", [](const Session& session, const View& view) {
    return Mapping{with_threads(interruptibly([&] { return session.device().map(view); }))};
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

}  // namespace outlive::python
