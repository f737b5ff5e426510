#include <algorithm>

#include "backend/cpu/libraries.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/cpu/stream.hpp"
#include "command/random/draw.hpp"
#include "math/samplers.hpp"

namespace outlive::detail::cpu {
namespace {

using math::Bits;
using math::Law;

// Elements `first` up to `last` go to where the output's strides put them.
template <Law law, bool wide>
void fill(const math::Draws& draws, const View& to, std::int64_t first, std::int64_t last) {
  constexpr int size = math::group_size<law, wide>;
  const bool dense = to.contiguous();
  const auto place = [&](std::int64_t element) {
    std::int64_t at = dense ? element : 0;
    for (std::size_t axis = to.rank(); !dense && axis-- > 0; element /= to.shape()[axis]) {
      at += element % to.shape()[axis] * to.strides()[axis];
    }
    return draws.to + at * element_size(to.dtype());
  };
  const auto skipped = static_cast<std::int64_t>((draws.offset + first) % size);
  for (std::int64_t element = first - skipped; element < last; element += size) {
    const auto group =
        math::draw_group<law, wide>(draws, draws.seed, (draws.offset + element) / size, element);
    for (std::int64_t i = std::max(element, first); i < std::min(element + size, last); ++i) {
      math::put(math_type(to.dtype()), place(i), group.values[i - element]);
    }
  }
}

// By law, and then by whether the output has 64 bits.
constexpr auto fillers = []<std::size_t... law>(std::index_sequence<law...>) {
  return std::array{
      std::array{&fill<static_cast<Law>(law), false>, &fill<static_cast<Law>(law), true>}...};
}(std::make_index_sequence<static_cast<std::size_t>(Law::discrete) + 1>());

std::vector<Bits> running_sums(const View& rows) {
  const std::int64_t choices = rows.shape()[1];
  const std::vector<double> weights = dense_copy<double>(rows).values;
  if (const auto bad = std::ranges::find_if_not(weights, math::is_weight); bad != weights.end()) {
    const std::int64_t at = bad - weights.begin();
    throw bad_weight.error(at / choices, at % choices + 1);
  }
  std::vector<Bits> sums;
  for (std::int64_t row = 0; row < rows.shape()[0]; ++row) {
    const auto values = std::span(weights).subspan(row * choices, choices);
    const double largest = std::ranges::max(values);
    if (largest == 0) throw no_weight.error(row, 1);
    Bits sum = 0;
    for (const double weight : values)
      sums.push_back(sum += math::share_of(weight, largest, choices));
  }
  return sums;
}

void draw_now(const Draw& command) {
  math::Draws draws = command.placed(command.to);
  const std::vector<Bits> sums =
      command.weights ? running_sums(command.rows()) : std::vector<Bits>();
  draws.sums = sums.data();
  if (draws.state != nullptr) {
    draws.seed = draws.state[0];
    draws.offset = std::exchange(draws.state[1], draws.state[1] + draws.count);
  }
  const auto filler =
      fillers[static_cast<std::size_t>(command.law)][element_size(command.to.dtype()) == 8 ? 1 : 0];
  parallel_for(draws.count, 16, [&](std::int64_t first, std::int64_t last) {
    filler(draws, command.to, first, last);
  });
}

class RandomActor final : public LibraryActor {
 public:
  void issue(Opcode /*opcode*/, Reader fields, const Call& call) override {
    const auto command = fields.command<Draw>();
    if (command.to.size() > 0) ThreadStream::run(call, [command] { draw_now(command); });
  }
};

}  // namespace

std::unique_ptr<LibraryActor> start_random() { return std::make_unique<RandomActor>(); }

}  // namespace outlive::detail::cpu
