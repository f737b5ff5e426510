#include "autodiff/extent.hpp"

#include <cctype>
#include <numeric>

#include "core/quoting.hpp"

namespace outlive {
namespace detail {

using Monomials = std::vector<Monomial>;

// The constant is here a last term, with no symbols.
struct ExtentAccess {
  static Monomials terms(const Extent& extent) {
    Monomials all = extent.fixed() ? Monomials() : *extent.terms_;
    if (extent.constant_ != 0) all.push_back({{}, extent.constant_});
    return all;
  }

  static Extent sum_of(Monomials terms);
};

namespace {

using SymbolPointer = std::shared_ptr<const Symbol>;

// So that the products of a few extents cannot overflow unnoticed.
constexpr std::int64_t max_bound = std::int64_t{1} << 40;

const std::string& name_in(const SymbolPointer& symbol) { return symbol->name; }

// Higher degrees come first. A product with a third term keeps this order, as division needs.
bool precedes(const Monomial& a, const Monomial& b) {
  if (a.symbols.size() != b.symbols.size()) return a.symbols.size() > b.symbols.size();
  return std::ranges::lexicographical_compare(a.symbols, b.symbols, {}, name_in, name_in);
}

std::int64_t plus(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) refuse("a size does not fit in 64 bits");
  return a;
}

std::int64_t times(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) refuse("a size does not fit in 64 bits");
  return a;
}

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::optional<Monomial> quotient_of(const Monomial& a, const Monomial& b) {
  if (a.coefficient % b.coefficient != 0 ||
      !std::ranges::includes(a.symbols, b.symbols, {}, name_in, name_in))
    return std::nullopt;
  Monomial quotient{{}, a.coefficient / b.coefficient};
  std::ranges::set_difference(a.symbols, b.symbols, std::back_inserter(quotient.symbols), {},
                              name_in, name_in);
  return quotient;
}

template <class ValueOf>
std::int64_t evaluate_by(const Extent& extent, const ValueOf& value_of) {
  if (extent.fixed()) return extent.value();
  std::int64_t sum = 0;
  for (const auto& [symbols, coefficient] : ExtentAccess::terms(extent)) {
    std::int64_t product = coefficient;
    for (const SymbolPointer& symbol : symbols) {
      product = times(product, symbol->source == Symbol::Source::quotient
                                   ? evaluate_by(symbol->dividend, value_of) / symbol->divisor
                                   : value_of(*symbol));
    }
    sum = plus(sum, product);
  }
  return sum;
}

std::string spelled(const Extent& extent, std::string_view prefix) {
  std::string all;
  for (const auto& [symbols, coefficient] : ExtentAccess::terms(extent)) {
    std::string term =
        std::abs(coefficient) == 1 && !symbols.empty() ? "" : std::to_string(std::abs(coefficient));
    for (const SymbolPointer& symbol : symbols) {
      term += term.empty() ? "" : " * ";
      term += symbol->source == Symbol::Source::quotient
                  ? text("({} / {})", code_of(symbol->dividend, prefix), symbol->divisor)
                  : text("{}{}", prefix, symbol->name);
    }
    all += all.empty() ? (coefficient < 0 ? "-" : "") : (coefficient < 0 ? " - " : " + ");
    all += term;
  }
  return all.empty() ? "0" : all;
}

// A dividend that is never negative.
Extent rounded_quotient(const Extent& dividend, std::int64_t divisor) {
  const std::int64_t least = dividend.least() / divisor;
  const std::int64_t most = dividend.most() / divisor;
  if (least == most) return least;
  return extent_of(std::make_shared<const Symbol>(
      Symbol{Symbol::Source::quotient, text("({} / {})", code_of(dividend, ""), divisor), least,
             most, dividend, divisor}));
}

}  // namespace

Extent ExtentAccess::sum_of(Monomials terms) {
  std::ranges::sort(terms, precedes);
  Extent sum;
  Monomials kept;
  for (Monomial& term : terms) {
    if (term.symbols.empty()) {
      sum.constant_ = plus(sum.constant_, term.coefficient);
    } else if (!kept.empty() && !precedes(kept.back(), term)) {
      kept.back().coefficient = plus(kept.back().coefficient, term.coefficient);
    } else {
      kept.push_back(std::move(term));
    }
  }
  std::erase_if(kept, [](const Monomial& term) { return term.coefficient == 0; });
  if (!kept.empty()) sum.terms_ = std::make_shared<const Monomials>(std::move(kept));
  return sum;
}

Extent extent_of(std::shared_ptr<const Symbol> symbol) {
  return ExtentAccess::sum_of({{{std::move(symbol)}, 1}});
}

