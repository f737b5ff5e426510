#pragma once

// An Extent is a polynomial with integer coefficients, in symbols that are never negative. That is
// enough for row-major layouts, and what is not a polynomial becomes a symbol of its own.

#include <map>
#include <optional>

#include <outlive/extent.hpp>

#include "core/type.hpp"

namespace outlive::detail {

struct Symbol {
  enum class Source : std::uint8_t { host, device, quotient };

  Source source;
  std::string name;  // It identifies the symbol. That of a quotient is its formula.
  std::int64_t least;
  std::int64_t most;
  Extent dividend{};
  std::int64_t divisor = 1;
};

struct Monomial {
  std::vector<std::shared_ptr<const Symbol>> symbols;  // By name. A square has one twice.
  std::int64_t coefficient;
};

// The values of the symbols in one run, by name.
using Sizes = std::map<std::string, std::int64_t>;

// The host's and the device's symbols that it depends on, by name.
using Symbols = std::map<std::string, std::shared_ptr<const Symbol>>;
void add_symbols(const Extent& extent, Symbols& to);

Extent extent_of(std::shared_ptr<const Symbol> symbol);

// The symbol that it is, with nothing added and no factor, or else null.
const Symbol* lone_symbol(const Extent& extent);

// Whether the host can work it out when a run starts.
bool known_to_host(const Extent& extent);

// If it has a symbol of the device that `sizes` lacks, this gives its greatest value.
std::int64_t evaluate(const Extent& extent, const Sizes& sizes);
Shape evaluate(const Extents& extents, const Sizes& sizes);

// With every symbol at its greatest value.
std::int64_t at_bounds(const Extent& extent);

// These hold in every run if they say so, and may hold even if they do not.
inline bool surely_less(const Extent& a, const Extent& b) {
  return a.fixed() && b.fixed() ? a.value() < b.value() : (b - a).least() > 0;
}
inline bool surely_at_most(const Extent& a, const Extent& b) {
  return a.fixed() && b.fixed() ? a.value() <= b.value() : (b - a).least() >= 0;
}

// The dividend is `quotient * divisor + rest`, where the rest has the terms that do not divide.
struct Division {
  Extent quotient;
  Extent rest;
};
Division divide_terms(const Extent& dividend, const Extent& divisor);

inline bool divides(const Extent& divisor, const Extent& dividend) {
  return divide_terms(dividend, divisor).rest == 0;
}

// A common divisor, which for fixed numbers is the greatest.
Extent common_divisor(const Extent& a, const Extent& b);

// The greatest number that divides it in every run, as far as its coefficients tell.
std::int64_t multiple_of(const Extent& extent);

inline Extent ceiling(const Extent& count, std::int64_t unit) { return (count + unit - 1) / unit; }

// In C++, with `prefix` before the name of each symbol. It binds as tightly as a name.
std::string code_of(const Extent& extent, std::string_view prefix);

// The product of the extents from `first` up to `last`.
Extent count_of(const Extents& shape, std::size_t first = 0, std::size_t last = max_rank);

Extents row_major_strides(const Extents& shape);

template <class T>
struct ExtentFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  static auto format(const T& value, fmt::format_context& context) {
    const std::string words = to_string(value);
    return std::ranges::copy(words, context.out()).out;
  }
};

}  // namespace outlive::detail

template <>
struct fmt::formatter<outlive::Extent> : outlive::detail::ExtentFormatter<outlive::Extent> {};
template <>
struct fmt::formatter<outlive::Extents> : outlive::detail::ExtentFormatter<outlive::Extents> {};
