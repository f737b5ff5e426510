#include "codegen/ir/expr.hpp"

#include <algorithm>
#include <numeric>

namespace outlive::detail::codegen {

namespace {

// No quotient of a number up to `high` is greater.
Extent highest_quotient(const Extent& high, const Extent& divisor) {
  const auto [quotient, rest] = divide_terms(high + 1, divisor);
  return rest.most() <= 0 ? quotient - 1 : quotient + (rest.most() - 1) / divisor.least();
}

}  // namespace

// The whole is `unit * quotient + rest`.
struct Expr::Split {
  Extent unit;
  Expr quotient;
  Expr rest;
};

Expr::Expr(Atom atom) {
  if (atom.high.most() > 0) terms_.push_back({std::make_shared<const Atom>(std::move(atom)), 1});
}

Expr Expr::variable(const std::string& name, const Extent& extent) {
  return Expr(Atom{Atom::Kind::variable, name, extent - 1});
}

Expr Expr::digit(const Expr& of, const Extent& divisor, const Extent& modulus) {
  return Expr(Atom{Atom::Kind::digit,
                   text("I(U({}){}{})", of.code(), divisor != 1 ? " / " + code_of(divisor) : "",
                        modulus != 0 ? " % " + code_of(modulus) : ""),
                   modulus != 0 ? modulus - 1 : highest_quotient(of.high(), divisor), of, divisor,
                   modulus});
}

const Atom* Expr::lone_digit() const {
  const bool lone = constant_ == 0 && terms_.size() == 1 && terms_[0].factor == 1;
  return lone && terms_[0].atom->kind == Atom::Kind::digit ? terms_[0].atom.get() : nullptr;
}

Expr operator+(const Expr& a, const Expr& b) {
  Expr sum = a;
  sum.constant_ = sum.constant_ + b.constant_;
  for (const Expr::Term& term : b.terms_) {
    const auto place = std::ranges::lower_bound(
        sum.terms_, term.atom->code, {},
        [](const Expr::Term& each) -> const std::string& { return each.atom->code; });
    if (place == sum.terms_.end() || place->atom->code != term.atom->code) {
      sum.terms_.insert(place, term);
    } else if (place->factor = place->factor + term.factor; place->factor == 0) {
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
             (upper->modulus != 0 ? both % (lower->modulus * upper->modulus) : both) * factor;
    }
  }
  return *this;
}

Expr Expr::operator*(const Extent& factor) const {
  if (factor == 0) return 0;
  Expr product = *this;
  product.constant_ = constant_ * factor;
  for (Term& term : product.terms_) term.factor = term.factor * factor;
  return product;
}

bool Expr::operator==(const Expr& other) const {
  return constant_ == other.constant_ &&
         std::ranges::equal(terms_, other.terms_, [](const Term& a, const Term& b) {
           return a.factor == b.factor && a.atom->code == b.atom->code;
         });
}

Expr::Split Expr::split(const Extent& unit) const {
  const auto [quotient, rest] = divide_terms(constant_, unit);
  Split parts{unit, quotient, rest};
  for (const Term& term : terms_) {
    if (const Division factor = divide_terms(term.factor, unit); factor.rest == 0) {
      parts.quotient.terms_.push_back({term.atom, factor.quotient});
    } else {
      parts.rest.terms_.push_back(term);
    }
  }
  return parts;
}

// A split by a divisor of `whole`, whose rest never carries into the quotient.
std::optional<Expr::Split> Expr::factored(Extent whole) const {
  std::vector<Extent> factors;
  factors.reserve(terms_.size());
  for (const Term& term : terms_)
    factors.push_back(term.factor.least() < 0 ? term.factor * -1 : term.factor);
  std::ranges::sort(factors, std::greater(), &Extent::most);
  for (const Extent& factor : factors) {
    whole = common_divisor(whole, factor);
    if (whole == 1 || whole.least() < 1) break;
    if (Split parts = split(whole); parts.rest.lies_in(whole)) return parts;
  }
  return std::nullopt;
}

Expr Expr::operator/(const Extent& divisor) const {
  if (divisor == 1) return *this;
  Split parts = split(divisor);
  if (parts.rest.low().least() < 0) parts = {divisor, 0, *this};
  const Expr& rest = parts.rest;
  if (surely_less(rest.high(), divisor)) return parts.quotient;
  if (const auto inner = rest.factored(divisor))
    return parts.quotient + inner->quotient / (divisor / inner->unit);
  if (const Atom* atom = rest.lone_digit(); atom != nullptr && divides(divisor, atom->modulus)) {
    const Expr shifted = atom->of / (atom->divisor * divisor);
    return parts.quotient + (atom->modulus != 0 ? shifted % (atom->modulus / divisor) : shifted);
  }
  return parts.quotient + digit(rest, divisor, 0);
}

Expr Expr::operator%(const Extent& modulus) const {
  Expr rest = split(modulus).rest;
  if (rest.low().least() < 0) rest = *this;
  if (surely_less(rest.high(), modulus)) return rest;
  if (const auto inner = rest.factored(modulus))
    return inner->quotient % (modulus / inner->unit) * inner->unit + inner->rest;
  if (const Atom* atom = rest.lone_digit(); atom != nullptr && divides(modulus, atom->modulus))
    return atom->divisor == 1 ? atom->of % modulus : digit(atom->of, atom->divisor, modulus);
  return digit(rest, 1, modulus);
}

bool Expr::lies_in(const Extent& extent) const {
  return low().least() >= 0 && surely_less(high(), extent);
}

bool Expr::lies_outside(const Extent& extent) const {
  return high().most() < 0 || surely_at_most(extent, low());
}

Expr Expr::inside(const Extent& extent) const {
  if (lies_in(extent)) return *this;
  if (lies_outside(extent)) return 0;
  if (const auto parts = factored(extent))
    return parts->quotient.inside(extent / parts->unit) * parts->unit + parts->rest;
  return Expr(Atom{Atom::Kind::inside, text("inside<I, U>({}, {})", code(), code_of(extent)),
                   extent - 1, *this, 1, extent});
}

std::string Expr::is_inside(const Extent& extent) const {
  if (lies_in(extent)) return "";
  if (lies_outside(extent)) return "false";
  if (const auto parts = factored(extent)) return parts->quotient.is_inside(extent / parts->unit);
  return text("U({}) < {}", code(), code_of(extent));
}

Expr Expr::at(const Expr& value) const {
  Expr sum = constant_;
  for (const auto& [atom, factor] : terms_) {
    Expr part = atom->kind == Atom::Kind::variable ? value : atom->of.at(value);
    if (atom->kind == Atom::Kind::inside) part = part.inside(atom->modulus);
    if (atom->kind == Atom::Kind::digit) {
      part = part / atom->divisor;
      if (atom->modulus != 0) part = part % atom->modulus;
    }
    sum = sum + part * factor;
  }
  return sum;
}

std::int64_t Expr::at_bounds(std::int64_t value) const {
  std::int64_t sum = detail::at_bounds(constant_);
  for (const auto& [atom, factor] : terms_) {
    std::int64_t part = atom->kind == Atom::Kind::variable ? value : atom->of.at_bounds(value);
    const std::int64_t modulus = detail::at_bounds(atom->modulus);
    if (atom->kind == Atom::Kind::inside && (part < 0 || part >= modulus)) part = 0;
    part /= detail::at_bounds(atom->divisor);
    sum += (modulus > 0 ? part % modulus : part) * detail::at_bounds(factor);
  }
  return sum;
}

std::string Expr::code() const {
  std::string code;
  for (const auto& [atom, factor] : terms_)
    code += (code.empty() ? "" : " + ") + atom->code + (factor == 1 ? "" : " * " + code_of(factor));
  if (code.empty()) return code_of(constant_);
  return constant_ == 0 ? code : text("{} + {}", code, code_of(constant_));
}

std::int64_t Expr::reach() const {
  const auto magnitude = [](const Extent& of) { return std::max(of.most(), -of.least()); };
  std::int64_t own = magnitude(constant_);
  std::int64_t inner = 0;
  for (const auto& [atom, factor] : terms_) {
    own += magnitude(factor) * atom->high.most();
    inner = std::max({inner, atom->of.reach(), atom->divisor.most(), atom->modulus.most()});
  }
  return std::max(own, inner);
}

Extent Expr::bound(int side) const {
  Extent sum = constant_;
  for (const auto& [atom, factor] : terms_) {
    const Extent outward = factor * side;
    if (outward.most() > 0)
      sum = sum + (outward.least() >= 0 ? outward : outward.most()) * atom->high * side;
  }
  return sum;
}

std::optional<std::int64_t> Expr::steady_remainder(std::int64_t divisor) const {
  const Expr rest = split(divisor).rest;
  if (!rest.terms_.empty() || !rest.constant_.fixed()) return std::nullopt;
  return rest.constant_.value();
}

std::int64_t Expr::period(std::int64_t count) const {
  for (const auto& [atom, factor] : terms_) {
    if (atom->kind == Atom::Kind::digit)
      count = std::gcd(count, multiple_of(atom->divisor != 1 ? atom->divisor : atom->modulus));
    count = atom->of.period(count);
  }
  return count;
}

bool Expr::unwieldy() const {
  std::size_t length = 0;
  for (const Term& term : terms_) length += term.atom->code.size();
  return length > 1000;
}

std::vector<Expr> unravel(const Expr& at, const Extents& shape) {
  std::vector<Expr> places(shape.size());
  Extent stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride = stride * shape[axis])
    places[axis] = at / stride % shape[axis];
  return places;
}

Expr ravel(const std::vector<Expr>& places, const Extents& shape) {
  Expr at;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) at = at * shape[axis] + places[axis];
  return at;
}

}  // namespace outlive::detail::codegen
