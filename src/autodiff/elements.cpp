#include "autodiff/elements.hpp"

#include <cstring>

#include "math/functions.hpp"

namespace outlive::detail {
namespace {

// Calls `visit(i, at)` for element i of the window, which is element `at` of what it lies on.
template <class Visit>
void for_each_place(const Window& window, const Visit& visit) {
  const Shape shape = window.shape.value();
  const Shape strides = window.strides.value();
  const std::int64_t count = count_of(shape);
  std::array<std::int64_t, max_rank> index{};
  std::int64_t at = window.offset.value();
  for (std::int64_t i = 0; i < count; ++i) {
    visit(i, at);
    for (std::size_t axis = window.shape.size(); axis-- > 0;) {
      at += strides[axis];
      if (++index[axis] < shape[axis]) break;
      at -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
}

}  // namespace

template <class T>
std::vector<T> widen(const Tensor& tensor) {
  return tensor.to<T>();
}

template <class T>
// NOLINTNEXTLINE(performance-unnecessary-value-param): floats are changed in place.
Tensor narrow(const Type& type, std::vector<T> values) {
  if constexpr (std::is_floating_point_v<T>) {
    for (T& value : values) {
      if (math::is_nan(value)) value = math::not_a_number<T>();
    }
  }
  return Tensor(values, type.shape).cast(type.dtype);
}

#define OUTLIVE_INSTANTIATE(T)                  \
  template std::vector<T> widen(const Tensor&); \
  template Tensor narrow(const Type&, std::vector<T>);
OUTLIVE_INSTANTIATE(double)
OUTLIVE_INSTANTIATE(float)
OUTLIVE_INSTANTIATE(std::int8_t)
OUTLIVE_INSTANTIATE(std::uint8_t)
OUTLIVE_INSTANTIATE(std::int32_t)
OUTLIVE_INSTANTIATE(std::uint32_t)
OUTLIVE_INSTANTIATE(std::int64_t)
OUTLIVE_INSTANTIATE(std::uint64_t)
#undef OUTLIVE_INSTANTIATE

Tensor take(const Tensor& from, const Window& window) {
  const std::size_t size = size_of(from.dtype());
  const std::byte* source = from.bytes().data();
  std::vector<std::byte> bytes(checked_bytes(from.dtype(), window.shape.value()));
  for_each_place(window, [&](std::int64_t i, std::int64_t at) {
    std::memcpy(&bytes[i * size], source + at * size, size);
  });
  return {from.dtype(), window.shape.value(), std::move(bytes)};
}

void place(const Tensor& from, const Window& window, std::vector<std::byte>& into) {
  const std::size_t size = size_of(from.dtype());
  const std::byte* source = from.bytes().data();
  for_each_place(window, [&](std::int64_t i, std::int64_t at) {
    std::memcpy(&into[at * size], source + i * size, size);
  });
}

}  // namespace outlive::detail
