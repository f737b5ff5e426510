#include "plan/job_launcher.hpp"

#include "core/internals.hpp"
#include "device/runtime.hpp"
#include "plan/call_commands.hpp"

namespace outlive::detail {
namespace {

jit::Argument argument_for(const codegen::StridedLaunch::Pointer& pointer) {
  if (!pointer.view.valid()) return nullptr;
  if (!pointer.written) return jit::in(pointer.view);
  return pointer.read ? jit::Argument(pointer.view) : jit::out(pointer.view);
}

}  // namespace

Backend JobLauncher::backend() const { return device_.info().backend; }

View JobLauncher::allocate(DType dtype, const Shape& shape) {
  return device_.alloc(dtype, shape, uninitialized);
}

jit::Kernel JobLauncher::compiled(const codegen::StridedKernel& kernel) const {
  Kernels& kernels = Internals::runtime(device_).kernels();
  if (jit::Kernel kept = kernels.kept(kernel.name); kept.valid()) return kept;
  jit::Kernel made = device_.compile(kernel.source(backend())).get();
  kernels.keep(kernel.name, made);
  return made;
}

void JobLauncher::launch(const codegen::StridedKernel& kernel,
                         const codegen::StridedLaunch& launch) {
  jit::Launch command{
      .kernel = compiled(kernel), .grid = launch.blocks, .block = launch.threads, .trusted = true};
  command.arguments.reserve(1 + launch.pointers.size());
  command.arguments.push_back(jit::by_value(launch.task));
  for (const auto& pointer : launch.pointers) command.arguments.push_back(argument_for(pointer));
  job_.add(command);
}

void JobLauncher::check_indices(const View& status, std::string_view operation,
                                std::int64_t extent) {
  const codegen::calls::CheckIndices check{std::string(operation), extent};
  add_command(job_, check, {device_, {}, {&status, 1}, {}});
}

}  // namespace outlive::detail
