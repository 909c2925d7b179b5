//===- Polynomial.cpp - Symbolic sizes and indices ------------------------===//

#include "Polynomial.h"

using namespace mlir;
using namespace tilecore;

Polynomial::Polynomial(int64_t constant) { add({}, constant); }

Polynomial Polynomial::fromSymbol(Symbol symbol) {
  return {Monomial{symbol}, 1};
}

void Polynomial::add(const Monomial &factors, uint64_t coefficient) {
  int64_t &sum = terms[factors];
  sum = int64_t(sum + coefficient);
  if (sum == 0)
    terms.erase(factors);
}

Polynomial tilecore::operator+(Polynomial lhs, const Polynomial &rhs) {
  for (const auto &[factors, coefficient] : rhs.terms)
    lhs.add(factors, coefficient);
  return lhs;
}

Polynomial tilecore::operator*(const Polynomial &lhs, const Polynomial &rhs) {
  Polynomial product;
  for (const auto &left : lhs.terms) {
    for (const auto &right : rhs.terms) {
      Polynomial::Monomial factors;
      std::ranges::merge(left.first, right.first, std::back_inserter(factors));
      product.add(factors, uint64_t(left.second) * uint64_t(right.second));
    }
  }
  return product;
}

std::optional<int64_t> Polynomial::getConstant() const {
  if (terms.empty())
    return 0;
  if (!terms.rbegin()->first.empty())
    return std::nullopt;
  return terms.begin()->second;
}

SmallVector<Symbol> Polynomial::getSymbols() const {
  SmallVector<Symbol> symbols;
  for (const Monomial &factors : llvm::make_first_range(terms))
    symbols.append(factors);
  llvm::sort(symbols);
  symbols.erase(llvm::unique(symbols), symbols.end());
  return symbols;
}

bool Polynomial::containsSymbol(Symbol symbol) const {
  return llvm::any_of(terms, [&](const auto &term) {
    return llvm::is_contained(term.first, symbol);
  });
}

Polynomial Polynomial::getCoefficient(Symbol symbol) const {
  Polynomial result;
  for (const auto &term : terms) {
    Monomial factors = term.first;
    if (auto *it = llvm::find(factors, symbol); it != factors.end()) {
      factors.erase(it);
      result.add(factors, term.second);
    }
  }
  return result;
}

Polynomial Polynomial::substitute(Symbol symbol,
                                  const Polynomial &value) const {
  if (!containsSymbol(symbol))
    return *this;
  Polynomial coefficient = getCoefficient(symbol);
  return *this - coefficient * fromSymbol(symbol) +
         coefficient.substitute(symbol, value) * value;
}

std::optional<Polynomial> Polynomial::divide(const Polynomial &divisor) const {
  if (divisor.terms.empty())
    return std::nullopt;
  const auto &[divisorFactors, divisorCoefficient] = *divisor.terms.rbegin();
  Polynomial quotient, remainder = *this;
  while (!remainder.terms.empty()) {
    const auto &[factors, coefficient] = *remainder.terms.rbegin();
    if (coefficient == INT64_MIN || coefficient % divisorCoefficient != 0 ||
        !std::ranges::includes(factors, divisorFactors) || quotient.isLarge())
      return std::nullopt;
    Monomial quotientFactors;
    std::ranges::set_difference(factors, divisorFactors,
                                std::back_inserter(quotientFactors));
    Polynomial step(quotientFactors, coefficient / divisorCoefficient);
    quotient = quotient + step;
    remainder = remainder - step * divisor;
  }
  return quotient;
}

Polynomial Polynomial::getMultiplesOf(const Polynomial &divisor) const {
  Polynomial multiples;
  for (const auto &[factors, coefficient] : terms)
    if (Polynomial(factors, coefficient).divide(divisor))
      multiples.add(factors, coefficient);
  return multiples;
}

bool Polynomial::hasNegativeCoefficient() const {
  return llvm::any_of(terms, [](const auto &term) { return term.second < 0; });
}

uint64_t Polynomial::getMaxCoefficient() const {
  uint64_t max = 0;
  for (int64_t coefficient : llvm::make_second_range(terms))
    max = std::max(max, llvm::AbsoluteValue(coefficient));
  return max;
}

bool Polynomial::isLarge() const {
  constexpr size_t kMaxTerms = 64, kMaxDegree = 16;
  return terms.size() > kMaxTerms ||
         (!terms.empty() && terms.rbegin()->first.size() > kMaxDegree);
}

Value Polynomial::build(TileBuilder &b, Type type,
                        function_ref<Value(Symbol)> getSymbolValue) const {
  auto constant = [&](int64_t value) -> Value {
    unsigned width = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
    return arith::ConstantOp::create(
        b, b.getIntegerAttr(type, APInt(64, value).trunc(width)));
  };
  Value sum = constant(0);
  for (const auto &[factors, coefficient] : terms) {
    Value product = constant(coefficient);
    for (Symbol symbol : factors)
      product = b.apply<arith::MulIOp>(getSymbolValue(symbol), product);
    sum = b.apply<arith::AddIOp>(product, sum);
  }
  return sum;
}

Polynomial tilecore::multiplyAll(ArrayRef<Polynomial> factors) {
  Polynomial product = 1;
  for (const Polynomial &factor : factors)
    product = product * factor;
  return product;
}

Polynomials tilecore::getDenseStrides(ArrayRef<Polynomial> sizes) {
  Polynomials strides;
  for (size_t dim : llvm::seq(sizes.size()))
    strides.push_back(multiplyAll(sizes.drop_front(dim + 1)));
  return strides;
}

Polynomial tilecore::linearize(ArrayRef<Polynomial> index,
                               ArrayRef<Polynomial> strides) {
  Polynomial sum;
  for (auto [coordinate, stride] : llvm::zip_equal(index, strides))
    sum = sum + coordinate * stride;
  return sum;
}

SmallVector<int64_t> tilecore::getStaticShape(ArrayRef<Polynomial> sizes) {
  return llvm::map_to_vector(sizes, [](const Polynomial &size) {
    int64_t constant = size.getConstant().value_or(-1);
    return constant < 0 ? ShapedType::kDynamic : constant;
  });
}

double tilecore::estimateElementCount(ArrayRef<int64_t> shape) {
  constexpr double kTypicalDynamicSize = 1024;
  double count = 1;
  for (int64_t size : shape)
    count *= ShapedType::isDynamic(size) ? kTypicalDynamicSize : double(size);
  return count;
}
