#include "codegen/own_source.hpp"

#include <string_view>
#include <vector>

namespace outlive::detail {
namespace {

// The code is no string_view, since measuring all of it would pass Clang's limit on constant steps.
struct Embedded {
  std::string_view path;
  const char* code;
};

constexpr Embedded embedded[] = {
#include "embedded/device_sources.inc"
};

// Only these, so that a change to another file costs no entry of the disk cache.
void add_includes(std::string_view code, jit::Source& source) {
  for (const auto& [path, header] : embedded) {
    if (code.find("#include \"" + std::string(path) + '"') != std::string_view::npos &&
        source.headers.emplace(path, header).second) {
      add_includes(header, source);
    }
  }
}

// In the options, so that the cache keeps machines apart.
std::vector<std::string> instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("x86-64-v4")) return {"-march=x86-64-v4", "-mprefer-vector-width=512"};
  if (__builtin_cpu_supports("x86-64-v3")) return {"-march=x86-64-v3"};
#endif
  return {};
}

std::vector<std::string> options_for(Backend backend) {
  if (backend == Backend::cuda) return {"--fmad=false"};
  std::vector<std::string> options = instruction_set();
  // Nothing reads the flags or errno, and to keep them no loop with a branch could be vectorised.
  options.insert(options.end(), {"-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno", "-w",
                                 "-DOUTLIVE_MINIMAL"});
  return options;
}

}  // namespace

jit::Source generated_source(Backend backend, std::string code, std::string name) {
  jit::Source source{.code = std::move(code), .name = std::move(name)};
  source.options = options_for(backend);
  add_includes(source.code, source);
  return source;
}

jit::Source own_source(const std::string& file, std::string name) {
  return generated_source(Backend::cuda, "#include \"backend/cuda/kernels/" + file + '"',
                          std::move(name));
}

}  // namespace outlive::detail
