#pragma once

/// \file
/// These are the operations on the Values of a Tape. Each only records a node, and returns the
/// Value that names it.
///
/// They take f64, f32, f16, bf16, i8, u8, i32, u32, i64, u64 and `boolean`. Shapes broadcast by
/// NumPy's rule. The Values of one operation share a dtype, which a C++ number takes too, and
/// nothing is promoted. Integers wrap.
///
/// A negative axis counts from the last. With `keep`, each axis that is reduced stays, with an
/// extent of 1. An index is never negative, and one that is out of range fails the run as
/// `invalid_data`.
///
/// At ties, zeros and infinities, results follow NumPy and derivatives follow PyTorch.

#include <optional>
#include <vector>

#include <outlive/derivatives.hpp>

namespace outlive {

/// A Term is a parameter that takes a Value or a number.
struct Term {
  /// Takes a Value.
  Term(Value of) : value(std::move(of)) {}

  /// Takes a number.
  template <Element T>
    requires std::is_arithmetic_v<T>
  Term(T of) : number(of) {}

  Value value{};
  std::optional<Scalar> number{};
};

/// This is a parameter that takes a Tape, or any Value for the tape that it is on.
class OUTLIVE_API OnTape {
 public:
  /// Takes a tape.
  OnTape(Tape& tape);

  /// Takes the tape that `beside` is on.
  OnTape(const Value& beside);

 private:
  friend struct detail::TapeAccess;

  std::shared_ptr<detail::Recording> recording_;
};

/// This is a parameter that takes one axis, several in braces, or by default all.
struct Axes {
  /// Means all axes.
  Axes() = default;

  /// Means one axis.
  template <std::integral T>
  Axes(T axis) : some(Shape{axis}) {}

  /// Means the axes in braces.
  Axes(std::initializer_list<Index> axes) : some(axes) {}

  /// Means the axes that are listed.
  Axes(const Shape& axes) : some(axes) {}

