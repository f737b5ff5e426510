#include "codegen/strided/row_kernels.hpp"

#include "codegen/ir/ir.hpp"
#include "codegen/own_source.hpp"

namespace outlive::detail::codegen::rows {

Grid block_for_each(const Launcher& launcher, std::int64_t tiles) {
  return {tiles, on_gpu(launcher) ? tile_threads : 1};
}

Grid thread_for_each(std::int64_t elements) {
  return {ceiling(elements, tile_threads), tile_threads};
}

void launch(Launcher& launcher, const Kernel& kernel, Grid grid, std::span<const std::byte> task,
            std::initializer_list<Pointer> pointers) {
  const auto source = [kernel](Backend backend) {
    // The template arguments are looked up outside the namespace.
    jit::Source made = generated_source(backend,
                                        text("#define OUTLIVE_NUMERICS 0\n"
                                             "#include \"codegen/kernels/{}.cuh\"\n"
                                             "namespace own = outlive::generated;\n",
                                             kernel.file),
                                        "own::rows::" + kernel.function);
    if (backend == Backend::cuda)
      made.options.insert(made.options.end(), {"-w", "--minimal", "-default-device"});
    return made;
  };
  launcher.launch({"rows::" + kernel.function, source},
                  {grid.blocks, grid.threads, task, {pointers.begin(), pointers.size()}});
}

std::string_view element_type(DType dtype) {
  switch (dtype) {
    case DType::f64: return "double";
    case DType::f32: return "float";
    case DType::f16: return "own::f16";
    case DType::bf16: return "own::bf16";
    case DType::i8: return "own::i8";
    case DType::u8: return "own::u8";
    case DType::i32: return "own::i32";
    case DType::u32: return "own::u32";
    case DType::i64: return "own::i64";
    case DType::u64: return "own::u64";
    case DType::boolean: return "bool";
    default: raise(ErrorKind::unsupported, "elements of {} cannot be combined", dtype);
  }
}

std::string_view word_type(DType dtype) {
  switch (size_of(dtype)) {
    case 1: return "own::u8";
    case 2: return "own::rows::u16";
    case 4: return "own::u32";
    case 8: return "own::u64";
    default: return "own::rows::u128";
  }
}

std::string_view combiner_type(Combiner combiner) {
  switch (combiner) {
    case Combiner::add: return "own::combine::add";
    case Combiner::multiply: return "own::combine::multiply";
    case Combiner::maximum: return "own::combine::maximum";
    default: return "own::combine::minimum";
  }
}

}  // namespace outlive::detail::codegen::rows
