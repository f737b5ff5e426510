#include "backend/cpu/strided/runner.hpp"

#include "backend/cpu/blas.hpp"
#include "backend/cpu/strided/interpreter.hpp"
#include "core/type.hpp"

namespace outlive::detail::cpu {
namespace {

// Each dtype has kernels of its own, and so a history of its own.
std::string with_dtypes(std::string name, std::span<const codegen::LoopOperand> operands) {
  for (const codegen::LoopOperand& operand : operands) {
    const auto* table = std::get_if<codegen::Table>(&operand);
    if (const View* view = table != nullptr ? &table->view : std::get_if<View>(&operand))
      (name += ' ') += to_string(view->dtype());
  }
  return name;
}

}  // namespace

std::shared_ptr<void> CpuRunner::reserve(std::int64_t bytes) {
  static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= alignment);
  return std::make_unique_for_overwrite<std::byte[]>(static_cast<std::size_t>(bytes));
}

void CpuRunner::convert(const View& from, const View& to) {
  from.dtype() == to.dtype() ? copy_now(from, to) : cast_now(from, to);
}

void CpuRunner::fill(const View& to, std::int64_t value) {
  cast_now(view_at(&value, DType::i64, {}).broadcast(to.shape()), to);
}

void CpuRunner::multiply(const blas::Gemm& product) { multiply_now(product); }

void CpuRunner::run(const codegen::Map& what, std::span<const codegen::LoopOperand> operands,
                    std::span<const View> results) {
  kernels_.run(
      with_dtypes(what.name, operands), results.front().size(), limited_,
      [&](codegen::Launcher& launcher) { codegen::map(launcher, what, operands, results); },
      [&] { interpret(what, operands, results); });
}

void CpuRunner::run(const codegen::Reduction& what, const codegen::ReductionArrays& arrays) {
  kernels_.run(
      with_dtypes(what.name, arrays.operands), count_of(arrays.shape), limited_,
      [&](codegen::Launcher& launcher) { codegen::reduce(launcher, what, arrays); },
      [&] { interpret(what, arrays); });
}

}  // namespace outlive::detail::cpu
