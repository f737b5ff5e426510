#include <algorithm>
#include <cmath>

#include <outlive/nn/scope.hpp>

#include "nn/support.hpp"

namespace outlive::nn {
namespace {

Tensor key_for(std::uint64_t seed) {
  return std::array<std::int64_t, 2>{static_cast<std::int64_t>(seed), 0};
}

// One of this file's initializers. It checks the shape at once, but can put off the draw, since it
// owns all that it needs.
struct Deferrable {
  using Draw = std::function<Tensor()>;

  Tensor operator()(DType dtype, const Shape& shape, std::uint64_t seed) const {
    return prepare(dtype, shape, seed)();
  }

  std::function<Draw(DType, const Shape&, std::uint64_t)> prepare;
};

Deferrable::Draw deferred(const Initializer& initializer, DType dtype, const Shape& shape,
                          std::uint64_t seed) {
  return initializer.target<Deferrable>()->prepare(dtype, shape, seed);
}

// By the interpreter, and rounded once.
template <class Draw>
Initializer drawing(Draw draw) {
  return Deferrable{[draw](DType dtype, const Shape& shape, std::uint64_t seed) {
    return [=] {
      Tape tape;
      const Value drawn =
          cast(draw(outlive::constant(tape, key_for(seed)), wide_dtype(dtype), shape), dtype);
      return std::move(tape).finish().interpret({drawn}, {}).front();
    };
  }};
}

// With the variance `scale` over the number of inputs, or over the mean of that and the outputs'.
Initializer by_fan(double scale, bool both_ways, bool bounded) {
  return Deferrable{[=](DType dtype, const Shape& shape, std::uint64_t seed) {
    require(shape.size() >= 2,
            "an initializer: " + to_string(shape) + " is not [outputs, inputs, window...]");
    double fan =
        both_ways ? static_cast<double>(shape[0] + shape[1]) / 2 : static_cast<double>(shape[1]);
    for (std::size_t axis = 2; axis < shape.size(); ++axis) fan *= static_cast<double>(shape[axis]);
    const double bound = std::sqrt(3 * scale / fan);
    return deferred(bounded ? uniform(-bound, bound) : normal(0, std::sqrt(scale / fan)), dtype,
                    shape, seed);
  }};
}

}  // namespace

Initializer constant(double value) {
  return Deferrable{[value](DType dtype, const Shape& shape, std::uint64_t /*seed*/) {
    return [=] { return Tensor::filled(dtype, shape, value); };
  }};
}

Initializer uniform(double low, double high) {
  return drawing([=](const Value& key, DType dtype, const Shape& shape) {
    return outlive::uniform(key, dtype, shape) * (high - low) + low;
  });
}

Initializer normal(double mean, double deviation) {
  return drawing([=](const Value& key, DType dtype, const Shape& shape) {
    return outlive::normal(key, dtype, shape) * deviation + mean;
  });
}

Initializer xavier_uniform(double gain) {
  return by_fan(gain * gain, /*both_ways=*/true, /*bounded=*/true);
}
Initializer xavier_normal(double gain) {
  return by_fan(gain * gain, /*both_ways=*/true, /*bounded=*/false);
}

Initializer kaiming_uniform(double negative_slope) {
  return by_fan(2 / (1 + negative_slope * negative_slope), /*both_ways=*/false, /*bounded=*/true);
}

Initializer kaiming_normal(double negative_slope) {
  return by_fan(2 / (1 + negative_slope * negative_slope), /*both_ways=*/false, /*bounded=*/false);
}

Scope Scope::operator/(const std::string& part) const {
  Scope inner = *this;
  inner.prefix_ += part + '.';
  return inner;
}

// FNV-1a, since `std::hash` differs between machines.
std::uint64_t Scope::seed_for(const std::string& name) const {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char letter : std::to_string(seed_) + ':' + prefix_ + name)
    hash = (hash ^ letter) * 0x100000001b3;
  return hash;
}

std::optional<Value> Scope::existing(const std::string& name, DType dtype,
                                     const Shape& shape) const {
  std::optional<Value> found = tape_->find(prefix_ + name);
  if (found) {
    require(found->dtype() == dtype && found->shape() == shape,
            '"' + prefix_ + name + "\" is already " + std::string(to_string(found->dtype())) +
                to_string(found->shape()) + ", and cannot also be " +
                std::string(to_string(dtype)) + to_string(shape));
  }
  return found;
}

Value Scope::parameter(const std::string& name, const Shape& shape,
                       const Initializer& initializer) const {
  if (const auto found = existing(name, dtype_, shape)) return *found;
  // A user's initializer may refer to things that are gone by the time of a later call.
  if (initializer.target<Deferrable>() == nullptr)
    return tape_->parameter(prefix_ + name, initializer(dtype_, shape, seed_for(name)));
  return tape_->parameter(prefix_ + name, dtype_, shape,
                          deferred(initializer, dtype_, shape, seed_for(name)));
}

Value Scope::state(const std::string& name, const Tensor& initial) const {
  if (const auto found = existing(name, initial.dtype(), initial.shape())) return *found;
  return tape_->state(prefix_ + name, initial);
}

Value Scope::zeros(const std::string& name, DType dtype, const Shape& shape) const {
  if (const auto found = existing(name, dtype, shape)) return *found;
  return tape_->state(prefix_ + name, dtype, shape, [=] { return Tensor::filled(dtype, shape); });
}

Value Scope::key(const std::string& name) const { return state(name, key_for(seed_for(name))); }

Value Pass::read(const Value& state) const {
  const auto found = std::ranges::find(updates_, state.name(),
                                       [](const Update& update) { return update.target.name(); });
  return found != updates_.end() ? found->value : state;
}

void Pass::write(const Value& state, const Value& value) {
  std::erase_if(updates_, [name = state.name()](const Update& update) {
    return update.target.name() == name;
  });
  updates_.push_back({state, value});
}

}  // namespace outlive::nn
