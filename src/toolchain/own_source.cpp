#include "toolchain/own_source.hpp"

#include <string_view>

#include "core/format.hpp"

namespace outlive::detail {
namespace {

struct Embedded {
  std::string_view path;
  std::string_view code;
};

constexpr Embedded embedded[] = {
#include "embedded/device_sources.inc"
};

// Only these, so that a change to another file costs no entry of the disk cache.
void add_includes(std::string_view code, jit::Source& source) {
  for (const auto& [path, header] : embedded) {
    if (code.find(text("#include \"{}\"", path)) != std::string_view::npos &&
        source.headers.emplace(path, header).second) {
      add_includes(header, source);
    }
  }
}

}  // namespace

jit::Source generated_source(std::string code, std::string name) {
  jit::Source source{.code = std::move(code), .name = std::move(name)};
  add_includes(source.code, source);
  return source;
}

jit::Source own_source(const std::string& file, std::string name) {
  return generated_source(text("#include \"backend/cuda/kernels/{}\"", file), std::move(name));
}

}  // namespace outlive::detail
