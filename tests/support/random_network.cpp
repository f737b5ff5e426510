#include "support/random_network.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "support/dice.hpp"

namespace outlive::test {
namespace {

// The interpreter takes milliseconds for a node of this size.
constexpr std::int64_t most_elements = 40'000;

Shape with_extent(Shape shape, std::size_t axis, std::int64_t extent) {
  shape[axis] = extent;
  return shape;
}

Shape joined(std::span<const std::int64_t> first, std::span<const std::int64_t> second) {
  Shape shape(first);
  for (const std::int64_t extent : second) shape.push_back(extent);
  return shape;
}

// How many times a value of this size may grow.
std::int64_t room_for(std::int64_t size) {
  return std::max<std::int64_t>(most_elements / std::max<std::int64_t>(size, 1), 1);
}

// Each step takes values from a pool and adds one. What no step has taken becomes an output.
class Builder {
 public:
  Builder(std::uint64_t seed, Arithmetic arithmetic)
      : dice_(seed),
        seed_(seed),
        dtype_(std::array{DType::f32, DType::bf16, DType::f32, DType::f64, DType::f16}[seed % 5]),
        special_(seed % 3 == 2),
        reproducible_(arithmetic == Arithmetic::reproducible) {}

  RandomNetwork build(std::uint64_t most_steps) && {
    using Step = Value (Builder::*)();
    // Their number is prime to the periods of the dtypes and of the special values.
    constexpr std::array<Step, 7> kernels{
        &Builder::product,  &Builder::long_sum, &Builder::scattered, &Builder::convolved,
        &Builder::gathered, &Builder::pooled,   &Builder::normalized};
    constexpr std::array<Step, 11> others{
        &Builder::chain,        &Builder::chain, &Builder::chain,   &Builder::converted,
        &Builder::moved,        &Builder::moved, &Builder::reduced, &Builder::reduced,
        &Builder::concatenated, &Builder::drawn, &Builder::selected};
    Shape first;
    while (count_of(first) < 8 && !dice_.one_in(30))
      first = dice_.shape(dice_.between(1, 4), most_elements / 4);
    add(given(dtype_, first));
    const std::uint64_t steps = dice_.between(3, 10);
    const std::uint64_t sure = dice_.below(steps);
    for (std::uint64_t step = 0; step < std::min(steps, most_steps); ++step) {
      const Step chance = dice_.one_in(6) ? dice_.among(kernels) : dice_.among(others);
      add((this->*(step == sure ? kernels[seed_ % kernels.size()] : chance))());
    }
    if (most_steps > steps && !reproducible_ && dice_.one_in(2)) differentiate();
    if (most_steps > steps + 1) update();
    choose_outputs();
    const Network network = std::move(tape_).finish();
    return {network, entry_, network.parameters(), feeds_};
  }

 private:
  struct Pooled {
    Value value;
    bool taken = false;
  };

  // Operands.

  void add(const Value& value) { pool_.push_back({value}); }

  std::string new_name() { return "v" + std::to_string(tape_.size()); }

  Value input(const Tensor& tensor) {
    const Value value = tape_.input(new_name(), tensor.dtype(), tensor.shape());
    entry_.inputs.push_back(value);
    feeds_.push_back({value, tensor});
    return value;
  }

  Value given(DType dtype, const Shape& shape) {
    const Tensor tensor = dice_.tensor(dtype, shape, special_);
    const std::int64_t role = dice_.below(7);
    Value value;
    if (role == 0) {
      value = constant(tape_, tensor);
    } else if (role < 4) {
      value = input(tensor);
    } else {
      value = stored_.emplace_back(is_float(dtype) ? tape_.parameter(new_name(), tensor)
                                                   : tape_.state(new_name(), tensor));
    }
    if (is_float(dtype)) differentiable_.push_back(value);
    return value;
  }

  // Mostly the newest that suits, which makes the network deep.
  template <class Suits>
  std::optional<Value> take(const Suits& suits) {
    std::vector<Pooled*> suitable;
    for (Pooled& each : pool_) {
      if (suits(each.value)) suitable.push_back(&each);
    }
    if (suitable.empty()) return std::nullopt;
    Pooled* chosen = dice_.one_in(3) ? dice_.among(suitable) : suitable.back();
    chosen->taken = true;
    return chosen->value;
  }