void add_symbols(const Extent& extent, Symbols& to) {
  if (extent.fixed()) return;
  for (const Monomial& term : ExtentAccess::terms(extent)) {
    for (const SymbolPointer& symbol : term.symbols) {
      if (symbol->source == Symbol::Source::quotient) {
        add_symbols(symbol->dividend, to);
      } else if (const Symbol& known = *to.emplace(symbol->name, symbol).first->second;
                 known.least != symbol->least || known.most != symbol->most) {
        refuse("the extent {} has two ranges: {} to {}, and {} to {}", known.name, known.least,
               known.most, symbol->least, symbol->most);
      }
    }
  }
}

const Symbol* lone_symbol(const Extent& extent) {
  const Monomials terms = ExtentAccess::terms(extent);
  const bool lone = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].symbols.size() == 1;
  return lone ? terms[0].symbols[0].get() : nullptr;
}

bool known_to_host(const Extent& extent) {
  Symbols symbols;
  add_symbols(extent, symbols);
  return std::ranges::all_of(
      symbols, [](const auto& each) { return each.second->source == Symbol::Source::host; });
}

std::int64_t evaluate(const Extent& extent, const Sizes& sizes) {
  bool known = true;
  const std::int64_t value = evaluate_by(extent, [&](const Symbol& symbol) {
    if (const auto found = sizes.find(symbol.name); found != sizes.end()) return found->second;
    if (symbol.source == Symbol::Source::host)
      refuse("the extent {} is not the length of an axis of any input", symbol.name);
    known = false;
    return symbol.most;
  });
  return known ? value : extent.most();
}

Shape evaluate(const Extents& extents, const Sizes& sizes) {
  Shape shape;
  for (const Extent& extent : extents) shape.push_back(evaluate(extent, sizes));
  return shape;
}

std::int64_t at_bounds(const Extent& extent) {
  return evaluate_by(extent, [](const Symbol& symbol) { return symbol.most; });
}

Division divide_terms(const Extent& dividend, const Extent& divisor) {
  if (divisor == 0) refuse("the extent {} is divided by zero", dividend);
  if (dividend.fixed() && divisor.fixed()) {
    const std::int64_t quotient = floor_quotient(dividend.value(), divisor.value());
    return {quotient, dividend.value() - quotient * divisor.value()};
  }
  const Monomial leading = ExtentAccess::terms(divisor).front();
  Division done;
  Extent left = dividend;
  while (!left.fixed()) {
    const Monomial next = ExtentAccess::terms(left).front();
    if (const auto found = quotient_of(next, leading)) {
      const Extent step = ExtentAccess::sum_of({*found});
      done.quotient = done.quotient + step;
      left = left - step * divisor;
    } else {
      const Extent step = ExtentAccess::sum_of({next});
      done.rest = done.rest + step;
      left = left - step;
    }
  }
  const Division last = divisor.fixed() ? divide_terms(left, divisor) : Division{0, left};
  return {done.quotient + last.quotient, done.rest + last.rest};
}

Extent common_divisor(const Extent& a, const Extent& b) {
  if (a.fixed() && b.fixed()) return std::gcd(a.value(), b.value());
  if (a != 0 && divides(a, b)) return a;
  if (b != 0 && divides(b, a)) return b;
  Monomials terms = ExtentAccess::terms(a);
  std::ranges::move(ExtentAccess::terms(b), std::back_inserter(terms));
  Monomial shared = terms.front();
  for (const Monomial& term : terms) {
    Monomial both{{}, std::gcd(shared.coefficient, term.coefficient)};
    std::ranges::set_intersection(shared.symbols, term.symbols, std::back_inserter(both.symbols),
                                  {}, name_in, name_in);
    shared = std::move(both);
  }
  return ExtentAccess::sum_of({shared});
}

std::int64_t multiple_of(const Extent& extent) {
  if (extent.fixed()) return std::abs(extent.value());
  std::int64_t divisor = 0;
  for (const Monomial& term : ExtentAccess::terms(extent))
    divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

std::string code_of(const Extent& extent, std::string_view prefix) {
  if (extent.fixed()) return std::to_string(extent.value());
  const std::string words = spelled(extent, prefix);
  return lone_symbol(extent) != nullptr ? words : '(' + words + ')';
}

Extent count_of(const Extents& shape, std::size_t first, std::size_t last) {
  Extent count = 1;
  for (; first < std::min(last, shape.size()); ++first) count = count * shape[first];
  return count;
}

Extents row_major_strides(const Extents& shape) {
  Extents strides = shape;
  Extent stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    strides[axis] = stride;
    if (shape[axis] != 0) stride = stride * shape[axis];
  }
  return strides;
}

}  // namespace detail

using detail::ExtentAccess;
using detail::Monomial;
using detail::Monomials;
using detail::refuse;
using detail::Symbol;