  std::optional<Shape> some{};
};

// Sources.

/// Returns a Value with the elements of `tensor`.
OUTLIVE_API Value constant(const OnTape& tape, const Tensor& tensor);

/// Returns a Value whose elements are all `value`.
OUTLIVE_API Value filled(const OnTape& tape, DType dtype, const Extents& shape, Scalar value = {});

/// Returns the first `count` integers from 0, as i64.
OUTLIVE_API Value arange(const OnTape& tape, const Extent& count);

/// Returns an extent as an i64 with no axes.
OUTLIVE_API Value value_of(const OnTape& tape, const Extent& extent);

/// Returns an extent that the device computes, from an integer with no axes. A length that is not
/// from 1 to `most` fails the run as `invalid_data`. The same arithmetic gives the same extent. No
/// output may have one.
///
///     const Value keys = slice(cache, 2, 0, extent_from(position + 1, cache.extent(2)));
OUTLIVE_API Extent extent_from(const Value& length, Index most);

/// Draws from 0 up to but without 1. `key` is two i64, a seed and an offset into its Philox stream.
OUTLIVE_API Value uniform(const Value& key, DType dtype, const Extents& shape);

/// Draws from the standard normal distribution, by a key as for `uniform`.
OUTLIVE_API Value normal(const Value& key, DType dtype, const Extents& shape);

/// Returns the key that follows either draw of this dtype and shape.
OUTLIVE_API Value next_key(const Value& key, DType dtype, const Extents& shape);

// Arithmetic. Integers wrap, and `/` does not take them.

/// Adds each pair of elements.
OUTLIVE_API Value operator+(const Term& a, const Term& b);

/// Subtracts each element of b from that of a.
OUTLIVE_API Value operator-(const Term& a, const Term& b);

/// Multiplies each pair of elements.
OUTLIVE_API Value operator*(const Term& a, const Term& b);

/// Divides each element of a by that of b. It does not take integers.
OUTLIVE_API Value operator/(const Term& a, const Term& b);

/// Negates each element.
OUTLIVE_API Value operator-(const Value& x);

/// Divides and rounds toward minus infinity, as Python does. An integer divided by zero gives zero.
OUTLIVE_API Value floor_divide(const Term& a, const Term& b);

/// Returns the remainder of `floor_divide`, which has the sign of b.
OUTLIVE_API Value operator%(const Term& a, const Term& b);

/// Raises each element of a to the power of that of b.
OUTLIVE_API Value power(const Term& a, const Term& b);

/// Returns the greater of each pair. A NaN wins, and -0 is less than +0.
OUTLIVE_API Value maximum(const Term& a, const Term& b);

/// Returns the lesser of each pair. A NaN wins.
OUTLIVE_API Value minimum(const Term& a, const Term& b);

/// Returns the magnitude of each element. Its derivative at 0 is 0.
OUTLIVE_API Value abs(const Value& x);

/// Converts each element as `Cast` does.
OUTLIVE_API Value cast(const Value& x, DType dtype);

/// Returns the same bits as another dtype of that size. A 16-bit float is the low half of an i32 or
/// a u32.
OUTLIVE_API Value bitcast(const Value& x, DType dtype);

// Comparisons give `boolean`.

/// Tells where a equals b.
OUTLIVE_API Value equal(const Term& a, const Term& b);

/// Tells where a differs from b.
OUTLIVE_API Value not_equal(const Term& a, const Term& b);

/// Tells where a is less than b.
OUTLIVE_API Value operator<(const Term& a, const Term& b);

/// Tells where a is at most b.
OUTLIVE_API Value operator<=(const Term& a, const Term& b);

/// Tells where a is greater than b.
OUTLIVE_API Value operator>(const Term& a, const Term& b);

/// Tells where a is at least b.
OUTLIVE_API Value operator>=(const Term& a, const Term& b);

/// Returns the elements of a where `mask` is true, and those of b elsewhere.
OUTLIVE_API Value where(const Value& mask, const Term& a, const Term& b);

/// Returns the bits that are set in both, of integers or of `boolean`.
OUTLIVE_API Value operator&(const Term& a, const Term& b);

/// Returns the bits that are set in either, of integers or of `boolean`.
OUTLIVE_API Value operator|(const Term& a, const Term& b);

/// Returns the bits that differ, of integers or of `boolean`.
OUTLIVE_API Value operator^(const Term& a, const Term& b);

/// Inverts each bit, of integers or of `boolean`.
OUTLIVE_API Value operator~(const Value& x);

/// Shifts integers left. A count that is negative or past the width shifts every bit out.
OUTLIVE_API Value shift_left(const Term& x, const Term& count);

/// Shifts integers right. A count that is negative or past the width shifts every bit out.
OUTLIVE_API Value shift_right(const Term& x, const Term& count);

// Functions.

/// Rounds each element down.
OUTLIVE_API Value floor(const Value& x);

/// Rounds each element up.
OUTLIVE_API Value ceil(const Value& x);

/// Rounds to the nearest whole number. A tie goes to the even neighbour.
OUTLIVE_API Value round(const Value& x);

/// Returns the exponential of each element.
OUTLIVE_API Value exp(const Value& x);

/// Returns exp(x) - 1, accurately also near 0.
OUTLIVE_API Value expm1(const Value& x);

/// Returns the natural logarithm of each element.
OUTLIVE_API Value log(const Value& x);

/// Returns log(1 + x), accurately also near 0.
OUTLIVE_API Value log1p(const Value& x);

/// Returns the square root of each element, correctly rounded.
OUTLIVE_API Value sqrt(const Value& x);

/// Returns the hyperbolic tangent of each element.
OUTLIVE_API Value tanh(const Value& x);

/// Returns the sine of each element, which is in radians.
OUTLIVE_API Value sin(const Value& x);

/// Returns the cosine of each element, which is in radians.
OUTLIVE_API Value cos(const Value& x);

/// Returns the angle of the point (x, y), from -pi to pi.
OUTLIVE_API Value atan2(const Term& y, const Term& x);

/// Returns the error function of each element.
OUTLIVE_API Value erf(const Value& x);

/// Returns each element, or 0 where it is negative. Its derivative at 0 is 0.
OUTLIVE_API Value relu(const Value& x);

/// Returns x times the standard normal distribution function of x.
OUTLIVE_API Value gelu(const Value& x);

/// Returns the approximation of `gelu` by tanh.
OUTLIVE_API Value gelu_tanh(const Value& x);

/// Returns 1 / (1 + exp(-x)).
OUTLIVE_API Value sigmoid(const Value& x);

/// Returns x sigmoid(x).
OUTLIVE_API Value silu(const Value& x);

/// Returns log(1 + exp(x)).
OUTLIVE_API Value softplus(const Value& x);

// Reductions. With `keep`, each reduced axis stays, with an extent of 1.

/// Returns the sum over `axes`. A sum of integers keeps their dtype.
OUTLIVE_API Value sum(const Value& x, const Axes& axes = {}, bool keep = false);

/// Returns the mean over `axes`.
OUTLIVE_API Value mean(const Value& x, const Axes& axes = {}, bool keep = false);

/// Returns the product over `axes`.
OUTLIVE_API Value prod(const Value& x, const Axes& axes = {}, bool keep = false);

/// Returns the greatest element over `axes`. Ties share the gradient.
OUTLIVE_API Value max(const Value& x, const Axes& axes = {}, bool keep = false);

/// Returns the least element over `axes`. Ties share the gradient.
OUTLIVE_API Value min(const Value& x, const Axes& axes = {}, bool keep = false);

/// Returns log(sum(exp(x))) over `axes`, with no overflow on the way.
OUTLIVE_API Value logsumexp(const Value& x, const Axes& axes = {}, bool keep = false);

/// Finds the first NaN or else the first greatest element, as an i64 that counts the axes in
/// row-major order.
OUTLIVE_API Value argmax(const Value& x, const Axes& axes = {}, bool keep = false);

/// Returns exp(x) divided by its sum along `axis`, with no overflow on the way.
OUTLIVE_API Value softmax(const Value& x, Index axis = -1);

/// Returns the logarithm of `softmax`.
OUTLIVE_API Value log_softmax(const Value& x, Index axis = -1);

/// Returns the running sums. Element i has the bits of `sum` over the first i + 1 elements.
OUTLIVE_API Value cumulative_sum(const Value& x, Index axis = -1);

/// Returns the running products. Element i combines the first i + 1 elements.
OUTLIVE_API Value cumulative_prod(const Value& x, Index axis = -1);

/// This is the result of `sort` and of `top_k`.
struct Sorted {
  Value values{};
  Value indices{};  ///< Where each value was along the axis, as i64.
};

/// Sorts along `axis`. The sort is stable, a NaN is greater than every number, and -0 equals +0.
OUTLIVE_API Sorted sort(const Value& x, Index axis = -1, bool descending = false);

/// Returns the first `count` in the order of `sort`, which for a few costs far less.
OUTLIVE_API Sorted top_k(const Value& x, Index count, Index axis = -1, bool descending = true);

// Shapes.

/// Returns the same elements in another shape, in which one extent may be -1.
OUTLIVE_API Value reshape(const Value& x, const Extents& shape);

/// Reorders the axes, so that axis i of the result is axis `order[i]` of x.
OUTLIVE_API Value permute(const Value& x, const Shape& order);

/// Swaps the last two axes.
OUTLIVE_API Value transpose(const Value& x);

/// Repeats elements to fill `shape`, by NumPy's rule.
OUTLIVE_API Value broadcast(const Value& x, const Extents& shape);

/// Takes every `step`-th index along `axis`, from `begin` up to but without `end`.
OUTLIVE_API Value slice(const Value& x, Index axis, const Extent& begin, const Extent& end,
                        Index step = 1);

/// Reverses one axis.
OUTLIVE_API Value flip(const Value& x, Index axis);

/// Adds elements of `value` before and after those along `axis`.
OUTLIVE_API Value pad(const Value& x, Index axis, const Extent& before, const Extent& after,
                      Scalar value = {});

/// Joins Values along an axis that they have.
OUTLIVE_API Value concatenate(const std::vector<Value>& parts, Index axis = 0);

/// Joins Values of one shape along a new axis.
OUTLIVE_API Value stack(const std::vector<Value>& parts, Index axis = 0);

/// Turns an axis into two: the windows along it, and the `size` elements of each.
OUTLIVE_API Value unfold(const Value& x, Index axis, Index size, Index step = 1);

/// Adds such windows, along `axis` and the next, back into an axis of `extent`.
OUTLIVE_API Value fold(const Value& windows, Index axis, Index extent, Index step = 1);

// Indices are integers from 0. One that is out of range fails the run as `invalid_data`.

/// Takes elements as NumPy's `take` does, so the axes of `indices` replace `axis`. Its first
/// `batch` axes are instead matched with those of x.
OUTLIVE_API Value gather(const Value& x, const Value& indices, Index axis = 0, Index batch = 0);

/// Returns x, with `updates` added to the places that `gather` would read.
OUTLIVE_API Value scatter_add(const Value& x, const Value& indices, const Value& updates,
                              Index axis = 0, Index batch = 0);

/// Returns x, with `updates` put in the places that `gather` would read. Of several for one place,
/// the last stays. Where x is a state that the result updates, putting a few writes those alone.
OUTLIVE_API Value scatter(const Value& x, const Value& indices, const Value& updates,
                          Index axis = 0, Index batch = 0);

/// Returns x, with the places that `gather` would read multiplied by `updates`.
OUTLIVE_API Value scatter_multiply(const Value& x, const Value& indices, const Value& updates,
                                   Index axis = 0, Index batch = 0);

/// Returns x, where each place that `gather` would read has the greatest of itself and its updates.
OUTLIVE_API Value scatter_max(const Value& x, const Value& indices, const Value& updates,
                              Index axis = 0, Index batch = 0);

/// Returns x, where each place that `gather` would read has the least of itself and its updates.
OUTLIVE_API Value scatter_min(const Value& x, const Value& indices, const Value& updates,
                              Index axis = 0, Index batch = 0);

/// Takes `size` indices along `axis` from `start`, which is an integer with no axes.
OUTLIVE_API Value dynamic_slice(const Value& x, Index axis, const Value& start, const Extent& size);

/// Returns x, with `update` in the window along `axis` that begins at `start`.
OUTLIVE_API Value dynamic_update(const Value& x, Index axis, const Value& start,
                                 const Value& update);

// Products.

/// Multiplies matrices, with NumPy's rules for batches and vectors.
OUTLIVE_API Value matmul(const Value& a, const Value& b);

/// This says how windows slide over the 1 to 3 spatial axes of [batch, channels, spatial...]. Each
/// field holds a number for each axis, one for all, or none for the default.
struct Sliding {
  Shape padding{};  ///< On each side.
  Shape stride{};   ///< By default 1, or for pooling the window.
  Shape dilation{};
};

/// Cross-correlates x with a weight of [output channels, input channels / groups, window...].
OUTLIVE_API Value convolution(const Value& x, const Value& weight, const Sliding& sliding = {},
                              Index groups = 1);

/// Returns the greatest element of each window. Its gradient goes to the first of equal ones.
OUTLIVE_API Value max_pool(const Value& x, const Shape& window, const Sliding& sliding = {});

/// Returns the mean of each window, in which padding counts.
OUTLIVE_API Value average_pool(const Value& x, const Shape& window, const Sliding& sliding = {});

/// This says where the queries lie among the keys, for `causal` and `window`.
enum class Corner : std::uint8_t {
  top_left,      ///< The first query is at the first key.
  bottom_right,  ///< The last query is at the last key, as in decoding with a cache.
};

/// These options say which keys each query sees, and how the sequences are laid out. The lengths,
/// starts and pages are integers, and one that is out of range fails the run as `invalid_data`.
struct AttentionOptions {
  bool causal = false;            ///< A query sees no key past its own position.
  std::optional<Value> mask{};    ///< Of `boolean`, or of floats that are added to the scores.
  std::optional<double> scale{};  ///< By default 1 / sqrt(features of q).
  Corner corner = Corner::top_left;
  std::optional<std::int64_t> window{};  ///< A query sees only keys fewer positions away than this.

  /// This has the length of each sequence of queries. Those past it are padding, which costs no
  /// work and gives zeros.
  std::optional<Value> query_lengths{};

  /// This has the length of each sequence of keys. Those past it are hidden.
  std::optional<Value> key_lengths{};

  /// Packed sequences lie one after another in [heads, tokens, features], and take no `mask`. This
  /// says where each sequence of queries starts, from 0 on, and then where the last one ends.
  std::optional<Value> query_starts{};

  /// This says the same of packed keys. Paged keys need none.
  std::optional<Value> key_starts{};

  /// In a paged cache, k and v are [pages, heads, tokens of a page, features]. This has a row of
  /// pages for each sequence. It needs `key_lengths`, past which its entries may be any numbers.
  /// The queries may be packed.
  std::optional<Value> pages{};
};

/// Computes softmax(scale q k^T + mask) v, of [batch..., heads, tokens, features]. The heads of k
/// and v may each serve several of q's. A query that sees no key gives zeros. A mask hides a key
/// where it is false or -inf, and a hidden key or value has no effect, even if it is NaN. A mask of
/// integers is refused.
OUTLIVE_API Value attention(const Value& q, const Value& k, const Value& v,
                            const AttentionOptions& options = {});

}  // namespace outlive
