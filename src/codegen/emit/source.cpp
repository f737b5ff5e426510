#include "codegen/emit/source.hpp"

#include <cctype>

#include "codegen/own_source.hpp"
#include "core/early_start.hpp"

namespace outlive::detail::codegen {
namespace {

constexpr std::size_t max_name_length = 60;

// "product f32[64, 30] by ..." gives "_product_f32_64_30_by_...".
std::string identifier(std::string_view title) {
  std::string name = "_";
  for (const char each : title.substr(0, std::min(title.find('('), max_name_length))) {
    if (std::isalnum(static_cast<unsigned char>(each)) != 0) {
      name += each;
    } else if (name.back() != '_') {
      name += '_';
    }
  }
  return name.substr(0, name.find_last_not_of('_') + 1);
}

// `__restrict__` makes loads go through the read-only cache, and the assembler moves those ahead of
// the wait of a kernel that starts early.
std::string opening(const char* backend, const std::vector<const Function*>& functions,
                    bool early) {
  std::set<std::string> headers{text("{}.cuh", backend)};
  if (early) headers.insert("early_start.cuh");
  for (const Function* function : functions) {
    if (!function->header.empty()) headers.insert(function->header);
  }
  std::string code;
  for (const std::string& header : headers)
    code += text("#include \"codegen/kernels/{}\"\n", header);
  return text("{}\n#define UNALIASED{}\n\nnamespace outlive::generated {{\n\n", code,
              early ? "" : " __restrict__");
}

std::string parameters(std::size_t count) {
  std::string list;
  for (std::size_t i = 0; i < count; ++i) list += text("{}void* a{}", i == 0 ? "" : ", ", i);
  return list;
}

// What follows the pointers, among parameters if there is a `type` and else among arguments.
std::string listed(const HostSymbols& symbols, std::string_view type = "") {
  std::string list;
  for (const auto& [name, extent] : symbols) list += text(", {}{}{}", type, symbol_prefix, name);
  return list;
}

// What a kernel that starts early does before its functions.
std::string early_start(const std::vector<const Function*>& functions) {
  std::string before;
  for (std::size_t first = 0; const Function* function : functions) {
    for (const auto& [pointer, bytes, rows, pitch, offset] : function->prefetches) {
      before += text("  prefetch<{}, {}, {}>(static_cast<char*>(a{}) + {});\n", rows, pitch, bytes,
                     first + pointer, offset);
    }
    for (const std::string& type : function->pointer_types) {
      if (type == tensor_map_type) before += text("  prefetch_map(&a{});\n", first);
      ++first;
    }
  }
  return text("  admit_later_kernels();\n{}  await_earlier_kernels();\n", before);
}

// These give the code of a kernel. The first takes one function that is `resident`.
std::string own_kernel(const Function& function, const std::string& name,
                       const std::string& start) {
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
      "{}  part(blockIdx.x, shared{});\n}}\n",
      function.code, function.threads, function.resident, name,
      joined(declared, ", ") + listed(function.symbols, "i64 "), start,
      passed + listed(function.symbols));
}

std::string shared_kernel(const std::vector<const Function*>& functions, const std::string& name,
                          const std::string& start) {
  std::string code;
  std::string calls = start;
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
    calls += listed(function.symbols) + ");\n  }\n";
    pointers += count * each;
  }
  return code + text(
                    "__global__ void __launch_bounds__({}) {}({}) {{\n"
                    "  __shared__ __align__(16) char shared[{}];\n{}}}\n",
                    functions[0]->threads, name,
                    parameters(pointers) + listed(symbols_of(functions), "i64 "), shared_bytes,
                    calls);
}

}  // namespace

HostSymbols symbols_of(const std::vector<const Function*>& functions) {
  HostSymbols all;
  for (const Function* each : functions) all.insert(each->symbols.begin(), each->symbols.end());
  return all;
}

jit::Source gpu_source(const std::vector<const Function*>& functions, std::string_view title,
                       Numerics numerics, bool early) {
  const std::string name = text("{}{}", early ? early_kernel_prefix : "of", identifier(title));
  const std::string start = early ? early_start(functions) : "";
  std::string code = opening("gpu", functions, early);
  code += functions[0]->resident != 0 ? own_kernel(*functions[0], name, start)
                                      : shared_kernel(functions, name, start);
  code += "\n}\n";
  jit::Source source =
      generated_source(Backend::cuda, std::move(code), "outlive::generated::" + name);
  source.options.insert(
      source.options.end(),
      {text("-DOUTLIVE_NUMERICS={}", is_exact(numerics) ? 0 : static_cast<int>(numerics)), "-w",
       "--minimal"});
  return source;
}

jit::Source cpu_source(const std::vector<const Function*>& functions, std::size_t pointers) {
  std::string code = opening("cpu", functions, /*early=*/false);
  std::string calls;
  for (std::size_t which = 0; which < functions.size(); ++which) {
    code += text("[[gnu::flatten, gnu::noinline]] static void part{}{}\n", which,
                 functions[which]->code);
    calls += text("  if (which == {0}) part{0}(blockIdx.x, nullptr", which);
    for (std::size_t i = 0; i < functions[which]->pointer_types.size(); ++i)
      calls += text(", static_cast<{}>(a{})", functions[which]->pointer_types[i], i);
    calls += listed(functions[which]->symbols) + ");\n";
  }
  code += text("void kernel(int which, {}) {{\n{}}}\n\n}}\n",
               parameters(pointers) + listed(symbols_of(functions), "i64 "), calls);
  return generated_source(Backend::cpu, std::move(code), "outlive::generated::kernel");
}

}  // namespace outlive::detail::codegen