Extent Extent::dynamic(const std::string& name, Index most, Index least) {
  const auto in_a_name = [](unsigned char each) {
    return each < 128 && (std::isalnum(each) != 0 || each == '_');
  };
  if (name.empty() || !std::ranges::all_of(name, in_a_name) || std::isalpha(name[0]) == 0) {
    refuse("the name of an extent is letters, digits and underscores after a letter, and not {}",
           detail::quoted_in_hex(name));
  }
  if (least < 1 || most < least || most > detail::max_bound) {
    refuse("the extent {} cannot range from {} to {}; its bounds rise from 1 to at most 2^40", name,
           std::int64_t{least}, std::int64_t{most});
  }
  if (least == most) return most;
  return detail::extent_of(
      std::make_shared<const Symbol>(Symbol{Symbol::Source::host, name, least, most}));
}

std::int64_t Extent::at(const detail::Sizes& lengths) const {
  return detail::evaluate(*this, lengths);
}

std::int64_t Extent::refuse_value() const {
  detail::raise(ErrorKind::unsupported, "this needs a fixed size, but {} is given by each run",
                *this);
}

// Each symbol is its least value plus an excess. Written in those excesses, n m - n has no negative
// term, so the bounds of its terms show that it is never negative.
std::int64_t Extent::bound(int side) const {
  Extent shifted = constant_;
  for (const auto& [symbols, coefficient] : *terms_) {
    Extent product = coefficient;
    for (const auto& symbol : symbols)
      product = product * (detail::extent_of(symbol) + symbol->least);
    shifted = shifted + product;
  }
  std::int64_t sum = 0;
  for (const auto& [symbols, coefficient] : ExtentAccess::terms(shifted)) {
    if (!symbols.empty() && (coefficient < 0) != (side < 0)) continue;
    std::int64_t product = coefficient;
    for (const auto& symbol : symbols)
      product = detail::times(product, symbol->most - symbol->least);
    sum = detail::plus(sum, product);
  }
  return sum;
}

Extent operator+(const Extent& a, const Extent& b) {
  if (a.fixed() || b.fixed()) {
    Extent sum = a.fixed() ? b : a;
    sum.constant_ = detail::plus(a.constant_, b.constant_);
    return sum;
  }
  Monomials terms = ExtentAccess::terms(a);
  std::ranges::move(ExtentAccess::terms(b), std::back_inserter(terms));
  return ExtentAccess::sum_of(std::move(terms));
}

Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }

Extent operator*(const Extent& a, const Extent& b) {
  if (a.fixed() && b.fixed()) return detail::times(a.constant_, b.constant_);
  Monomials terms;
  for (const Monomial& left : ExtentAccess::terms(a)) {
    for (const Monomial& right : ExtentAccess::terms(b)) {
      Monomial& product =
          terms.emplace_back(Monomial{{}, detail::times(left.coefficient, right.coefficient)});
      std::ranges::merge(left.symbols, right.symbols, std::back_inserter(product.symbols), {},
                         detail::name_in, detail::name_in);
    }
  }
  return ExtentAccess::sum_of(std::move(terms));
}

Extent operator/(const Extent& a, const Extent& b) {
  const auto [quotient, rest] = detail::divide_terms(a, b);
  if (rest == 0 || (rest.fixed() && b.fixed())) return quotient;
  if (!b.fixed() || b.value() < 0)
    detail::raise(ErrorKind::unsupported, "the extent {} does not divide {} evenly", b, a);
  const std::int64_t lift =
      std::max<std::int64_t>(-detail::floor_quotient(rest.least(), b.value()), 0);
  return quotient - lift + detail::rounded_quotient(rest + lift * b, b.value());
}

Extent operator%(const Extent& a, const Extent& b) { return a - a / b * b; }

bool operator==(const Extent& a, const Extent& b) {
  if (a.constant_ != b.constant_ || a.fixed() != b.fixed()) return false;
  return a.terms_ == b.terms_ ||
         std::ranges::equal(*a.terms_, *b.terms_, [](const Monomial& left, const Monomial& right) {
           return left.coefficient == right.coefficient &&
                  std::ranges::equal(left.symbols, right.symbols, {}, detail::name_in,
                                     detail::name_in);
         });
}

Extents::Extents(std::span<const Extent> extents) {
  extents_.reserve(extents.size());
  for (const Extent& extent : extents) push_back(extent);
}

void Extents::push_back(const Extent& extent) {
  if (size() == max_rank) most().push_back(0);  // A Shape refuses one more axis.
  extents_.push_back(extent);
}

bool Extents::fixed() const noexcept { return std::ranges::all_of(extents_, &Extent::fixed); }

Shape Extents::value() const {
  if (!fixed()) {
    detail::raise(ErrorKind::unsupported,
                  "this needs a fixed shape, but {} has extents that each run gives", *this);
  }
  return most();
}

Shape Extents::most() const {
  Shape shape;
  for (const Extent& extent : extents_) shape.push_back(extent.most());
  return shape;
}

std::string to_string(const Extent& extent) {
  return extent.fixed() ? std::to_string(extent.value()) : detail::spelled(extent, "");
}

std::string to_string(const Extents& extents) {
  std::string all;
  for (const Extent& extent : extents) all += (all.empty() ? "" : ", ") + to_string(extent);
  return '[' + all + ']';
}

}  // namespace outlive
