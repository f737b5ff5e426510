#include "codegen/ir/expr.hpp"

#include <algorithm>
#include <numeric>

#include "core/format.hpp"

namespace outlive::detail::codegen {

// The whole is `unit * quotient + rest`.
struct Expr::Split {
  std::int64_t unit;
  Expr quotient;
  Expr rest;
};

Expr::Expr(Atom atom) : constant_(0) {
  if (atom.high > 0) terms_.push_back({std::make_shared<const Atom>(std::move(atom)), 1});
}

Expr Expr::variable(const std::string& name, std::int64_t extent) {
  return Expr(Atom{Atom::Kind::variable, name, extent - 1});
}

Expr Expr::digit(const Expr& of, std::int64_t divisor, std::int64_t modulus) {
  return Expr(Atom{Atom::Kind::digit,
                   text("I(U({}){}{})", of.code(), divisor > 1 ? text(" / {}", divisor) : "",
                        modulus > 0 ? text(" % {}", modulus) : ""),
                   modulus > 0 ? modulus - 1 : of.high() / divisor, of, divisor, modulus});
}

const Atom* Expr::lone_digit() const {
  const bool lone = constant_ == 0 && terms_.size() == 1 && terms_[0].factor == 1;
  return lone && terms_[0].atom->kind == Atom::Kind::digit ? terms_[0].atom.get() : nullptr;
}

Expr operator+(const Expr& a, const Expr& b) {
  Expr sum = a;
  sum.constant_ += b.constant_;
  for (const Expr::Term& term : b.terms_) {
    const auto place = std::ranges::lower_bound(
        sum.terms_, term.atom->code, {},
        [](const Expr::Term& each) -> const std::string& { return each.atom->code; });
    if (place == sum.terms_.end() || place->atom->code != term.atom->code) {
      sum.terms_.insert(place, term);
    } else if (place->factor += term.factor; place->factor == 0) {
      sum.terms_.erase(place);
    }
  }
  return b.terms_.empty() ? sum : sum.joined();
}

// Two neighbouring digits of one number, each at its own weight, are one digit.
Expr Expr::joined() const {
  for (const auto& [lower, factor] : terms_) {
    if (lower->kind != Atom::Kind::digit || lower->modulus == 0) continue;
    for (const auto& [upper, upper_factor] : terms_) {
      if (upper->kind != Atom::Kind::digit || upper_factor != factor * lower->modulus ||
          upper->divisor != lower->divisor * lower->modulus || upper->of != lower->of) {
        continue;
      }
      Expr others = *this;
      std::erase_if(others.terms_, [pair = std::pair(lower, upper)](const Term& term) {
        return term.atom == pair.first || term.atom == pair.second;
      });
      const Expr both = lower->of / lower->divisor;
      return others +
             (upper->modulus > 0 ? both % (lower->modulus * upper->modulus) : both) * factor;
    }
  }
  return *this;
}

Expr Expr::operator*(std::int64_t factor) const {
  if (factor == 0) return 0;
  Expr product = *this;
  product.constant_ *= factor;
  for (Term& term : product.terms_) term.factor *= factor;
  return product;
}

bool Expr::operator==(const Expr& other) const {
  return constant_ == other.constant_ &&
         std::ranges::equal(terms_, other.terms_, [](const Term& a, const Term& b) {
           return a.factor == b.factor && a.atom->code == b.atom->code;
         });
}

Expr::Split Expr::split(std::int64_t unit) const {
  const std::int64_t rest = (constant_ % unit + unit) % unit;
  Split parts{unit, (constant_ - rest) / unit, rest};
  for (const Term& term : terms_) {
    if (term.factor % unit == 0) {
      parts.quotient.terms_.push_back({term.atom, term.factor / unit});
    } else {
      parts.rest.terms_.push_back(term);
    }
  }
  return parts;
}

// A split by a divisor of `whole`, whose rest never carries into the quotient.
std::optional<Expr::Split> Expr::factored(std::int64_t whole) const {
  std::vector<std::int64_t> factors;
  factors.reserve(terms_.size());
  for (const Term& term : terms_) factors.push_back(std::abs(term.factor));
  std::ranges::sort(factors, std::greater());
  for (const std::int64_t factor : factors) {
    whole = std::gcd(whole, factor);
    if (whole == 1) break;
    if (Split parts = split(whole); parts.rest.low() >= 0 && parts.rest.high() < whole)
      return parts;
  }
  return std::nullopt;
}

Expr Expr::operator/(std::int64_t divisor) const {
  if (divisor == 1) return *this;
  Split parts = split(divisor);
  if (parts.rest.low() < 0) parts = {divisor, 0, *this};
  const Expr& rest = parts.rest;
  if (rest.high() < divisor) return parts.quotient;
  if (const auto inner = rest.factored(divisor))
    return parts.quotient + inner->quotient / (divisor / inner->unit);
  if (const Atom* atom = rest.lone_digit(); atom != nullptr && atom->modulus % divisor == 0) {
    const Expr shifted = atom->of / (atom->divisor * divisor);
    return parts.quotient + (atom->modulus > 0 ? shifted % (atom->modulus / divisor) : shifted);
  }
  return parts.quotient + digit(rest, divisor, 0);
}

Expr Expr::operator%(std::int64_t modulus) const {
  Expr rest = split(modulus).rest;
  if (rest.low() < 0) rest = *this;
  if (rest.high() < modulus) return rest;
  if (const auto inner = rest.factored(modulus))
    return inner->quotient % (modulus / inner->unit) * inner->unit + inner->rest;
  if (const Atom* atom = rest.lone_digit(); atom != nullptr && atom->modulus % modulus == 0)
    return atom->divisor == 1 ? atom->of % modulus : digit(atom->of, atom->divisor, modulus);
  return digit(rest, 1, modulus);
}

Expr Expr::inside(std::int64_t extent) const {
  if (low() >= 0 && high() < extent) return *this;
  if (high() < 0 || low() >= extent) return 0;
  if (const auto parts = factored(extent))
    return parts->quotient.inside(extent / parts->unit) * parts->unit + parts->rest;
  return Expr(Atom{Atom::Kind::inside, text("inside<I, U>({}, {})", code(), extent), extent - 1,
                   *this, 1, extent});
}

std::string Expr::is_inside(std::int64_t extent) const {
  if (low() >= 0 && high() < extent) return "";
  if (high() < 0 || low() >= extent) return "false";
  if (const auto parts = factored(extent)) return parts->quotient.is_inside(extent / parts->unit);
  return text("U({}) < {}", code(), extent);
}

Expr Expr::at(const Expr& value) const {
  Expr sum = constant_;
  for (const auto& [atom, factor] : terms_) {
    Expr part = atom->kind == Atom::Kind::variable ? value : atom->of.at(value);
    if (atom->kind == Atom::Kind::inside) part = part.inside(atom->modulus);
    if (atom->kind == Atom::Kind::digit) {
      part = part / atom->divisor;
      if (atom->modulus > 0) part = part % atom->modulus;
    }
    sum = sum + part * factor;
  }
  return sum;
}

std::string Expr::code() const {
  std::string code;
  for (const auto& [atom, factor] : terms_) {
    code += (code.empty() ? "" : " + ") + atom->code + (factor == 1 ? "" : text(" * {}", factor));
  }
  if (code.empty()) return std::to_string(constant_);
  return constant_ == 0 ? code : text("{} + {}", code, constant_);
}

std::int64_t Expr::reach() const {
  std::int64_t own = std::abs(constant_);
  std::int64_t inner = 0;
  for (const auto& [atom, factor] : terms_) {
    own += std::abs(factor) * atom->high;
    inner = std::max(inner, atom->of.reach());
  }
  return std::max(own, inner);
}

std::int64_t Expr::low() const {
  std::int64_t sum = constant_;
  for (const auto& [atom, factor] : terms_) sum += std::min<std::int64_t>(factor, 0) * atom->high;
  return sum;
}

std::int64_t Expr::high() const {
  std::int64_t sum = constant_;
  for (const auto& [atom, factor] : terms_) sum += std::max<std::int64_t>(factor, 0) * atom->high;
  return sum;
}

bool Expr::steps_by(std::int64_t divisor) const {
  return std::ranges::all_of(terms_, [&](const Term& term) { return term.factor % divisor == 0; });
}

std::int64_t Expr::period(std::int64_t count) const {
  for (const auto& [atom, factor] : terms_) {
    if (atom->kind == Atom::Kind::digit)
      count = std::gcd(count, atom->divisor > 1 ? atom->divisor : atom->modulus);
    count = atom->of.period(count);
  }
  return count;
}

bool Expr::unwieldy() const {
  std::size_t length = 0;
  for (const Term& term : terms_) length += term.atom->code.size();
  return length > 1000;
}

std::vector<Expr> unravel(const Expr& at, const Shape& shape) {
  std::vector<Expr> places(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    places[axis] = at / stride % shape[axis];
  return places;
}

Expr ravel(const std::vector<Expr>& places, const Shape& shape) {
  Expr at;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) at = at * shape[axis] + places[axis];
  return at;
}

}  // namespace outlive::detail::codegen
