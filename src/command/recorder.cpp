#include "command/recorder.hpp"

#include <algorithm>

#include "command/graph/wire.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

// So few are quicker to compare in pairs than to sort.
constexpr std::size_t few_operands = 16;

// Calls `visit(output, other)` where one hull begins inside the other, as it does if they overlap.
void for_each_near_output(std::span<const Operand> operands, const auto& visit) {
  const auto start = [](const Operand* operand) {
    return std::pair(reinterpret_cast<std::uintptr_t>(&operand->allocation()), operand->hull.begin);
  };
  std::vector<const Operand*> all;
  for (const Operand& operand : operands) all.push_back(&operand);
  std::ranges::sort(all, {}, start);
  std::vector<const Operand*> outputs = all;
  std::erase_if(outputs, [](const Operand* operand) { return !writes(operand->access); });

  for (const Operand* first : all) {
    const bool written = writes(first->access);
    const auto& rivals = written ? all : outputs;
    const std::pair end(start(first).first, first->hull.end);
    for (auto rival = std::ranges::lower_bound(rivals, start(first), {}, start);
         rival != rivals.end() && start(*rival) < end; ++rival) {
      written ? visit(*first, **rival) : visit(**rival, *first);
    }
  }
}

}  // namespace

void require_distinct_elements(std::string_view command, const char* name, const View& output) {
  if (output.contiguous() || !Region(output).may_repeat()) return;
  refuse("{}: {} is written, but its elements overlap: the shape {} has strides {}", command, name,
         output.shape(), output.strides());
}

Recorder::Recorder(Program& program, Opcode opcode)
    : program_(program),
      opcode_(opcode),
      first_byte_(program.bytes_.size()),
      first_operand_(program.operands_.size()),
      first_kernel_(program.kernels_.size()),
      first_rehearsal_(program.rehearsals_.size()),
      libraries_(program.libraries_ | only(row(opcode).library)),
      depth_(std::max(program.depth_, is_compound(opcode) ? 1 : 0)),
      owner_(program.owner_),
      key_(static_cast<std::uint64_t>(opcode) + 1) {
  if (first_byte_ == 0) {
    // Most jobs hold one command.
    program.bytes_.reserve(256);
    program.operands_.reserve(3);
  }
  program.bytes_.resize(first_byte_ + sizeof(CommandHeader));
}

Recorder::~Recorder() {
  if (committed_) return;
  const auto cut = [](auto& list, std::size_t size) {
    list.erase(list.begin() + static_cast<std::ptrdiff_t>(size), list.end());
  };
  cut(program_.bytes_, first_byte_);
  cut(program_.operands_, first_operand_);
  cut(program_.kernels_, first_kernel_);
  cut(program_.rehearsals_, first_rehearsal_);
}

void Recorder::append(const void* data, std::size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  program_.bytes_.insert(program_.bytes_.end(), first, first + size);
}

void Recorder::claim(const Resource& resource, const char* name) {
  require_same_owner(this->name(), name, *resource.owner, owner_);
  owner_ = resource.owner.get();
}

void Recorder::pointer(const char* name, const View& view, Access access) {
  if (!view.valid()) refuse("{}: {} refers to no memory", this->name(), name);
  const Allocation& allocation = *Internals::allocation(view);
  claim(allocation, name);
  if (writes(access)) {
    if (read_only(allocation.placement) && &allocation != program_.filling_) {
      refuse("{}: {} is sealed, so it cannot be written", this->name(), name);
    }
    require_distinct_elements(this->name(), name, view);
  }
  program_.operands_.push_back({view, hull(view), name,
                                static_cast<std::uint32_t>(program_.bytes_.size()),
                                static_cast<std::uint32_t>(first_byte_), opcode_, access});
  program_.bytes_.resize(program_.bytes_.size() + sizeof(std::int64_t));
}

