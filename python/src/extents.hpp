#pragma once

// In Python a fixed Extent is an int, and any other is a `Dim`, which holds an ExtentHandle.

#include <outlive/extent.hpp>

#include "binding.hpp"

namespace outlive::python {

struct ExtentHandle {
  Extent extent;
};

}  // namespace outlive::python

namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): nanobind's names.
template <>
struct type_caster<outlive::Extent> {
  NB_TYPE_CASTER(outlive::Extent, const_name("int"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept;
  static handle from_cpp(const outlive::Extent& extent, rv_policy, cleanup_list*) noexcept;
};

template <>
struct type_caster<outlive::Extents> {
  NB_TYPE_CASTER(outlive::Extents, io_name("collections.abc.Sequence[int]", "tuple[int, ...]"))

  bool from_python(handle source, std::uint32_t flags, cleanup_list* cleanup) noexcept;
  static handle from_cpp(const outlive::Extents& extents, rv_policy, cleanup_list*) noexcept;
};
// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail
