#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <outlive/shape.hpp>

namespace outlive::detail::codegen {

struct Atom;

// Where an element lies: a constant, plus multiples of variables and of their quotients and
// remainders. Each operation simplifies by the ranges of its terms, so a chain of views that
// cancels gives the variable back, and what is contiguous is seen to be.
class Expr {
 public:
  struct Term {
    std::shared_ptr<const Atom> atom;
    std::int64_t factor;
  };

  Expr(std::int64_t constant = 0) : constant_(constant) {}

  // From 0 up to, but not, `extent`.
  static Expr variable(const std::string& name, std::int64_t extent);

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b) { return a + b * -1; }
  Expr operator*(std::int64_t factor) const;
  bool operator==(const Expr& other) const;

  // Of a value that is not negative.
  Expr operator/(std::int64_t divisor) const;
  Expr operator%(std::int64_t modulus) const;

  // Itself if that is from 0 up to `extent`, and else any such number. So no load needs a guard.
  Expr inside(std::int64_t extent) const;

  // Code that says whether it is; empty if it always is.
  std::string is_inside(std::int64_t extent) const;

  // With `value` in place of every variable.
  Expr at(const Expr& value) const;

  // C++, in which `I` and `U` are signed and unsigned integers that hold `reach()`.
  std::string code() const;
  std::int64_t reach() const;

  std::int64_t low() const;
  std::int64_t high() const;
  std::int64_t constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }

  // Whether `divisor` divides all but the constant.
  bool steps_by(std::int64_t divisor) const;

  // The greatest divisor of `count` in whose aligned runs its variable's quotients do not change.
  std::int64_t period(std::int64_t count) const;

  // Nested views that do not cancel grow exponentially. Past this they are given a name.
  bool unwieldy() const;

 private:
  struct Split;

  explicit Expr(Atom atom);
  static Expr digit(const Expr& of, std::int64_t divisor, std::int64_t modulus);
  const Atom* lone_digit() const;
  Split split(std::int64_t unit) const;
  std::optional<Split> factored(std::int64_t whole) const;
  Expr joined() const;

  std::vector<Term> terms_;  // By their code.
  std::int64_t constant_;
};

struct Atom {
  enum class Kind : std::uint8_t { variable, digit, inside };

  Kind kind;
  std::string code;
  std::int64_t high;  // It is never negative.
  Expr of{};
  std::int64_t divisor = 1;
  std::int64_t modulus = 0;  // Of a digit, 0 for none; of `inside`, the extent.
};

// The variable in which a node's own expressions are written: its element, in row-major order.
inline Expr element(std::int64_t size) { return Expr::variable("i", size); }

// From an element of a row-major array to its place along each axis, and back.
std::vector<Expr> unravel(const Expr& at, const Shape& shape);
Expr ravel(const std::vector<Expr>& places, const Shape& shape);

}  // namespace outlive::detail::codegen
