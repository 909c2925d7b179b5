//===- PredicatedAccess.cpp - Predicated global accesses in PTX -----------===//

#include "PredicatedAccess.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tilecore;

PredicatedAccess::PredicatedAccess(ThreadBuilder &b, Value pointer,
                                   unsigned bytes)
    : b(b), bytes(bytes), wordCount(std::max(bytes / 4, 1U)),
      wordType(b.getIntegerType(bytes < 4 ? 16 : 32)), base(pointer) {
  auto gep = pointer.getDefiningOp<LLVM::GEPOp>();
  if (std::optional<int64_t> constant =
          gep ? getConstantIntValue(gep.getDynamicIndices().front())
              : std::nullopt) {
    base = gep.getBase();
    offset = *constant;
  }
}

Value PredicatedAccess::load(Type type, Value predicate) {
  Values operands(wordCount, arith::ConstantIntOp::create(b, wordType, 0));
  operands.append({base, predicate});
  std::string constraints;
  for (unsigned i = 0; i < wordCount; ++i)
    constraints += "=" + getWordConstraint();
  for (unsigned i = 0; i < wordCount; ++i)
    constraints += std::to_string(i) + ",";
  Values words =
      b.emitInlineAsm(formatOpcode("ld", 2 * wordCount) + formatWords() + ", " +
                          formatAddress(2 * wordCount) + ";",
                      constraints + "l,b,~{memory}", operands,
                      SmallVector<Type>(wordCount, wordType));
  if (bytes == 1)
    words[0] = arith::TruncIOp::create(b, b.getI8Type(), words[0]);
  return b.pack(words, type);
}

void PredicatedAccess::store(ValueRange scalars, Value predicate) {
  Values operands;
  if (bytes >= 4 && getElementBytes(scalars.front().getType()) <= 4)
    operands = b.packWords(scalars);
  else if (bytes >= 4)
    operands = b.unpack(b.pack(scalars), wordType);
  else
    operands = {b.createOrFold<arith::ExtUIOp>(
        wordType, b.pack(scalars, b.getIntegerType(8 * bytes)))};
  operands.append({base, predicate});
  std::string constraints;
  for (unsigned i = 0; i < wordCount; ++i)
    constraints += getWordConstraint();
  b.emitInlineAsm(formatOpcode("st", wordCount) + formatAddress(wordCount) +
                      ", " + formatWords() + ";",
                  constraints + "l,b,~{memory}", operands);
}

/// Returns the operation and the type of a PTX atomic on words of `wordBytes`.
static std::string formatAtomicOperation(const AtomicUpdate &update,
                                         StringRef vector, unsigned wordBytes) {
  Type element = update.operands.front().getType();
  unsigned width = element.getIntOrFloatBitWidth();
  if (width == 16)
    return llvm::formatv("add.noftz{0}.{1}{2}", vector,
                         element.isF16() ? "f16" : "bf16",
                         wordBytes == 4 ? "x2" : "");
  if (element.isFloat())
    return llvm::formatv("add{0}.f{1}", vector, width);
  // Indexed by `AtomicKind`.
  constexpr std::array kOperations{"add.u",  "min.s", "max.s", "min.u",
                                   "max.u",  "and.b", "or.b",  "xor.b",
                                   "exch.b", "cas.b"};
  return kOperations[std::to_underlying(update.kind)] + std::to_string(width);
}

Value PredicatedAccess::applyAtomic(const AtomicUpdate &update,
                                    Value predicate) {
  Type element = update.operands.front().getType();
  unsigned wordBytes = getElementBytes(element) == 8 ? 8 : std::min(bytes, 4U);
  Type type = b.getIntegerType(8 * wordBytes);
  Values words = wordBytes == 4 ? b.packWords(update.operands)
                                : Values{b.pack(update.operands, type)};
  if (update.expected)
    words.insert(words.begin(), update.expected);
  StringRef constraint = wordBytes == 8 ? "l," : wordBytes == 4 ? "r," : "h,";
  // `red` has no result, and neither exchange.
  bool hasResult = update.isResultUsed || update.kind >= AtomicKind::Exchange;

  Values operands{base, predicate};
  std::string constraints =
      hasResult ? "=" + constraint.str() + "l,b," : "l,b,";
  unsigned addressIndex = hasResult;
  SmallVector<std::string> names;
  for (Value word : words) {
    names.push_back("$" + std::to_string(addressIndex + operands.size()));
    operands.push_back(word);
    constraints += constraint;
  }
  if (hasResult) {
    operands.push_back(arith::ConstantIntOp::create(b, type, 0));
    constraints += "0,";
  }
  bool isVector = bytes > wordBytes;
  constexpr std::array kScopes{"cta", "gpu", "sys"};
  std::string text = llvm::formatv(
      "@${0} {1}.relaxed.{2}.global.{3} {4}{5}, {6};", addressIndex + 1,
      hasResult ? "atom" : "red", kScopes[std::to_underlying(update.scope)],
      formatAtomicOperation(update,
                            isVector ? ".v" + std::to_string(words.size()) : "",
                            wordBytes),
      hasResult ? "$0, " : "", formatAddress(addressIndex),
      isVector ? "{" + llvm::join(names, ", ") + "}" : llvm::join(names, ", "));
  Values results = b.emitInlineAsm(text, constraints + "~{memory}", operands,
                                   SmallVector<Type>(hasResult, type));
  return update.isResultUsed ? b.pack(results, element) : Value();
}

std::string PredicatedAccess::formatOpcode(StringRef name,
                                           unsigned addressIndex) const {
  return llvm::formatv("@${0} {1}.global{2}.b{3} ", addressIndex + 1, name,
                       wordCount > 1 ? ".v" + std::to_string(wordCount) : "",
                       8 * bytes / wordCount);
}

std::string PredicatedAccess::formatAddress(unsigned addressIndex) const {
  return llvm::formatv("[${0}+{1}]", addressIndex, offset);
}

std::string PredicatedAccess::formatWords() const {
  return wordCount == 1   ? "$0"
         : wordCount == 2 ? "{$0, $1}"
                          : "{$0, $1, $2, $3}";
}
