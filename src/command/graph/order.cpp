#include <algorithm>
#include <bitset>
#include <unordered_map>

#include "command/graph/graph.hpp"
#include "core/range_map.hpp"

namespace outlive::detail {
namespace {

using Indices = std::vector<std::uint32_t>;

// An implied edge does no harm, so only those within this many commands are looked for. That keeps
// recording linear.
constexpr std::uint32_t horizon = 256;

class Orderer {
 public:
  void add(std::span<const Operand> operands) {
    const auto index = static_cast<std::uint32_t>(order_.size());
    order_.push_back(without_implied(index, conflicts(operands)));
    // Edges can grow with the square of the commands, so the limit does not wait for the last.
    edges_ += order_.back().size();
    require_room("graph", edges_ * sizeof index);
    for (const Operand& operand : operands) {
      if (read_only(operand.allocation().placement)) continue;
      auto& uses = uses_[&operand.allocation()];
      if (writes(operand.access)) {
        uses.assign(operand.hull, {index, {}});
        continue;
      }
      uses.update(operand.hull, [&](Uses& of_piece) {
        Indices& readers = of_piece.readers;
        while (!readers.empty() && follows(index, readers.back())) readers.pop_back();
        readers.push_back(index);
      });
    }
  }

  Order finish() && { return std::move(order_); }

 private:
  struct Uses {
    std::optional<std::uint32_t> writer;
    Indices readers;  // Since the write.
  };

  Indices conflicts(std::span<const Operand> operands) {
    Indices found;
    for (const Operand& operand : operands) {
      uses_[&operand.allocation()].any_of(operand.hull, [&](Range /*piece*/, const Uses& uses) {
        if (writes(operand.access) && !uses.readers.empty()) {
          found.insert(found.end(), uses.readers.begin(), uses.readers.end());
        } else if (uses.writer) {
          found.push_back(*uses.writer);
        }
        return false;
      });
    }
    return found;
  }

  Indices without_implied(std::uint32_t index, Indices candidates) {
    std::ranges::sort(candidates, std::greater());
    ancestors_.emplace_back(1);
    Indices kept;
    for (const std::uint32_t earlier : candidates) {
      if (follows(index, earlier) || (!kept.empty() && kept.back() == earlier)) continue;
      kept.push_back(earlier);
      ancestors_[index] |= ancestors_[earlier] << (index - earlier);
    }
    return kept;
  }

  bool follows(std::uint32_t later, std::uint32_t earlier) const {
    return later - earlier < horizon && ancestors_[later][later - earlier];
  }

  Order order_;
  std::size_t edges_ = 0;
  std::vector<std::bitset<horizon>> ancestors_;  // Bit k is for the command k places back.
  std::unordered_map<const Allocation*, RangeMap<Uses>> uses_;
};

}  // namespace

Order serial_order(std::span<const Excerpt> excerpts) {
  std::size_t count = 0;
  for (const Excerpt& each : excerpts) count += steps_of(each.commands).size();
  return in_a_row(count);
}

Order find_order(std::span<const Excerpt> excerpts) {
  Orderer orderer;
  for (const auto& [source, commands] : excerpts) {
    for (const Step& step : steps_of(commands)) orderer.add(source.operands_in(step.bytes));
  }
  return std::move(orderer).finish();
}

}  // namespace outlive::detail
