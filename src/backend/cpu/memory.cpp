#include "command/memory.hpp"

#include <cstring>

#include "backend/cpu/libraries.hpp"
#include "backend/cpu/parallel.hpp"
#include "backend/cpu/stream.hpp"
#include "backend/walk.hpp"
#include "command/managed.hpp"

namespace outlive::detail::cpu {
namespace {

// Calls `visit(from, to)` at the start of each pass along the innermost axis.
template <class Visit>
void for_each_row(const Walk& walk, const Visit& visit) {
  if (walk.count == 0) return;
  for (std::int64_t row = 0; row < walk.count / walk.extents[0]; ++row) {
    const char* from = walk.from;
    char* to = walk.to;
    std::int64_t rest = row;
    for (int axis = 1; axis < walk.rank; rest /= walk.extents[axis++]) {
      from += rest % walk.extents[axis] * walk.from_strides[axis];
      to += rest % walk.extents[axis] * walk.to_strides[axis];
    }
    visit(from, to);
  }
}

template <class Visit>
void for_each_element(const Walk& walk, const Visit& visit) {
  for_each_row(walk, [&](const char* from, char* to) {
    const std::int64_t count = walk.extents[0];
    const std::int64_t from_stride = walk.from_strides[0];
    const std::int64_t to_stride = walk.to_strides[0];
    for (std::int64_t i = 0; i < count; ++i) visit(from + i * from_stride, to + i * to_stride);
  });
}

template <std::size_t size>
void copy_elements(const Walk& walk) {
  for_each_element(walk, [](const char* from, char* to) { std::memcpy(to, from, size); });
}

void copy(const Walk& walk, std::int64_t size) {
  const auto row_bytes = static_cast<std::size_t>(walk.extents[0] * size);
  if (packed_inside(walk, size)) {
    return for_each_row(walk,
                        [&](const char* from, char* to) { std::memcpy(to, from, row_bytes); });
  }
  switch (size) {
    case 1: return copy_elements<1>(walk);
    case 2: return copy_elements<2>(walk);
    case 4: return copy_elements<4>(walk);
    case 8: return copy_elements<8>(walk);
    default: return copy_elements<16>(walk);
  }
}

void fill(const Fill& command) {
  const std::int64_t size = element_size(command.to.dtype());
  std::array<char, 16> element{};
  Internals::store(command.value, command.to.dtype(), element.data());
  Walk walk = plan_walk(command.to, command.to);
  walk.from = element.data();
  std::ranges::fill(walk.from_strides, 0);
  if (walk.to_strides[0] != size ||
      std::count(element.begin(), element.begin() + size, element[0]) != size) {
    return copy(walk, size);
  }
  for_each_row(walk, [&](const char* /*from*/, char* to) {
    std::memset(to, element[0], static_cast<std::size_t>(walk.extents[0] * size));
  });
}

class MemoryActor final : public Serves<MemoryActor, Upload, Download, Copy, Fill, Cast, Prefetch,
                                        Advise, Inspect, Touch, Stamp, Check> {
 public:
  MemoryActor() = default;

  static void run(const Copy& command, const Call& call) {
    ThreadStream::run(call, [walk = plan_walk(command.from, command.to),
                             size = element_size(command.to.dtype())] { copy(walk, size); });
  }

  static void run(const Fill& command, const Call& call) {
    ThreadStream::run(call, [command] { fill(command); });
  }

  static void run(const Cast& command, const Call& call) {
    ThreadStream::run(call, [command] { cast_now(command.from, command.to); });
  }

  // All pages are on the host, and stay there.
  static void run(const Prefetch& /*command*/, const Call& /*call*/) {}
  static void run(const Advise& /*command*/, const Call& /*call*/) {}
  static void run(const Inspect& command, const Call& call) { run(Fill{command.to, 0}, call); }

  static void run(const Touch& /*command*/, const Call& /*call*/) {}

  static void run(const Check& command, const Call& call) {
    ThreadStream::run(call, [command] {
      Finding finding = command.finding;
      finding.status = math::read<std::int64_t>(address(command.status));
      if (finding.status != 0) throw decode(finding);
    });
  }

  static void run(const Stamp& command, const Call& call) {
    ThreadStream::run(call, [command] {
      *command.to = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
    });
  }
};

}  // namespace

void copy_now(const View& from, const View& to) {
  const Walk whole = plan_walk(from, to);
  if (whole.count == 0) return;
  const int outermost = whole.rank - 1;
  const std::int64_t step = whole.count / whole.extents[outermost];
  parallel_for(whole.extents[outermost], step, [&](std::int64_t first, std::int64_t last) {
    Walk part = whole;
    part.from += first * whole.from_strides[outermost];
    part.to += first * whole.to_strides[outermost];
    part.extents[outermost] = last - first;
    part.count = (last - first) * step;
    copy(part, element_size(to.dtype()));
  });
}

void cast_now(const View& from, const View& to) {
  for_each_element(plan_walk(from, to), [&](const char* source, char* target) {
    math::store(math_type(to.dtype()), target, math::load(math_type(from.dtype()), source));
  });
}

std::unique_ptr<LibraryActor> start_memory() { return std::make_unique<MemoryActor>(); }

}  // namespace outlive::detail::cpu