void Recorder::operand(const char* name, const View& view, Access access) {
  pointer(name, view, access);
  mix(static_cast<std::uint64_t>(Internals::offset(view) % 16));  // Alignment picks kernels too.
  value(view.dtype());
  value(static_cast<std::uint8_t>(view.rank()));
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    value(view.shape()[axis]);
    value(view.strides()[axis]);
  }
}

void Recorder::kernel(std::shared_ptr<const Resource> kernel, bool trusted, bool remote) {
  claim(*kernel, "the kernel");
  program_.kernels_.push_back(
      {std::move(kernel), static_cast<std::uint32_t>(first_byte_), trusted, remote});
}

void Recorder::nest(const Program& source, std::span<const std::byte> commands) {
  if (source.depth_ >= max_graph_depth) {
    refuse("{}: graphs nest at most {} deep", name(), max_graph_depth);
  }
  depth_ = std::max(depth_, source.depth_ + 1);
  const std::int64_t begin = commands.data() - source.bytes_.data();
  const std::int64_t shift = std::ssize(program_.bytes_) - begin;
  const auto take = [&](auto& list, const auto& from, auto place) {
    for (const auto& entry : from) {
      const std::int64_t at = entry.*place - begin;
      if (at >= 0 && at < std::ssize(commands)) list.push_back(shifted(entry, shift));
    }
  };
  take(program_.operands_, source.operands_, &Operand::command);
  take(program_.kernels_, source.kernels_, &KernelUse::command);
  take(program_.rehearsals_, source.rehearsals_, &Rehearsal::begin);
  append(commands.data(), commands.size());
  for_each_nested(commands, [&](Opcode opcode) { libraries_ |= only(row(opcode).library); });

  // No owner is noted that nothing here keeps alive.
  for (const Operand& operand : program_.operands().subspan(first_operand_)) {
    claim(operand.allocation(), operand.name);
  }
  for (const KernelUse& use : program_.kernels().subspan(first_kernel_)) {
    claim(*use.kernel, "the kernel");
  }
}

void Recorder::require_served(DType dtype) const { require_dtype(backend(), opcode_, dtype); }

void Recorder::require(const char* name, const View& view, DType dtype, const Shape& shape) const {
  if (view.shape() != shape || view.dtype() != dtype) {
    refuse("{}: to suit the other operands, {} must be {} of {}, not {} of {}", this->name(), name,
           shape, dtype, view.shape(), view.dtype());
  }
}

void Recorder::refuse_unknown(const char* name, int value) const {
  refuse("{}: {} is not a {}", this->name(), value, name);
}

void Recorder::require_separate_outputs() const {
  require_room(name(), program_.bytes_.size());
  const auto operands = program_.operands().subspan(first_operand_);
  const auto require_apart = [&](const Operand& output, const Operand& other) {
    if (&other != &output && &other.allocation() == &output.allocation() &&
        other.hull.overlaps(output.hull) && Region(other.view).overlaps(Region(output.view))) {
      refuse("{}: the output {} overlaps {}", name(), output.name, other.name);
    }
  };
  if (operands.size() > few_operands) return for_each_near_output(operands, require_apart);
  for (const Operand& output : operands) {
    if (!writes(output.access)) continue;
    for (const Operand& other : operands) require_apart(output, other);
  }
}

void Recorder::commit() {
  const std::size_t end = program_.bytes_.size();
  require_room(name(), end);
  const CommandHeader header{static_cast<std::uint32_t>(end - first_byte_ - sizeof header),
                             opcode_};
  std::memcpy(&program_.bytes_[first_byte_], &header, sizeof header);

  const Library library = row(opcode_).library;
  if (library != Library::memory && library != Library::jit && library != Library::custom &&
      library != Library::collective) {
    program_.rehearsals_.push_back(
        {key_, static_cast<std::uint32_t>(first_byte_), static_cast<std::uint32_t>(end)});
  }
  if (first_byte_ == 0) program_.first_library_ = library;
  program_.last_library_ = library;
  program_.libraries_ = libraries_;
  program_.depth_ = depth_;
  program_.owner_ = owner_;
  committed_ = true;
}

}  // namespace outlive::detail
