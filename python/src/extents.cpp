#include "extents.hpp"

#include <nanobind/stl/map.h>

namespace nanobind::detail {

using outlive::python::ExtentHandle;

// NOLINTNEXTLINE(bugprone-exception-escape): an Extent made from an int64_t refuses none.
bool type_caster<outlive::Extent>::from_python(handle source, std::uint32_t flags,
                                               cleanup_list* cleanup) noexcept {
  if (ExtentHandle* own = nullptr; !PyLong_Check(source.ptr()) &&
                                   try_cast(getattr(source, "_handle", none()), own) &&
                                   own != nullptr) {
    value = own->extent;
    return true;
  }
  make_caster<std::int64_t> number;
  if (!number.from_python(source, flags, cleanup)) return false;
  value = number.value;
  return true;
}

handle type_caster<outlive::Extent>::from_cpp(const outlive::Extent& extent, rv_policy /*policy*/,
                                              cleanup_list* /*cleanup*/) noexcept {
  if (extent.fixed()) return PyLong_FromLongLong(extent.least());
  try {
    return module_::import_("outlive._base.extents")
        .attr("Dim")
        .attr("_of")(ExtentHandle{extent})
        .release();
  } catch (python_error& error) {
    error.restore();
    return {};
  }
}

bool type_caster<outlive::Extents>::from_python(handle source, std::uint32_t flags,
                                                cleanup_list* cleanup) noexcept {
  make_caster<std::vector<outlive::Extent>> all;
  if (!all.from_python(source, flags, cleanup) || all.value.size() > outlive::max_rank)
    return false;
  value = outlive::Extents(all.value);
  return true;
}

handle type_caster<outlive::Extents>::from_cpp(const outlive::Extents& extents, rv_policy policy,
                                               cleanup_list* cleanup) noexcept {
  object all = steal(PyTuple_New(std::ssize(extents)));
  for (std::size_t axis = 0; all.is_valid() && axis < extents.size(); ++axis) {
    const handle each = make_caster<outlive::Extent>::from_cpp(extents[axis], policy, cleanup);
    if (!each.is_valid()) return {};
    PyTuple_SetItem(all.ptr(), static_cast<Py_ssize_t>(axis), each.ptr());
  }
  return all.release();
}

}  // namespace nanobind::detail

namespace outlive::python {

void bind_extents(nb::module_& module) {
  using Lengths = std::map<std::string, std::int64_t>;
  nb::class_<ExtentHandle>(module, "Extent")
      .def(nb::new_([](const std::string& name, std::int64_t most, std::int64_t least) {
        return ExtentHandle{Extent::dynamic(name, most, least)};
      }))
      .def_prop_ro("least", [](const ExtentHandle& self) { return self.extent.least(); })
      .def_prop_ro("most", [](const ExtentHandle& self) { return self.extent.most(); })
      .def("at",
           [](const ExtentHandle& self, const Lengths& lengths) { return self.extent.at(lengths); })
      .def("__str__", [](const ExtentHandle& self) { return to_string(self.extent); })
      .def_static("add", [](const Extent& a, const Extent& b) { return a + b; })
      .def_static("subtract", [](const Extent& a, const Extent& b) { return a - b; })
      .def_static("multiply", [](const Extent& a, const Extent& b) { return a * b; })
      .def_static("floor_divide", [](const Extent& a, const Extent& b) { return a / b; })
      .def_static("remainder", [](const Extent& a, const Extent& b) { return a % b; });
}

}  // namespace outlive::python
