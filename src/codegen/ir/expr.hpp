#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "autodiff/extent.hpp"

namespace outlive::detail::codegen {

struct Atom;

// In generated code, a symbol of an Extent is a variable with this before its name.
inline constexpr std::string_view symbol_prefix = "n_";

inline std::string code_of(const Extent& extent) { return detail::code_of(extent, symbol_prefix); }

// Where an element lies: a constant, plus multiples of variables and of their quotients and
// remainders. Each operation simplifies by the ranges of its terms, so a chain of views that
// cancels gives the variable back, and what is contiguous is seen to be. Constants, factors and
// divisors are Extents, so they may differ from run to run.
class Expr {
 public:
  struct Term {
    std::shared_ptr<const Atom> atom;
    Extent factor;
  };

  Expr(Extent constant = {}) : constant_(std::move(constant)) {}
  template <std::integral T>
  Expr(T constant) : constant_(constant) {}

  // From 0 up to, but not, `extent`.
  static Expr variable(const std::string& name, const Extent& extent);

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b) { return a + b * -1; }
  Expr operator*(const Extent& factor) const;
  bool operator==(const Expr& other) const;

  // Of a value that is not negative.
  Expr operator/(const Extent& divisor) const;
  Expr operator%(const Extent& modulus) const;

  // Itself if that is from 0 up to `extent`, and else any such number. So no load needs a guard.
  Expr inside(const Extent& extent) const;

  // Code that says whether it is; empty if it always is.
  std::string is_inside(const Extent& extent) const;

  // With `value` in place of every variable.
  Expr at(const Expr& value) const;

  // The same for a number, with every symbol at its greatest value.
  std::int64_t at_bounds(std::int64_t value) const;

  // C++, in which `I` and `U` are signed and unsigned integers that hold `reach()`.
  std::string code() const;
  std::int64_t reach() const;

  Extent low() const { return bound(-1); }
  Extent high() const { return bound(1); }
  const Extent& constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }

  // Its remainder by `divisor`, if that is the same everywhere and in every run.
  std::optional<std::int64_t> steady_remainder(std::int64_t divisor) const;

  // The greatest divisor of `count` in whose aligned runs its variable's quotients do not change.
  std::int64_t period(std::int64_t count) const;

  // Nested views that do not cancel grow exponentially. Past this they are given a name.
  bool unwieldy() const;

 private:
  struct Split;

  explicit Expr(Atom atom);
  static Expr digit(const Expr& of, const Extent& divisor, const Extent& modulus);
  Extent bound(int side) const;
  bool lies_in(const Extent& extent) const;
  bool lies_outside(const Extent& extent) const;
  const Atom* lone_digit() const;
  Split split(const Extent& unit) const;
  std::optional<Split> factored(Extent whole) const;
  Expr joined() const;

  std::vector<Term> terms_;  // By their code.
  Extent constant_;
};

struct Atom {
  enum class Kind : std::uint8_t { variable, digit, inside };

  Kind kind;
  std::string code;
  Extent high;  // It is never negative.
  Expr of{};
  Extent divisor = 1;
  Extent modulus = 0;  // Of a digit, 0 for none; of `inside`, the extent.
};

// The variable in which a node's own expressions are written: its element, in row-major order.
inline Expr element(const Extent& size) { return Expr::variable("i", size); }

// From an element of a row-major array to its place along each axis, and back.
std::vector<Expr> unravel(const Expr& at, const Extents& shape);
Expr ravel(const std::vector<Expr>& places, const Extents& shape);

}  // namespace outlive::detail::codegen
