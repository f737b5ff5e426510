#include "device/journal/writer.hpp"

#include "command/custom.hpp"
#include "core/format.hpp"

namespace outlive::detail::journal {
namespace {

constexpr std::size_t max_data_bytes = 16 << 20;

// A replay holds about this much more memory than the recording did.
constexpr std::int64_t max_gathered = 64 << 20;
constexpr std::int64_t bookkeeping_bytes = 4096;

}  // namespace

void Writer::begin(const DeviceInfo& device, const DeviceOptions& options) {
  sink_.write(encode(Opening{version, device.name, device.model, options.managed_limit}));
}

std::span<const std::byte> Writer::contents(const View& pinned) const {
  const Range range = hull(pinned);
  return {memory_.host_address(*Internals::allocation(pinned)) + range.begin,
          static_cast<std::size_t>(range.end - range.begin)};
}

void Writer::submitted(const Work& work) {
  const Program program = work.program.expanded();
  forget_the_dead(program);
  const auto [id, can_run_again] = note_commands(program);
  Submitted job{.number = work.number,
                .commands = id,
                .title = work.title(),
                .run_limit = work.options.run_limit.value_or(Clock::duration()).count()};
  if (work.swapped[0]) job.swapped = {id_of(work.swapped[0]), id_of(work.swapped[1])};
  // No replay would read them, and a World's noticeboard, which is among them, changes at any time.
  if (can_run_again) write_uploads(program);
  sink_.write(encode(job));
}

void Writer::write_uploads(const Program& program) {
  for (const Operand& operand : program.operands()) {
    if (!on_host(operand.allocation().placement) || !reads(operand.access)) continue;
    for (auto rest = contents(operand.view); !rest.empty();) {
      const std::size_t size = std::min(rest.size(), max_data_bytes);
      sink_.write(encode(Data{copy_of(rest.first(size))}));
      rest = rest.subspan(size);
    }
  }
}

void Writer::ended(Ended result, std::span<const View> downloads) {
  for (const View& view : downloads) result.downloads.push_back(summary_of(contents(view)));
  sink_.write(encode(result));
}

void Writer::forget_the_dead(const Program& next) {
  std::unordered_set<const Allocation*> fresh;
  for_each_on_device(next, [&](const Operand& /*operand*/, const Block& block) {
    if (!memories_.contains(&block) && fresh.insert(&block).second)
      gathered_ += block.size + bookkeeping_bytes;
  });
  if (gathered_ < max_gathered) return;
  Forget forget;
  std::erase_if(memories_, [&](const auto& entry) {
    if (!entry.second.alive.expired()) return false;
    forget.memories.push_back(entry.second.id);
    return true;
  });
  commands_.clear();
  gathered_ = 0;
  sink_.write(encode(forget));
}

std::uint64_t Writer::id_of(const std::shared_ptr<Allocation>& allocation) {
  const auto [entry, added] = memories_.try_emplace(allocation.get(), Known{ids_ + 1, allocation});
  if (added) sink_.write(encode(Memory{++ids_, allocation->placement, allocation->size}));
  return entry->second.id;
}

// Gives the obstacle that they are to a replay, if any.
std::string Writer::note_kernels(const Program& program) {
  std::string obstacle;
  for (const KernelUse& use : program.kernels()) {
    const auto& kernel = static_cast<const CompiledKernel&>(*use.kernel);
    if (Step::first_of(program.bytes().subspan(use.command)).opcode == Opcode::launch) {
      if (kernels_.insert(kernel.version).second)
        sink_.write(encode(Kernel{kernel.version, kernel.source}));
    } else if (static_cast<const CustomFunction&>(kernel).path.empty()) {
      obstacle = text("it calls {}, a function of the process that recorded it", kernel.name);
    }
  }
  return obstacle;
}

Writer::Noted Writer::note_commands(const Program& program) {
  Commands commands{.bytes = copy_of(program.bytes()), .obstacle = note_kernels(program)};
  if ((program.libraries() & only(Library::collective)) != 0)
    commands.obstacle = "it is a collective, which needs the other ranks";
  std::string key(commands.bytes.begin(), commands.bytes.end());
  const auto note = [&](std::int64_t number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const Operand& operand : program.operands()) {
    const View& view = operand.view;
    const bool pinned = on_host(operand.allocation().placement);
    const StoredOperand& stored = commands.operands.emplace_back(
        StoredOperand{pinned ? 0 : id_of(Internals::allocation(view)),
                      Internals::offset(view) - (pinned ? operand.hull.begin : 0),
                      view.dtype(),
                      {view.shape().begin(), view.shape().end()},
                      {view.strides().begin(), view.strides().end()},
                      operand.name,
                      operand.position,
                      operand.command,
                      operand.access,
                      operand.certain,
                      operand.own});
    if (&operand.allocation() == program.filling()) commands.filling = stored.memory;
    if (block_of(operand).foreign) commands.obstacle = "it uses memory of another device";
    // The rest follows from the bytes.
    note(static_cast<std::int64_t>(stored.memory));
    note(stored.offset);
    note(static_cast<std::int64_t>(stored.access));
    note(element_size(view.dtype()));
    note(std::ssize(stored.shape));
    std::ranges::for_each(stored.shape, note);
    std::ranges::for_each(stored.strides, note);
  }
  const auto [entry, added] = commands_.try_emplace(std::move(key), ids_ + 1);
  if (added) {
    commands.id = ++ids_;
    gathered_ += std::ssize(entry->first) + bookkeeping_bytes;
    sink_.write(encode(commands));
  }
  return {entry->second, commands.obstacle.empty()};
}

}  // namespace outlive::detail::journal
