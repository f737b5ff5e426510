#pragma once

// Operations on the Values of a Tape. Shapes broadcast by NumPy's rule. Values of one operation
// share a dtype, and a C++ number takes that dtype. At ties, zeros and infinities, results follow
// NumPy and derivatives follow PyTorch.

#include <optional>
#include <vector>

#include <outlive/derivatives.hpp>

namespace outlive {

/// A parameter that takes a Value or a number.
struct Term {
  Term(Value of) : value(std::move(of)) {}
  template <Element T>
    requires std::is_arithmetic_v<T>
  Term(T of) : number(of) {}

  Value value{};
  std::optional<Scalar> number{};
};

/// A parameter that takes a Tape, or any Value for the tape that it is on.
class OUTLIVE_API OnTape {
 public:
  OnTape(Tape& tape);
  OnTape(const Value& beside);

 private:
  friend struct detail::TapeAccess;

  std::shared_ptr<detail::Recording> recording_;
};

/// A parameter that takes one axis, several in braces, or by default all.
struct Axes {
  Axes() = default;
  template <std::integral T>
  Axes(T axis) : some(Shape{axis}) {}
  Axes(std::initializer_list<Index> axes) : some(axes) {}
  Axes(const Shape& axes) : some(axes) {}

  std::optional<Shape> some{};
};

// Sources.

OUTLIVE_API Value constant(const OnTape& tape, const Tensor& tensor);
OUTLIVE_API Value filled(const OnTape& tape, DType dtype, const Extents& shape, Scalar value = {});

/// 0, 1, ... as i64.
OUTLIVE_API Value arange(const OnTape& tape, const Extent& count);

/// An extent as an i64 with no axes.
OUTLIVE_API Value value_of(const OnTape& tape, const Extent& extent);

/// The reverse: an extent that the device computes, from an integer with no axes. A length that is
/// not from 1 to `most` fails the run as `invalid_data`. The same arithmetic gives the same extent.
/// No output may have one.
///
///     const Value keys = slice(cache, 2, 0, extent_from(position + 1, cache.extent(2)));
OUTLIVE_API Extent extent_from(const Value& length, Index most);

/// `key` is two i64: a seed, and an offset into its Philox stream.
OUTLIVE_API Value uniform(const Value& key, DType dtype, const Extents& shape);  ///< In [0, 1).
OUTLIVE_API Value normal(const Value& key, DType dtype, const Extents& shape);

/// The key that follows either draw of this dtype and shape.
OUTLIVE_API Value next_key(const Value& key, DType dtype, const Extents& shape);

// Arithmetic. Integers wrap, and `/` does not take them.

OUTLIVE_API Value operator+(const Term& a, const Term& b);
OUTLIVE_API Value operator-(const Term& a, const Term& b);
OUTLIVE_API Value operator*(const Term& a, const Term& b);
OUTLIVE_API Value operator/(const Term& a, const Term& b);
OUTLIVE_API Value operator-(const Value& x);

/// These two round toward minus infinity, as Python's do. An integer divided by zero gives zero.
OUTLIVE_API Value floor_divide(const Term& a, const Term& b);
OUTLIVE_API Value operator%(const Term& a, const Term& b);

OUTLIVE_API Value power(const Term& a, const Term& b);
OUTLIVE_API Value maximum(const Term& a, const Term& b);
OUTLIVE_API Value minimum(const Term& a, const Term& b);
OUTLIVE_API Value abs(const Value& x);
OUTLIVE_API Value cast(const Value& x, DType dtype);

/// The same bits as another dtype of that size. A 16-bit float is the low half of an i32 or a u32.
OUTLIVE_API Value bitcast(const Value& x, DType dtype);

// Comparisons give `boolean`.

OUTLIVE_API Value equal(const Term& a, const Term& b);
OUTLIVE_API Value not_equal(const Term& a, const Term& b);
OUTLIVE_API Value operator<(const Term& a, const Term& b);
OUTLIVE_API Value operator<=(const Term& a, const Term& b);
OUTLIVE_API Value operator>(const Term& a, const Term& b);
OUTLIVE_API Value operator>=(const Term& a, const Term& b);
OUTLIVE_API Value where(const Value& mask, const Term& a, const Term& b);

// Bit operations take integers, and all but the shifts take `boolean` too. A count that is negative
// or past the width shifts every bit out.

OUTLIVE_API Value operator&(const Term& a, const Term& b);
OUTLIVE_API Value operator|(const Term& a, const Term& b);
OUTLIVE_API Value operator^(const Term& a, const Term& b);
OUTLIVE_API Value operator~(const Value& x);
OUTLIVE_API Value shift_left(const Term& x, const Term& count);
OUTLIVE_API Value shift_right(const Term& x, const Term& count);

// Functions.

OUTLIVE_API Value floor(const Value& x);
OUTLIVE_API Value ceil(const Value& x);
OUTLIVE_API Value round(const Value& x);  ///< A tie goes to the even neighbour.
OUTLIVE_API Value exp(const Value& x);
OUTLIVE_API Value expm1(const Value& x);
OUTLIVE_API Value log(const Value& x);
OUTLIVE_API Value log1p(const Value& x);
OUTLIVE_API Value sqrt(const Value& x);
OUTLIVE_API Value tanh(const Value& x);
OUTLIVE_API Value sin(const Value& x);
OUTLIVE_API Value cos(const Value& x);
OUTLIVE_API Value atan2(const Term& y, const Term& x);
OUTLIVE_API Value erf(const Value& x);
OUTLIVE_API Value relu(const Value& x);
OUTLIVE_API Value gelu(const Value& x);
OUTLIVE_API Value gelu_tanh(const Value& x);  ///< Its approximation by tanh.
OUTLIVE_API Value sigmoid(const Value& x);
OUTLIVE_API Value silu(const Value& x);
OUTLIVE_API Value softplus(const Value& x);

// Reductions. With `keep`, each reduced axis stays, with an extent of 1.

OUTLIVE_API Value sum(const Value& x, const Axes& axes = {}, bool keep = false);
OUTLIVE_API Value mean(const Value& x, const Axes& axes = {}, bool keep = false);
OUTLIVE_API Value prod(const Value& x, const Axes& axes = {}, bool keep = false);
OUTLIVE_API Value max(const Value& x, const Axes& axes = {}, bool keep = false);
OUTLIVE_API Value min(const Value& x, const Axes& axes = {}, bool keep = false);
OUTLIVE_API Value logsumexp(const Value& x, const Axes& axes = {}, bool keep = false);

/// The first NaN or else the first greatest, as an i64 that counts the axes in row-major order.
OUTLIVE_API Value argmax(const Value& x, const Axes& axes = {}, bool keep = false);

OUTLIVE_API Value softmax(const Value& x, Index axis = -1);
OUTLIVE_API Value log_softmax(const Value& x, Index axis = -1);

/// Element i combines the elements up to and with i, and a sum has the bits of `sum` over those.
OUTLIVE_API Value cumulative_sum(const Value& x, Index axis = -1);
OUTLIVE_API Value cumulative_prod(const Value& x, Index axis = -1);

// Sorting is stable. A NaN is greater than every number, and -0 equals +0.

struct Sorted {
  Value values{};
  Value indices{};  ///< Where each value was along the axis, as i64.
};

OUTLIVE_API Sorted sort(const Value& x, Index axis = -1, bool descending = false);

/// The first `count` of that order, which for a few costs far less.
OUTLIVE_API Sorted top_k(const Value& x, Index count, Index axis = -1, bool descending = true);

// Shapes.

OUTLIVE_API Value reshape(const Value& x, const Extents& shape);  ///< One extent may be -1.
OUTLIVE_API Value permute(const Value& x, const Shape& order);
OUTLIVE_API Value transpose(const Value& x);  ///< Swaps the last two axes.
OUTLIVE_API Value broadcast(const Value& x, const Extents& shape);
OUTLIVE_API Value slice(const Value& x, Index axis, const Extent& begin, const Extent& end,
                        Index step = 1);
OUTLIVE_API Value flip(const Value& x, Index axis);
OUTLIVE_API Value pad(const Value& x, Index axis, const Extent& before, const Extent& after,
                      Scalar value = {});
OUTLIVE_API Value concatenate(const std::vector<Value>& parts, Index axis = 0);
OUTLIVE_API Value stack(const std::vector<Value>& parts, Index axis = 0);

/// Turns an axis into two: the windows along it, and the `size` elements of each.
OUTLIVE_API Value unfold(const Value& x, Index axis, Index size, Index step = 1);

/// Adds such windows, along `axis` and the next, back into an axis of `extent`.
OUTLIVE_API Value fold(const Value& windows, Index axis, Index extent, Index step = 1);

// Indices are integers from 0. One that is out of range fails the run as `invalid_data`.

/// NumPy's `take`: the axes of `indices` replace `axis`. Its first `batch` axes are instead matched
/// with those of x.
OUTLIVE_API Value gather(const Value& x, const Value& indices, Index axis = 0, Index batch = 0);

/// x, with `updates` added to or put in the places that `gather` would read. Of several that are
/// put in one place, the last stays. Where x is a state that the result updates, putting a few
/// writes those alone.
OUTLIVE_API Value scatter_add(const Value& x, const Value& indices, const Value& updates,
                              Index axis = 0, Index batch = 0);
OUTLIVE_API Value scatter(const Value& x, const Value& indices, const Value& updates,
                          Index axis = 0, Index batch = 0);

/// The same with the product, the greatest and the least.
OUTLIVE_API Value scatter_multiply(const Value& x, const Value& indices, const Value& updates,
                                   Index axis = 0, Index batch = 0);
OUTLIVE_API Value scatter_max(const Value& x, const Value& indices, const Value& updates,
                              Index axis = 0, Index batch = 0);
OUTLIVE_API Value scatter_min(const Value& x, const Value& indices, const Value& updates,
                              Index axis = 0, Index batch = 0);

/// From `start`, an integer with no axes.
OUTLIVE_API Value dynamic_slice(const Value& x, Index axis, const Value& start, const Extent& size);
OUTLIVE_API Value dynamic_update(const Value& x, Index axis, const Value& start,
                                 const Value& update);

// Products.

/// NumPy's `matmul`, with its rules for batches and vectors.
OUTLIVE_API Value matmul(const Value& a, const Value& b);

/// How windows slide over the 1 to 3 spatial axes of [batch, channels, spatial...]. Each field
/// holds a number for each axis, one for all, or none for the default.
struct Sliding {
  Shape padding{};  ///< On each side.
  Shape stride{};   ///< By default 1, or for pooling the window.
  Shape dilation{};
};

/// A cross-correlation. The weight is [output channels, input channels / groups, window...].
OUTLIVE_API Value convolution(const Value& x, const Value& weight, const Sliding& sliding = {},
                              Index groups = 1);

OUTLIVE_API Value max_pool(const Value& x, const Shape& window, const Sliding& sliding = {});
OUTLIVE_API Value average_pool(const Value& x, const Shape& window,
                               const Sliding& sliding = {});  ///< Padding counts.

/// Where the queries lie among the keys, for `causal` and `window`.
enum class Corner : std::uint8_t {
  top_left,      ///< The first query is at the first key.
  bottom_right,  ///< The last query is at the last key, as in decoding with a cache.
};

/// The lengths, starts and pages are integers. One that is out of range fails the run.
struct AttentionOptions {
  bool causal = false;            ///< A query sees no key past its own position.
  std::optional<Value> mask{};    ///< Of `boolean`, or of floats that are added to the scores.
  std::optional<double> scale{};  ///< By default 1 / sqrt(features of q).
  Corner corner = Corner::top_left;
  std::optional<std::int64_t> window{};  ///< A query sees only keys fewer positions away than this.

  /// One for each sequence. The tokens past it are padding, which costs no work.
  std::optional<Value> query_lengths{};
  std::optional<Value> key_lengths{};

  /// For packed sequences, which lie one after another in [heads, tokens, features]: where each
  /// starts, from 0 on, and then where the last one ends. Keys that are not paged need theirs too.
  std::optional<Value> query_starts{};
  std::optional<Value> key_starts{};

  /// For a paged cache, in which k and v are [pages, heads, tokens of a page, features]: the pages
  /// of each sequence, as a row. Those past its `key_lengths` may be any numbers.
  std::optional<Value> pages{};
};

/// Of [batch..., heads, tokens, features]. The heads of k and v may each serve several of q's. A
/// query that sees no key gives zeros. A mask hides a key where it is false or -inf, and a hidden
/// key or value has no effect, even if it is NaN. A mask of integers is refused.
OUTLIVE_API Value attention(const Value& q, const Value& k, const Value& v,
                            const AttentionOptions& options = {});

}  // namespace outlive