  Value any(std::size_t least_rank = 0, bool with_elements = false) {
    const auto found = take([&](const Value& x) {
      return x.rank() >= least_rank && x.rank() <= 5 && x.size() <= most_elements &&
             (x.size() > 0 || !with_elements);
    });
    if (found) return *found;
    Shape shape = dice_.shape(least_rank + dice_.below(2), most_elements / 4);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 0) shape[axis] = 1;
    }
    return given(dtype_, shape);
  }

  Value as_float(const Value& x) const { return is_float(x.dtype()) ? x : cast(x, dtype_); }

  static Value as_number(const Value& x) {
    return x.dtype() == DType::boolean ? cast(x, DType::i32) : x;
  }

  // For a sum, or for a product. Any order adds up small integers to the same number.
  Value as_terms(const Value& x) const {
    if (!reproducible_ || !is_float(x.dtype())) return x;
    return cast(minimum(maximum(cast(x * 4, DType::i8), -7), 7), x.dtype());
  }

  // An earlier result if one is large enough, or new data that may lie in another order.
  Value operand(DType dtype, const Shape& shape) {
    const std::int64_t size = count_of(shape);
    if (!dice_.one_in(3)) {
      if (const auto same = take([&](const Value& x) { return x.shape() == shape; }))
        return cast(*same, dtype);
    }
    if (dice_.one_in(3)) {
      if (const auto larger = take([&](const Value& x) { return x.size() >= size; })) {
        const Value flat = reshape(*larger, {larger->size()});
        const std::int64_t begin = dice_.between(0, flat.size() - size);
        return cast(reshape(slice(flat, 0, begin, begin + size), shape), dtype);
      }
    }
    if (!dice_.one_in(3)) return given(dtype, shape);
    const Shape order = dice_.order(shape.size());
    Shape stored = shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) stored[order[axis]] = shape[axis];
    return permute(given(dtype, stored), order);
  }

  // Something that broadcasts to the shape of x.
  Value beside(const Value& x, DType dtype) {
    Shape shape = x.shape();
    if (dice_.one_in(2)) return operand(dtype, shape);
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      if (dice_.one_in(2)) shape[axis] = 1;
    }
    return operand(dtype, Shape(std::span(shape).subspan(dice_.below(shape.size() / 2 + 1))));
  }

  Value indices(const Shape& shape, std::int64_t extent) {
    const DType dtype = dice_.index_dtype();
    std::int64_t places = std::min<std::int64_t>(extent, size_of(dtype) == 1 ? 128 : extent);
    if (dice_.one_in(3)) places = std::min<std::int64_t>(places, 3);  // So that many collide.
    if (places > 0 && dice_.one_in(4)) {
      const Value computed = cast(operand(DType::f32, shape) * places, dtype);
      return minimum(maximum(computed, 0), places - 1);
    }
    std::vector<std::int64_t> values(count_of(shape));
    for (std::int64_t& value : values) value = dice_.below(places);
    const Tensor tensor = Tensor(values, shape).cast(dtype);
    return dice_.one_in(3) ? constant(tape_, tensor) : input(tensor);
  }

  // Elementwise steps.

  // Without special values a function is kept inside its domain, since NaNs would hide all else.
  Value function_of(const Value& x) {
    using Function = Value (*)(const Value&);
    const std::int64_t kind = dice_.below(5);
    const bool guarded = !special_ || dice_.one_in(2);
    if (reproducible_) {
      if (kind < 2) return dice_.among<Function>({log1p, sqrt})(guarded ? abs(x) + 0.25 : x);
      return kind == 2 ? expm1(minimum(x, 2)) : dice_.among<Function>({sin, cos, relu})(x);
    }
    if (kind == 0) return dice_.among<Function>({log, log1p, sqrt})(guarded ? abs(x) + 0.25 : x);
    if (kind == 1) return dice_.among<Function>({exp, expm1})(guarded ? minimum(x, 2) : x);
    if (kind == 2)
      return dice_.among<Function>({relu, gelu, gelu_tanh, sigmoid, silu, softplus})(x);
    return dice_.among<Function>({tanh, sin, cos, erf, abs, operator- })(x);
  }

  Value mask_of(const Value& a, const Value& b) {
    using Relation = Value (*)(const Term&, const Term&);
    const std::array<Relation, 5> relations{equal, not_equal, operator<, operator<=, operator> };
    return dice_.among(relations)(a, b);
  }

  Value combined(const Value& a, const Value& b) {
    const std::int64_t kind = dice_.below(is_float(a.dtype()) ? 16 : 10);
    if (a.dtype() == DType::boolean) return kind < 4 ? a & b : kind < 8 ? a | ~b : mask_of(a, b);
    const bool guarded = !special_ || dice_.one_in(2);
    if (reproducible_ && (kind == 10 || kind == 11)) return a * 1.3 - b * b;
    switch (kind) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b;
      case 3: return a * b + a;  // Which a compiler would like to contract.
      case 4: return maximum(a, b);
      case 5: return minimum(b, a);
      case 6: {
        const Value mask = mask_of(a, b);
        return where(mask, -b, a);
      }
      case 7:  // Neither 0 nor 1 may be folded away as it may be in algebra.
        return a * dice_.among({0, 1, 1, 3});
      case 8: return dice_.one_in(2) ? a + 0 : 1 - a;
      case 9: return dice_.one_in(2) ? abs(a) : stop_gradient(a) + b;
      case 10: return a / (guarded ? abs(b) + 0.5 : b);
      case 11: {
        if (dice_.one_in(2)) return a / dice_.among({3.0, -0.25, 0.1});
        const Value base = guarded ? minimum(abs(a), 3) + 0.5 : a;
        return dice_.one_in(2) ? power(base, dice_.among({2.0, 0.5, -1.0})) : power(base, sin(b));
      }
      default: return function_of(a);
    }
  }

  Value chain() {
    std::vector links{any()};
    for (std::int64_t left = dice_.between(1, 6); left > 0; --left) {
      const Value last = links.back();
      const Value other = dice_.one_in(2) ? dice_.among(links) : beside(last, last.dtype());
      links.push_back(combined(last, other));
    }
    // Later steps may take a link too, and some compute one again.
    if (links.size() > 2) pool_.push_back({links[links.size() / 2], true});
    if (!is_float(links[0].dtype()) || reproducible_ || !dice_.one_in(5)) return links.back();
    const Value once = tanh(links[0]);
    return links.back() * once - tanh(links[0]);
  }

  Value converted() {
    const Value x = any();
    const DType dtype = dice_.dtype();
    // Past the range of the narrow integers, where a cast saturates.
    const Value there = cast(is_float(x.dtype()) && !is_float(dtype) ? x * 90 : x, dtype);
    return dice_.one_in(3) ? cast(there, x.dtype()) : there;
  }

  Value selected() {
    const Value x = any(1);
    const Value other = beside(x, x.dtype());
    if (dice_.one_in(2)) return where(beside(x, DType::boolean), x, other);
    const Value columns = arange(x, x.extent(-1));
    if (x.rank() == 1) return where(columns < x.size() / 2, other, x);
    return where(columns <= reshape(arange(x, x.extent(-2)), {x.extent(-2), 1}), x, other);
  }

  Value drawn() {
    const Value x = as_float(any());
    // The second offset carries into the upper half of Philox's counter.
    const Tensor initial =
        std::array{dice_.below(std::int64_t{1} << 62),
                   dice_.among<std::int64_t>({0, (std::int64_t{1} << 34) - 5, 3})};
    const bool moves_on = dice_.one_in(2);
    const Value key = moves_on ? tape_.state(new_name(), initial) : constant(tape_, initial);
    if (moves_on) entry_.updates.push_back({key, next_key(key, x.dtype(), x.shape())});
    if (!reproducible_ && dice_.one_in(2)) return x + normal(key, x.dtype(), x.shape());
    const Value draws = uniform(key, x.dtype(), x.shape());
    return where(draws < 0.25, draws, x);
  }

  // Steps that move elements.

  Value moved_once(const Value& x) {
    const std::int64_t axis = dice_.below(x.rank());
    const std::int64_t extent = x.extent(axis);
    switch (dice_.below(6)) {
      case 0:
      case 1: return permute(x, dice_.order(x.rank()));
      case 2: {
        const std::int64_t begin = dice_.between(0, extent / 2);
        const std::int64_t end = extent - dice_.between(0, (extent - begin) / 2);
        return slice(x, axis, begin, end, dice_.among({1, 1, 2, 3, 7}));
      }
      case 3: {
        const std::array margins{dice_.below(4), dice_.below(4)};
        return pad(x, axis, margins[0], margins[1], dice_.among({0, 0, 1}));
      }
      case 4: {
        if (x.rank() > 4) return x;
        const std::int64_t before = dice_.below(x.rank() + 1);
        const Shape shape = x.shape();
        const Shape widened = joined(joined(std::span(shape).first(before), Shape{1}),
                                     std::span(shape).subspan(before));
        const Value thin = reshape(x, widened);
        return broadcast(thin, with_extent(widened, before, dice_.extent(room_for(x.size()))));
      }
      default: {
        // Other factors of the size, which no strides can express after a permutation.
        Shape shape;
        std::int64_t rest = x.size();
        for (std::int64_t more = dice_.below(4); more > 0; --more) {
          shape.push_back(std::gcd(rest, dice_.among<std::int64_t>({2, 3, 4, 33, 35, 992})));
          rest /= shape[shape.size() - 1];
        }
        shape.push_back(rest);
        return reshape(x, shape);
      }
    }
  }

  Value moved() {
    Value x = any(1);
    for (std::int64_t left = dice_.between(1, 3); left > 0 && x.size() <= most_elements; --left)
      x = moved_once(x);
    return x;
  }

  Value concatenated() {
    const Value x = any(1);
    const std::int64_t axis = dice_.below(x.rank());
    const std::int64_t layer = count_of(with_extent(x.shape(), axis, 1));
    const std::size_t count = room_for(layer) < 20 ? 2 : dice_.among({2, 2, 3, 20});
    std::vector parts{x};
    while (parts.size() < count) {
      const std::int64_t extent = count == 20 ? dice_.below(3) : dice_.extent(room_for(layer));
      const Value part = operand(x.dtype(), with_extent(x.shape(), axis, extent));
      parts.push_back(dice_.one_in(4) ? combined(part, part) : part);
    }
    std::swap(parts[0], parts[dice_.below(count)]);
    return concatenate(parts, axis);
  }

  // Reductions.

  Value reduced_over(const Value& x, const Shape& axes) {
    const bool keep = dice_.one_in(2);
    const bool has_terms = std::ranges::all_of(axes, [&](auto axis) { return x.extent(axis) > 0; });
    switch (has_terms ? dice_.below(reproducible_ ? 4 : 10) : 0) {
      case 1:
      case 2: return max(x, axes, keep);
      case 3: return dice_.one_in(2) ? min(x, axes, keep) : argmax(x, axes, keep);
      case 4: return mean(as_float(x), axes, keep);
      case 5: return logsumexp(as_float(x), axes, keep);
      default: return sum(as_terms(as_number(x)), axes, keep);
    }
  }

  Shape some_axes(const Value& x) {
    const Shape order = dice_.order(x.rank());
    return Shape(std::span(order).first(dice_.one_in(2) ? 1 : dice_.between(1, x.rank())));
  }

  Value reduced() {
    const Value x = any(1);
    return reduced_over(x, some_axes(x));
  }

  // More terms than one block takes in a pass, along the rows, the columns or both.
  Value long_sum() {
    const std::int64_t terms = dice_.among({4097, 5000, 8192, 12'289, 70'001});
    const std::int64_t sums = terms > 20'000 ? dice_.between(1, 2) : dice_.among({1, 3, 8, 33});
    const std::int64_t layout = dice_.below(3);
    const std::array shapes{Shape{sums, terms}, Shape{terms, sums}, Shape{terms / 65, sums, 67}};
    const std::array axes{Shape{1}, Shape{0}, Shape{0, 2}};
    const Value x = operand(dice_.one_in(5) ? dice_.index_dtype() : dtype_, shapes[layout]);
    const Value each = dice_.one_in(2) ? combined(x, beside(x, x.dtype())) : x;
    return dice_.one_in(2) ? sum(as_terms(each), axes[layout]) : reduced_over(each, axes[layout]);
  }

  // A reduction whose result is spread over its terms again.
  Value normalized() {
    const Value x = as_float(any(1, /*with_elements=*/true));
    const std::int64_t axis = dice_.one_in(2) ? -1 : dice_.below(x.rank());
    if (reproducible_) return x - max(x, axis, /*keep=*/true);
    if (dice_.one_in(2)) return dice_.one_in(2) ? softmax(x, axis) : log_softmax(x, axis);
    const Shape axes = dice_.one_in(2) ? Shape{axis} : some_axes(x);
    const Value centred = x - mean(x, axes, /*keep=*/true);
    return centred / sqrt(mean(centred * centred, axes, /*keep=*/true) + 0.125);
  }

  // Indices.

  struct Picking {
    Value indices;
    std::int64_t axis;
    std::int64_t batch;
    Shape picked;
  };

  Picking picking_of(const Value& x) {
    const Shape whole = x.shape();
    const std::span extents(whole);
    const std::int64_t axis = dice_.below(x.rank());
    const std::int64_t batch = dice_.between(0, axis);
    const std::int64_t room = room_for(count_of(with_extent(whole, axis, 1)));
    const Shape own = dice_.shape(dice_.below(x.rank() < 4 ? 3 : 2), room);
    return {indices(joined(extents.first(batch), own), whole[axis]), axis, batch,
            joined(joined(extents.first(axis), own), extents.subspan(axis + 1))};
  }

  Value gathered() {
    const Value x = any(1, /*with_elements=*/true);
    if (dice_.one_in(6)) {
      const std::int64_t axis = dice_.below(x.rank());
      const std::int64_t size = dice_.between(1, x.extent(axis));
      return dynamic_slice(x, axis, indices({}, x.extent(axis) - size + 1), size);
    }
    const Picking picking = picking_of(x);
    return gather(x, picking.indices, picking.axis, picking.batch);
  }

  Value scattered() {
    const Value x = as_number(any(1, /*with_elements=*/true));
    if (dice_.one_in(6)) {
      const std::int64_t axis = dice_.below(x.rank());
      const std::int64_t size = dice_.between(1, x.extent(axis));
      const Value start = indices({}, x.extent(axis) - size + 1);
      return dynamic_update(x, axis, start, operand(x.dtype(), with_extent(x.shape(), axis, size)));
    }
    const auto [places, axis, batch, picked] = picking_of(x);
    const Value updates = operand(x.dtype(), picked);
    return dice_.one_in(3) ? scatter(x, places, updates, axis, batch)
                           : scatter_add(x, places, as_terms(updates), axis, batch);
  }

  // Products.

  Value product() {
    Value a;
    if (dice_.one_in(2)) {
      // Past one chain of fused multiply-adds, and past two.
      const std::int64_t k = dice_.among({256, 257, 300, 513, 1025});
      a = operand(dtype_, joined(dice_.shape(dice_.between(1, 2), 70), Shape{k}));
    } else {
      a = as_float(any(1));
    }
    const std::int64_t k = a.extent(-1);
    const Shape shape = a.shape();
    Shape batch;
    if (a.rank() > 2 && dice_.one_in(2)) batch = Shape(std::span(shape).first(a.rank() - 2));
    if (a.rank() == 2 && dice_.one_in(5)) batch = {3};
    const std::int64_t rows = count_of(with_extent(shape, a.rank() - 1, 1));
    const std::int64_t n = dice_.extent(std::min(room_for(rows), room_for(k * count_of(batch))));
    const Value c = matmul(as_terms(a), as_terms(operand(a.dtype(), joined(batch, Shape{k, n}))));
    if (reproducible_) return -c;  // A library would add a bias before it rounds.
    return dice_.one_in(2) ? function_of(c + operand(c.dtype(), {n})) : c;
  }

  struct Windows {
    Shape image;
    Shape window;
    Sliding sliding;
  };

  Windows windows_over(std::int64_t channels) {
    const std::int64_t axes = dice_.among({1, 2, 2, 3});
    Windows windows{{dice_.between(1, 3), channels}, {}, {}};
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      const std::int64_t size = dice_.between(1, axes == 3 ? 2 : 4);
      const std::int64_t dilation = dice_.among({1, 1, 2});
      windows.window.push_back(size);
      windows.sliding.dilation.push_back(dilation);
      windows.sliding.stride.push_back(dice_.among({1, 1, 2, 3}));
      windows.sliding.padding.push_back(dice_.between(0, size / 2));
      windows.image.push_back((size - 1) * dilation + dice_.between(1, 36 / (axes * axes)));
    }
    return windows;
  }

  Value convolved() {
    const std::int64_t groups = dice_.among({1, 1, 2, 3});
    const std::int64_t channels = dice_.among({1, 2, 3, 8, 33, 70});
    const std::int64_t filters = groups * dice_.among({1, 2, 5, 17});
    const auto [image, window, sliding] = windows_over(groups * channels);
    const Value x = operand(dtype_, image);
    const Value weight = operand(dtype_, joined(Shape{filters, channels}, window));
    return convolution(as_terms(x), as_terms(weight), sliding, groups);
  }

  Value pooled() {
    const auto [image, window, sliding] = windows_over(dice_.between(1, 5));
    const Value x = operand(dtype_, image);
    return reproducible_ || dice_.one_in(2) ? max_pool(x, window, sliding)
                                            : average_pool(x, window, sliding);
  }

  // The entry.

  void differentiate() {
    const auto y = take([](const Value& x) { return is_float(x.dtype()); });
    if (!y) return;
    if (dice_.one_in(2)) entry_.outputs.push_back(*y);
    std::vector<Value> inputs{dice_.one_in(2) ? differentiable_.front() : differentiable_.back()};
    for (std::int64_t left = dice_.below(3); left > 0; --left)
      inputs.push_back(dice_.among(differentiable_));
    const std::vector gradients = dice_.one_in(2)
                                      ? grad(sum(*y * *y), inputs)
                                      : vjp({*y}, inputs, {given(y->dtype(), y->shape())});
    for (const Value& gradient : gradients) add(gradient);
  }

  // Each but the first is wrong if it is made in place without care.
  void update_one(const Value& target) {
    const DType dtype = target.dtype();
    const Shape shape = target.shape();
    const std::int64_t kind = dice_.below(6);
    Value next;
    if (kind < 2 || target.size() == 0 || target.rank() == 0) {
      next = combined(target, operand(dtype, shape));
    } else if (kind == 2) {
      const Value turned = reshape(permute(target, dice_.order(target.rank())), shape);
      next = dice_.one_in(2) ? turned : combined(turned, target);
    } else if (kind == 3) {
      next = concatenate({slice(target, 0, 1, shape[0]), slice(target, 0, 0, 1)});
    } else if (kind == 4) {
      const Value first = slice(target, -1, 0, 1);
      next = combined(target, dice_.one_in(2) ? first : max(target, 0, /*keep=*/true));
    } else {
      next = tape_.state(new_name(), dice_.tensor(dtype, shape, special_));
      entry_.updates.push_back({next, target});
    }
    entry_.updates.push_back({target, next});
    if (dice_.one_in(4)) entry_.outputs.push_back(dice_.one_in(2) ? target : next);
  }

  void update() {
    for (std::int64_t left = dice_.below(4); left > 0 && !stored_.empty(); --left) {
      std::swap(stored_[dice_.below(stored_.size())], stored_.back());
      const Value target = stored_.back();
      stored_.pop_back();
      update_one(target);
    }
  }

  void choose_outputs() {
    for (const Pooled& each : pool_) {
      if (!each.taken || dice_.one_in(12)) entry_.outputs.push_back(each.value);
    }
    if (!entry_.inputs.empty() && dice_.one_in(6))
      entry_.outputs.push_back(dice_.among(entry_.inputs));
    if (!entry_.outputs.empty() && dice_.one_in(6))
      entry_.outputs.push_back(dice_.among(entry_.outputs));
  }

  Dice dice_;
  std::uint64_t seed_;
  DType dtype_;  // Of most of the data.
  bool special_;
  bool reproducible_;
  Tape tape_;
  Entry entry_;
  std::vector<Feed> feeds_;
  std::vector<Pooled> pool_;
  std::vector<Value> stored_;  // Parameters and states that have no update yet.
  std::vector<Value> differentiable_;
};

}  // namespace

RandomNetwork random_network(std::uint64_t seed, std::uint64_t most_steps, Arithmetic arithmetic) {
  return Builder(seed, arithmetic).build(most_steps);
}

}  // namespace outlive::test
