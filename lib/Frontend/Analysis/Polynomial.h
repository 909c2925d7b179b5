//===- Polynomial.h - Symbolic sizes and indices --------------------------===//

#ifndef TILECORE_FRONTEND_ANALYSIS_POLYNOMIAL_H
#define TILECORE_FRONTEND_ANALYSIS_POLYNOMIAL_H

#include "tilecore/Analysis/Execution.h"
#include "tilecore/Dialect/TileBuilder.h"

#include <map>

namespace tilecore {

using Symbol = unsigned;

/// A polynomial with integer coefficients, which wrap as i64 does.
class Polynomial {
public:
  Polynomial(int64_t constant = 0); // NOLINT: converts implicitly.
  static Polynomial fromSymbol(Symbol symbol);

  std::optional<int64_t> getConstant() const;
  /// Returns the distinct symbols in ascending order.
  llvm::SmallVector<Symbol> getSymbols() const;
  bool containsSymbol(Symbol symbol) const;
  /// Returns the terms that contain `symbol`, divided by it.
  Polynomial getCoefficient(Symbol symbol) const;
  Polynomial substitute(Symbol symbol, const Polynomial &value) const;
  /// Returns the quotient by `divisor`, or nullopt if there is a remainder.
  std::optional<Polynomial> divide(const Polynomial &divisor) const;
  /// Returns the sum of the terms that are divisible by `divisor`.
  Polynomial getMultiplesOf(const Polynomial &divisor) const;
  bool hasNegativeCoefficient() const;
  /// Returns the largest magnitude among the coefficients.
  uint64_t getMaxCoefficient() const;
  /// Returns true if the term count or the degree makes further multiplication
  /// expensive.
  bool isLarge() const;

  /// Builds the arithmetic in `type`, with `getSymbolValue` for the symbols.
  mlir::Value
  build(TileBuilder &b, mlir::Type type,
        llvm::function_ref<mlir::Value(Symbol)> getSymbolValue) const;

  friend Polynomial operator+(Polynomial lhs, const Polynomial &rhs);
  friend Polynomial operator*(const Polynomial &lhs, const Polynomial &rhs);
  bool operator==(const Polynomial &) const = default;
  bool operator<(const Polynomial &rhs) const { return terms < rhs.terms; }

private:
  /// The factors, in ascending order.
  using Monomial = llvm::SmallVector<Symbol, 4>;
  /// Graded lexicographic order. Division requires an order that multiplication
  /// preserves.
  struct MonomialOrder {
    bool operator()(const Monomial &lhs, const Monomial &rhs) const {
      return lhs.size() != rhs.size() ? lhs.size() < rhs.size() : lhs < rhs;
    }
  };

  Polynomial(const Monomial &factors, int64_t coefficient) {
    add(factors, coefficient);
  }
  void add(const Monomial &factors, uint64_t coefficient);

  std::map<Monomial, int64_t, MonomialOrder> terms;

public:
  /// Returns the (monomial, coefficient) pairs.
  const auto &getTerms() const { return terms; }
};

Polynomial operator+(Polynomial lhs, const Polynomial &rhs);
Polynomial operator*(const Polynomial &lhs, const Polynomial &rhs);
inline Polynomial operator-(const Polynomial &lhs, const Polynomial &rhs) {
  return lhs + rhs * -1;
}

/// The sizes or the strides of a tensor, or the index of an element.
using Polynomials = std::vector<Polynomial>;

Polynomial multiplyAll(llvm::ArrayRef<Polynomial> factors);
/// Returns the strides of a dense, row-major array.
Polynomials getDenseStrides(llvm::ArrayRef<Polynomial> sizes);
Polynomial linearize(llvm::ArrayRef<Polynomial> index,
                     llvm::ArrayRef<Polynomial> strides);
/// Returns `sizes` as a shape, in which non-constant sizes are dynamic.
llvm::SmallVector<int64_t> getStaticShape(llvm::ArrayRef<Polynomial> sizes);
/// Returns the product of `shape` for a cost estimate, with a typical value for
/// each dynamic size.
double estimateElementCount(llvm::ArrayRef<int64_t> shape);
inline double estimateElementCount(llvm::ArrayRef<Polynomial> sizes) {
  return estimateElementCount(getStaticShape(sizes));
}

} // namespace tilecore

#endif // TILECORE_FRONTEND_ANALYSIS_POLYNOMIAL_H
