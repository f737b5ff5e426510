#include "command/program.hpp"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "command/graph/wire.hpp"
#include "core/format.hpp"

namespace outlive::detail {
namespace {

// Equal for two operands if the later one tells ordering and validity nothing new.
struct SameUse {
  std::size_t operator()(const Operand* operand) const {
    return std::hash<const void*>()(&operand->allocation()) +
           static_cast<std::size_t>(operand->hull.begin) * 0x9e3779b97f4a7c15 +
           static_cast<std::size_t>(operand->hull.end);
  }
  bool operator()(const Operand* a, const Operand* b) const {
    const auto key = [](const Operand& operand) {
      const View& view = operand.view;
      return std::tuple(&operand.allocation(), Internals::offset(view), view.dtype(), view.shape(),
                        view.strides(), operand.access, operand.certain, operand.own);
    };
    return key(*a) == key(*b);
  }
};

}  // namespace

std::string Operand::title() const { return text("{}'s {}", row(opcode).name, name); }

Program Program::restored(std::vector<std::byte> bytes, std::vector<Operand> operands,
                          std::vector<KernelUse> kernels, const Driver& owner) {
  Program program;
  program.bytes_ = std::move(bytes);
  program.operands_ = std::move(operands);
  program.kernels_ = std::move(kernels);
  program.owner_ = &owner;
  for_each_nested(program.bytes_,
                  [&](Opcode opcode) { program.libraries_ |= only(row(opcode).library); });
  if (const std::vector<Step> steps = steps_of(program.bytes_); !steps.empty()) {
    program.first_library_ = row(steps.front().opcode).library;
    program.last_library_ = row(steps.back().opcode).library;
  }
  return program;
}

void Program::emit(std::byte* out, const Bases& bases) const {
  std::ranges::copy(bytes_, out);
  place_addresses(out, bases);
}

void Program::place_addresses(std::byte* out, const Bases& bases) const {
  for (const Operand& operand : operands_) {
    const std::int64_t address = bases.address(operand.view);
    std::memcpy(out + operand.position, &address, sizeof address);
  }
  for (const auto& [packed, position] : inclusions_) {
    packed->whole().place_addresses(out + position, bases);
  }
}

Program Program::emptied() && {
  const auto reuse = [](auto& from, auto& to) {
    from.clear();
    if (from.capacity() * sizeof(from[0]) <= 1024) to = std::move(from);
  };
  Program empty;
  reuse(bytes_, empty.bytes_);
  reuse(operands_, empty.operands_);
  reuse(kernels_, empty.kernels_);
  reuse(rehearsals_, empty.rehearsals_);
  return empty;
}

Program Program::expanded() const {
  Program result = *this;
  if (inclusions_.empty()) return result;
  const auto add = [](auto& list, const auto& more, std::int64_t shift) {
    for (const auto& entry : more) list.push_back(shifted(entry, shift));
  };
  for (const auto& [packed, position] : std::exchange(result.inclusions_, {})) {
    add(result.operands_, packed->whole().operands_, position);
    add(result.kernels_, packed->whole().kernels_, position);
    add(result.rehearsals_, packed->whole().rehearsals_, position);
  }
  const auto tidy = [](auto& list, auto place) {
    std::ranges::sort(list, {}, place);
    const auto same = [&](const auto& a, const auto& b) { return a.*place == b.*place; };
    list.erase(std::unique(list.begin(), list.end(), same), list.end());
  };
  tidy(result.operands_, &Operand::position);
  tidy(result.kernels_, &KernelUse::command);
  tidy(result.rehearsals_, &Rehearsal::begin);
  return result;
}

std::span<const Operand> Program::operands_in(std::span<const std::byte> commands) const {
  const auto from = [&](const std::byte* byte) {
    return std::ranges::lower_bound(operands_, byte - bytes_.data(), {}, &Operand::position);
  };
  return {from(commands.data()), from(commands.data() + commands.size())};
}

std::size_t Program::index_at(std::uint32_t position) const {
  const std::vector<Step> steps = steps_of(bytes_);
  return static_cast<std::size_t>(std::ranges::count_if(steps, [&](const Step& step) {
    return step.bytes.data() + step.bytes.size() <= &bytes_[position];
  }));
}

Packed::Packed(Program whole) : whole_(std::move(whole)) {
  std::unordered_set<const Operand*, SameUse, SameUse> operands;
  for (const Operand& operand : whole_.operands_) {
    if (operands.insert(&operand).second) distinct_operands_.push_back(operand);
  }
  std::set<std::pair<const Resource*, bool>> kernels;
  for (const KernelUse& use : whole_.kernels_) {
    if (kernels.emplace(use.kernel.get(), use.trusted).second) distinct_kernels_.push_back(use);
  }
}

void Packed::include(const std::shared_ptr<const Packed>& packed, Program& program) {
  const Program& whole = packed->whole_;
  const std::string_view name = row(Step::first_of(whole.bytes_).opcode).name;
  const auto position = static_cast<std::uint32_t>(program.bytes_.size());
  require_room(name, position + whole.bytes_.size());
  if (whole.owner_ != nullptr) {
    require_same_owner(name, "it", *whole.owner_, program.owner_);
    program.owner_ = whole.owner_;
  }
  program.bytes_.insert(program.bytes_.end(), whole.bytes_.begin(), whole.bytes_.end());
  for (const Operand& operand : packed->distinct_operands_) {
    program.operands_.push_back(shifted(operand, position));
  }
  for (const KernelUse& use : packed->distinct_kernels_) {
    program.kernels_.push_back(shifted(use, position));
  }
  program.inclusions_.push_back({packed, position});
  if (position == 0) program.first_library_ = whole.first_library_;
  program.last_library_ = whole.last_library_;
  program.libraries_ |= whole.libraries_;
  program.depth_ = std::max(program.depth_, whole.depth_);
}

void require_room(std::string_view command, std::size_t bytes) {
  if (bytes <= max_program_bytes) return;
  refuse("{}: the job is too long: its commands pass the limit of {}; split it", command,
         byte_count(max_program_bytes));
}

void require_same_owner(std::string_view command, const char* part, const Driver& of_part,
                        const Driver* of_rest) {
  if (of_rest == nullptr || of_rest == &of_part) return;
  refuse("{}: {} belongs to another Device (a {}) than the rest of the job (a {})", command, part,
         of_part.info().name, of_rest->info().name);
}

}  // namespace outlive::detail
