#include "service/restore.hpp"

#include "command/recorder.hpp"
#include "core/format.hpp"

namespace outlive::detail::journal {
namespace {

void require(bool holds, const char* otherwise) {
  if (!holds) raise(ErrorKind::invalid_data, "{}", otherwise);
}

const auto& named(const auto& table, std::uint64_t id) {
  const auto found = table.find(id);
  require(found != table.end(), "it names a record that is missing");
  return found->second;
}

// Unlike a Reader, it checks.
template <class T>
T read_at(std::span<const std::byte> bytes, std::size_t at) {
  require(at <= bytes.size() && sizeof(T) <= bytes.size() - at, "a command is cut short");
  return Reader(bytes.subspan(at)).read<T>();
}

// Where the commands inside a compound one begin.
std::size_t inner_start(Opcode opcode, std::span<const std::byte> fields) {
  if (opcode == Opcode::graph) return 5 + std::size_t{read_at<std::uint32_t>(fields, 1)};
  const std::size_t rank = read_at<std::uint8_t>(fields, 9);
  require(rank <= max_rank, "a view has too many axes");
  return 10 + 16 * rank + sizeof(std::int64_t);
}

}  // namespace

void Restorer::add(const Memory& memory) {
  require(!on_host(memory.placement) && memory.size >= 0, "it is no memory of a device");
  memories_[memory.id] = runtime_.allocate(memory.placement, memory.size);
}

void Restorer::add(const Forget& forget) {
  for (const std::uint64_t id : forget.memories) memories_.erase(id);
  commands_.clear();
}

// The caller's side reads only headers. A worker reads the rest, and may crash on it.
void Restorer::check_steps(std::span<std::byte> steps, int depth) {
  require(depth <= max_graph_depth, "its graphs nest too deep");
  while (!steps.empty()) {
    const auto header = read_at<CommandHeader>(steps, 0);
    require(static_cast<std::size_t>(header.opcode) < opcode_count, "it has an unknown command");
    require(header.size <= steps.size() - sizeof header, "a command is cut short");
    const auto start = static_cast<std::uint32_t>(steps.data() - bytes_.data());
    const auto fields = steps.subspan(sizeof header, header.size);
    starts_[start] = header.opcode;
    if (is_compound(header.opcode)) {
      const std::size_t inner = inner_start(header.opcode, fields);
      require(inner <= fields.size(), "a command is cut short");
      check_steps(fields.subspan(inner), depth + 1);
    } else if (header.opcode == Opcode::launch) {
      const auto& kernel = compiled(named(kernels_, read_at<std::uint64_t>(fields, 0)).get());
      std::memcpy(fields.data(), &kernel->version, sizeof kernel->version);
      launches_.push_back({kernel, start});
    }
    steps = steps.subspan(sizeof header + header.size);
  }
}

Operand Restorer::operand_for(const StoredOperand& stored, std::span<const std::uint8_t>& uploads) {
  read_at<std::int64_t>(bytes_, stored.position);
  require(stored.dtype <= DType::boolean && stored.shape.size() == stored.strides.size() &&
              stored.shape.size() <= max_rank && stored.offset >= 0 &&
              stored.access >= Access::read && stored.access <= Access::update,
          "an operand makes no sense");
  const Opcode opcode = named(starts_, stored.command);
  // The replay reads these through the host's mapping.
  require(opcode != Opcode::download || !writes(stored.access) || stored.memory == 0,
          "a download does not reach the host");
  const Shape shape(stored.shape);
  const std::int64_t bytes = checked_bytes(stored.dtype, shape);
  std::shared_ptr<Block> block;
  if (stored.memory != 0) {
    block = named(memories_, stored.memory);
  } else if (reads(stored.access)) {
    require(std::cmp_less_equal(bytes, uploads.size()), "an upload is missing");
    block = runtime_.allocate(Placement::upload, bytes);
    std::ranges::copy(std::as_bytes(uploads.first(bytes)), runtime_.host_address(*block));
    uploads = uploads.subspan(bytes);
  } else {
    block = runtime_.allocate(Placement::download, bytes);
  }
  // A window on all the memory, which checks the bounds.
  const std::int64_t size = element_size(stored.dtype);
  const View view =
      bytes == 0 ? dense_view(block, stored.dtype, shape)
                 : dense_view(block, stored.dtype, {(block->size - stored.offset % size) / size},
                              stored.offset % size)
                       .view(shape, Shape(stored.strides), stored.offset / size);
  return {view,
          hull(view),
          names_.insert(stored.name).first->c_str(),
          stored.position,
          stored.command,
          opcode,
          stored.access,
          stored.certain,
          stored.own};
}

WorkPointer Restorer::work_for(const Submitted& job) {
  const Commands& commands = named(commands_, job.commands);
  if (!commands.obstacle.empty())
    raise(ErrorKind::unsupported, "job {} ({}) cannot run again: {}", job.number, job.title,
          commands.obstacle);
  require(commands.bytes.size() <= max_program_bytes, "the job is too long");
  const auto stored = std::as_bytes(std::span(commands.bytes));
  bytes_.assign(stored.begin(), stored.end());
  starts_.clear();
  launches_.clear();
  check_steps(bytes_, 0);

  const Bytes data = std::exchange(uploads_, {});
  std::span uploads(data);
  std::vector<Operand> operands;
  operands.reserve(commands.operands.size());
  for (const StoredOperand& each : commands.operands)
    operands.push_back(operand_for(each, uploads));
  auto work = std::make_unique<Work>();
  work->program = Program::restored(bytes_, std::move(operands), launches_, runtime_);
  if (commands.filling != 0) {
    // Only an operand keeps it alive.
    require(std::ranges::count(commands.operands, commands.filling, &StoredOperand::memory) > 0,
            "it fills a memory that it does not use");
    work->program.allow_filling(*named(memories_, commands.filling));
  }
  if (job.swapped[0] != 0) {
    work->swapped = {named(memories_, job.swapped[0]), named(memories_, job.swapped[1])};
    require(work->swapped[0]->size == work->swapped[1]->size &&
                work->swapped[0]->placement == work->swapped[1]->placement,
            "it swaps memories that differ");
  }
  work->label = job.title;
  return work;
}

}  // namespace outlive::detail::journal
