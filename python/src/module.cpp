// The module, its errors, and the types that all its parts use.

#include <cstring>

#include <outlive/version.hpp>
#include <outlive/view.hpp>

#include "binding.hpp"
#include "core/allocation.hpp"
#include "core/internals.hpp"

namespace outlive::python {
namespace {

// It runs no Python code, within which the interpreter's exit could end a daemon thread.
void translate(const std::exception_ptr& thrown, void* classes_by_kind) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  const nb::handle classes = static_cast<PyObject*>(classes_by_kind);
  const nb::object raised = classes[text_of(to_string(error.kind()))](text_of(error.what()));
  raised.attr("may_have_run") = error.may_have_run();
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

Scalar scalar_of(DType dtype, const nb::bytes& bytes) {
  if (bytes.size() != size_of(dtype)) throw nb::value_error("a number has the size of its dtype");
  return with_type(dtype, [&](auto number) {
    std::memcpy(static_cast<void*>(&number), bytes.data(), sizeof number);
    return Scalar(number);
  });
}

void bind_views(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (int code = 0; code <= static_cast<int>(DType::boolean); ++code) {
    const auto dtype = static_cast<DType>(code);
    dtypes.value(std::string(to_string(dtype)).c_str(), dtype);
  }

  nb::class_<Scalar>(module, "Scalar").def(nb::new_(&scalar_of));

  nb::class_<View>(module, "View")
      .def_prop_ro("dtype", &View::dtype)
      .def_prop_ro("shape", &View::shape)
      .def_prop_ro("strides", &View::strides)
      .def_prop_ro("byte_offset", [](const View& view) { return detail::Internals::offset(view); })
      .def_prop_ro("contiguous", &View::contiguous)
      .def_prop_ro("sealed", &View::sealed)
      .def_prop_ro("managed",
                   [](const View& view) {
                     return detail::Internals::allocation(view)->placement ==
                            detail::Placement::managed;
                   })
      .def("window", [](const View& view, const Shape& shape, const Shape& strides,
                        std::int64_t offset) { return view.view(shape, strides, offset); });
}

}  // namespace
}  // namespace outlive::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro's signature.
NB_MODULE(_core, module) {
  namespace python = outlive::python;
  nanobind::set_leak_warnings(false);  // Daemon threads hold objects at exit.
  module.def("raise_as", [](nanobind::object classes_by_kind) {
    nanobind::register_exception_translator(python::translate, classes_by_kind.release().ptr());
  });
  module.attr("version") = std::string(outlive::version());
  module.attr("max_rank") = outlive::max_rank;
  python::bind_views(module);
  python::bind_futures(module);
  python::bind_devices(module);
  python::bind_work(module);
  python::bind_remote(module);
  python::bind_transfers(module);
  python::bind_sharing(module);
  python::bind_dlpack(module);
  python::bind_commands(module);
  python::bind_fleet(module);
  python::bind_rows(module);
  python::bind_extents(module);
  python::bind_tapes(module);
  python::bind_loops(module);
  python::bind_shortcuts(module);
  python::bind_transforms(module);
  python::bind_layers(module);
  python::bind_language_models(module);
}
