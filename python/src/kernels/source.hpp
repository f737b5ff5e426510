#pragma once

#include <outlive/jit.hpp>
#include <outlive/manifest.hpp>

#include "codegen/own_source.hpp"

namespace outlive::python {

// The elementwise kernel of one dtype. Its functions are those of `Numerics::exact`.
inline jit::Source elementwise_source(Backend backend, DType dtype) {
  static constexpr std::pair<const char*, const char*> files[] = {
#include "embedded/python_kernels.inc"
  };
  const std::string type =
      (dtype == DType::boolean ? "" : "outlive::generated::") + std::string(to_string(dtype));
  jit::Source source = detail::generated_source(
      backend, "#include \"codegen/kernels/elements.cuh\"\n#include \"elementwise.cuh\"\n",
      "outlive::generated::elementwise<" + type + ">");
  for (const auto& [path, code] : files) {
    const std::string_view whole = path;
    source.headers.emplace(whole.substr(whole.rfind('/') + 1), code);
  }
  if (backend == Backend::cuda)
    source.options.insert(source.options.end(), {"-DOUTLIVE_NUMERICS=0", "-w"});
  return source;
}

}  // namespace outlive::python
