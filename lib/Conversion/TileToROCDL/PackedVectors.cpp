//===- PackedVectors.cpp - Keeping 16-bit elements packed in words --------===//

#include "PackedVectors.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tilecore;

/// Where `loop` carries all elements of a loaded vector, carries its words
/// instead. LLVM would give each element a register, and so wait for the load
/// in the iteration that issues it.
static void carryPackedVectors(scf::ForOp loop, const KernelState &state) {
  // For each vector, the index of the loop-carried value of each element.
  llvm::MapVector<LLVM::BitcastOp, SmallVector<int64_t>> vectors;
  for (auto [index, value] : llvm::enumerate(loop.getYieldedValues())) {
    auto extract = value.getDefiningOp<LLVM::ExtractElementOp>();
    auto vector = extract ? extract.getVector().getDefiningOp<LLVM::BitcastOp>()
                          : LLVM::BitcastOp();
    if (!vector)
      continue;
    vectors[vector].resize(extract.getVector().getType().getNumElements(), -1);
    vectors[vector][*getConstantIntValue(extract.getPosition())] =
        int64_t(index);
  }
  vectors.remove_if(
      [](auto &entry) { return llvm::is_contained(entry.second, -1); });
  if (vectors.empty())
    return;

  ThreadBuilder b(loop, state);
  Values initialWords, nextWords;
  for (auto &[vector, indices] : vectors) {
    nextWords.push_back(vector.getArg());
    initialWords.push_back(
        b.pack(gather(loop.getInitArgs(), indices), vector.getArg().getType()));
  }
  IRRewriter rewriter(b.getContext());
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, initialWords, /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument>) {
        return nextWords;
      }));
  b.setInsertionPointToStart(loop.getBody());
  for (auto [entry, words] : llvm::zip_equal(
           vectors, loop.getRegionIterArgs().take_back(vectors.size()))) {
    Values elements =
        b.unpack(words, getElementTypeOrSelf(entry.first.getType()));
    for (auto [index, element] : llvm::zip_equal(entry.second, elements))
      loop.getRegionIterArg(index).replaceAllUsesWith(element);
  }
}

/// Returns the ops that extract the elements of `packed` from other vectors, or
/// an empty list if an element has another origin.
static SmallVector<LLVM::ExtractElementOp> findExtractedElements(Value packed) {
  auto cast = packed.getDefiningOp<LLVM::BitcastOp>();
  if (!cast)
    return {};
  SmallVector<LLVM::ExtractElementOp> elements;
  for (auto insert = cast.getArg().getDefiningOp<LLVM::InsertElementOp>();
       insert;
       insert = insert.getVector().getDefiningOp<LLVM::InsertElementOp>()) {
    auto extract = insert.getValue().getDefiningOp<LLVM::ExtractElementOp>();
    if (!extract)
      return {};
    elements.push_back(extract);
  }
  std::ranges::reverse(elements);
  return elements;
}

/// If `store` transposes 16-bit elements, builds each word with one
/// `v_perm_b32`. On gfx11, LLVM 22.1.8 would move each half separately.
static void permuteWords(LLVM::StoreOp store, const KernelState &state) {
  SmallVector<LLVM::ExtractElementOp> elements =
      findExtractedElements(store.getValue());
  if (elements.empty() || getElementBytes(elements[0].getType()) != 2 ||
      elements[0].getVector() == elements[1].getVector())
    return;
  ThreadBuilder b(store, state);
  Values words;
  for (size_t i = 0; i < elements.size(); i += 2) {
    // Bytes 0 to 3 are those of the second operand, and 4 to 7 of the first.
    Values operands;
    int64_t selector = 0;
    for (int64_t half : {1, 0}) {
      LLVM::ExtractElementOp element = elements[i + half];
      int64_t index = *getConstantIntValue(element.getPosition());
      operands.push_back(
          b.unpack(element.getVector(), b.getI32Type())[index / 2]);
      selector = selector << 16 | (0x0100 + 0x0202 * (2 * half + index % 2));
    }
    operands.push_back(b.createI32(selector));
    words.push_back(
        LLVM::CallIntrinsicOp::create(
            b, b.getI32Type(), b.getStringAttr("llvm.amdgcn.perm"), operands)
            .getResult(0));
  }
  store.getValueMutable().assign(b.pack(words));
}

void tilecore::keepVectorsPacked(func::FuncOp kernel,
                                 const KernelState &state) {
  reconcileUnrealizedCasts(collectOps<UnrealizedConversionCastOp>(kernel));
  for (scf::ForOp loop : collectOps<scf::ForOp>(kernel))
    carryPackedVectors(loop, state);
  for (LLVM::StoreOp store : collectOps<LLVM::StoreOp>(kernel))
    permuteWords(store, state);
}
