#include "codegen/emit/source.hpp"

#include <cctype>

#include "codegen/own_source.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr std::size_t max_name_length = 60;

// "product f32[64, 30] by ..." gives "of_product_f32_64_30_by_...".
std::string identifier(std::string_view title) {
  std::string name = "of_";
  for (const char each : title.substr(0, std::min(title.find('('), max_name_length))) {
    if (std::isalnum(static_cast<unsigned char>(each)) != 0) {
      name += each;
    } else if (name.back() != '_') {
      name += '_';
    }
  }
  return name.substr(0, name.find_last_not_of('_') + 1);
}

std::string opening(const char* backend, const std::vector<const Function*>& functions) {
  std::set<std::string> headers{text("{}.cuh", backend)};
  for (const Function* function : functions) {
    if (!function->header.empty()) headers.insert(function->header);
  }
  std::string code;
  for (const std::string& header : headers)
    code += text("#include \"codegen/kernels/{}\"\n", header);
  return code + "\nnamespace outlive::generated {\n\n";
}

std::string parameters(std::size_t count) {
  std::string list;
  for (std::size_t i = 0; i < count; ++i) list += text("{}void* a{}", i == 0 ? "" : ", ", i);
  return list;
}

// These give the code of a kernel. The first takes one function that is `resident`.
std::string own_kernel(const Function& function, const std::string& name) {
  std::vector<std::string> declared;
  std::string passed;
  for (const std::string& type : function.pointer_types) {
    const bool is_map = type == tensor_map_type;
    passed += is_map ? text(", a{}", declared.size())
                     : text(", static_cast<{}>(a{})", type, declared.size());
    declared.push_back(text(
        "{} a{}", is_map ? "const __grid_constant__ hopper::TensorMap" : "void*", declared.size()));
  }
  return text(
      "INLINE void part{}\n"
      "__global__ void __launch_bounds__({}, {}) {}({}) {{\n"
      "  extern __shared__ __align__(1024) char shared[];\n"
      "  part(blockIdx.x, shared{});\n}}\n",
      function.code, function.threads, function.resident, name, joined(declared, ", "), passed);
}

std::string shared_kernel(const std::vector<const Function*>& functions, const std::string& name) {
  std::string code;
  std::string calls;
  std::int64_t shared_bytes = 16;
  std::int64_t blocks = 0;
  std::size_t pointers = 0;
  for (std::size_t first = 0, count = 0; first < functions.size(); first += count) {
    const Function& function = *functions[first];
    for (count = 1; first + count < functions.size() && *functions[first + count] == function;)
      ++count;
    code += text("INLINE void part{}{}\n", first, function.code);
    shared_bytes = std::max(shared_bytes, function.shared_bytes);

    // Equal functions are one call, which chooses its pointers.
    const std::string own = blocks == 0 ? "blockIdx.x" : text("(blockIdx.x - {})", blocks);
    blocks += static_cast<std::int64_t>(count) * function.blocks.most();
    calls +=
        first + count < functions.size() ? text("  if (blockIdx.x < {}) {{\n", blocks) : "  {\n";
    if (count > 1) calls += text("    const unsigned which = {} / {};\n", own, function.blocks);
    calls += text("    return part{}({}{}, shared", first, own,
                  count > 1 ? text(" % {}", function.blocks) : "");
    const std::size_t each = function.pointer_types.size();
    for (std::size_t i = 0; i < each; ++i) {
      calls += text(",\n        static_cast<{}>(", function.pointer_types[i]);
      for (std::size_t which = 0; which + 1 < count; ++which)
        calls += text("which == {} ? a{} : ", which, pointers + which * each + i);
      calls += text("a{})", pointers + (count - 1) * each + i);
    }
    calls += ");\n  }\n";
    pointers += count * each;
  }
  return code + text(
                    "__global__ void __launch_bounds__({}) {}({}) {{\n"
                    "  __shared__ __align__(16) char shared[{}];\n{}}}\n",
                    functions[0]->threads, name, parameters(pointers), shared_bytes, calls);
}

}  // namespace

jit::Source gpu_source(const std::vector<const Function*>& functions, std::string_view title,
                       Numerics numerics) {
  std::string code = opening("gpu", functions);
  code += functions[0]->resident != 0 ? own_kernel(*functions[0], identifier(title))
                                      : shared_kernel(functions, identifier(title));
  code += "\n}\n";
  jit::Source source =
      generated_source(Backend::cuda, std::move(code), "outlive::generated::" + identifier(title));
  source.options.insert(
      source.options.end(),
      {text("-DOUTLIVE_NUMERICS={}", is_exact(numerics) ? 0 : static_cast<int>(numerics)), "-w",
       "--minimal"});
  return source;
}

jit::Source cpu_source(const std::vector<const Function*>& functions, std::size_t pointers) {
  std::string code = opening("cpu", functions);
  std::string calls;
  for (std::size_t which = 0; which < functions.size(); ++which) {
    code += text("[[gnu::flatten, gnu::noinline]] static void part{}{}\n", which,
                 functions[which]->code);
    calls += text("  if (which == {0}) part{0}(blockIdx.x, nullptr", which);
    for (std::size_t i = 0; i < functions[which]->pointer_types.size(); ++i)
      calls += text(", static_cast<{}>(a{})", functions[which]->pointer_types[i], i);
    calls += ");\n";
  }
  code += text("void kernel(int which, {}) {{\n{}}}\n\n}}\n", parameters(pointers), calls);
  return generated_source(Backend::cpu, std::move(code), "outlive::generated::kernel");
}

}  // namespace outlive::detail::codegen
