#include "command/jit.hpp"

#include <outlive/jit.hpp>

#include "command/jit_arguments.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

// CUDA's limits, on both backends, so that a program that runs on one runs on the other.
std::array<std::uint32_t, 3> checked(const CompiledKernel& kernel, const char* what, jit::Dim3 size,
                                     std::int64_t least, jit::Dim3 most) {
  if (std::min({size.x, size.y, size.z}) < least || size.x > most.x || size.y > most.y ||
      size.z > most.z) {
    refuse("launch of {}: the {} {} must have extents from {} to {}", kernel.name, what,
           Shape{size.x, size.y, size.z}, least, Shape{most.x, most.y, most.z});
  }
  return {static_cast<std::uint32_t>(size.x), static_cast<std::uint32_t>(size.y),
          static_cast<std::uint32_t>(size.z)};
}

std::array<std::uint8_t, 3> checked_cluster(const CompiledKernel& kernel,
                                            const jit::Launch& command) {
  constexpr std::uint32_t most = 16;
  const auto [x, y, z] = checked(kernel, "cluster", command.cluster, 1, {most, most, most});
  if (x * y * z > most) {
    refuse("launch of {}: a cluster has at most {} blocks, not {}", kernel.name, most, x * y * z);
  }
  if (x * y * z == 1) return {1, 1, 1};
  const jit::Dim3& grid = command.grid;
  if (grid.x % x != 0 || grid.y % y != 0 || grid.z % z != 0) {
    refuse("launch of {}: the cluster {} does not divide the grid {}", kernel.name, Shape{x, y, z},
           Shape{grid.x, grid.y, grid.z});
  }
  require_hopper(kernel, "clusters");
  return {static_cast<std::uint8_t>(x), static_cast<std::uint8_t>(y), static_cast<std::uint8_t>(z)};
}

}  // namespace

const std::shared_ptr<const CompiledKernel>& compiled(const jit::Kernel& kernel) {
  if (!kernel.valid()) refuse("this Kernel is empty: Device::compile makes one");
  return Internals::compiled(kernel);
}

void record(Program& program, const jit::Launch& command) {
  const CompiledKernel& kernel = *compiled(command.kernel);
  const std::vector<Parameter>& parameters = kernel.parameters;
  const PackedLaunch packed{
      .kernel = kernel.version,
      .grid = checked(kernel, "grid", command.grid, 0, {INT32_MAX, 65535, 65535}),
      .block = checked(kernel, "block", command.block, 1, {1024, 1024, 64}),
      .shared_bytes = static_cast<std::uint32_t>(command.shared_bytes),
      .cluster = checked_cluster(kernel, command),
      .cooperative = command.cooperative,
      .argument_bytes =
          parameters.empty() ? 0 : parameters.back().offset + parameters.back().size()};
  if (packed.threads() > 1024) {
    refuse("launch of {}: a block has at most 1024 threads, not {}", kernel.name, packed.threads());
  }
  if (command.shared_bytes < 0 || command.shared_bytes > INT32_MAX) {
    refuse("launch of {}: {} is not a size of shared memory", kernel.name,
           std::int64_t{command.shared_bytes});
  }
  if (command.cooperative && kernel.owner->info().backend == Backend::cpu) {
    raise(ErrorKind::unsupported,
          "launch of {}: it cannot be cooperative on the cpu, where blocks take turns",
          kernel.name);
  }

  Recorder recorder(program, Opcode::launch);
  recorder.kernel(compiled(command.kernel), command.trusted);
  Definition<PackedLaunch>::header(recorder, packed);
  pack_arguments(recorder, kernel, command.arguments);
  recorder.commit();
}

}  // namespace outlive::detail
