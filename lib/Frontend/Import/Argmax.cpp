//===- Argmax.cpp - The index of a maximum or a minimum -------------------===//
//
// The index is the minimum of those at which the extreme occurs, so it takes a
// second ordinary reduction, in the launch of the first.
//
//===----------------------------------------------------------------------===//

#include "GenericBuilder.h"
#include "Legalize.h"

using namespace mlir;
using namespace tilecore;
using namespace mlir::arith;
using linalg::LinalgOp;

/// Returns true if `comparison` tests whether the term of `extreme` is strictly
/// beyond `current`, in the direction of its combiner.
static bool testsImprovement(Operation *comparison, const Reduction &extreme,
                             Value current) {
  if (!isa_and_present<CmpFOp, CmpIOp>(comparison) ||
      comparison->getOperand(0) != extreme.term ||
      comparison->getOperand(1) != current)
    return false;
  Operation *combiner = extreme.combiner;
  if (auto floats = dyn_cast<CmpFOp>(comparison))
    return floats.getPredicate() == CmpFPredicate::OGT
               ? isa<MaximumFOp, MaxNumFOp>(combiner)
               : floats.getPredicate() == CmpFPredicate::OLT &&
                     isa<MinimumFOp, MinNumFOp>(combiner);
  CmpIPredicate predicate = cast<CmpIOp>(comparison).getPredicate();
  return (predicate == CmpIPredicate::sgt && isa<MaxSIOp>(combiner)) ||
         (predicate == CmpIPredicate::slt && isa<MinSIOp>(combiner)) ||
         (predicate == CmpIPredicate::ugt && isa<MaxUIOp>(combiner)) ||
         (predicate == CmpIPredicate::ult && isa<MinUIOp>(combiner));
}

/// Returns the comparison of `op` if `indexResult` is the first index at which
/// its other result, `extreme`, occurs. Otherwise returns null.
static Operation *matchArgmax(LinalgOp op, unsigned indexResult,
                              const Reduction &extreme) {
  auto outs = op.getRegionOutputArgs();
  auto select = op.getBlock()
                    ->getTerminator()
                    ->getOperand(indexResult)
                    .getDefiningOp<SelectOp>();
  if (!select || select.getFalseValue() != outs[indexResult])
    return nullptr;
  Value position = select.getTrueValue();
  if (auto cast = position.getDefiningOp<IndexCastOp>())
    position = cast.getIn();
  auto index = position.getDefiningOp<linalg::IndexOp>();
  Operation *comparison = select.getCondition().getDefiningOp();
  return index &&
                 op.getIteratorTypesArray()[index.getDim()] ==
                     utils::IteratorType::reduction &&
                 testsImprovement(comparison, extreme, outs[1 - indexResult])
             ? comparison
             : nullptr;
}

/// Returns the least index at which the term of `reduction` equals `extreme`,
/// or is NaN as it is.
static Value buildFirstIndex(GenericBuilder &b, LinalgOp op,
                             const Reduction &reduction, OpResult extreme) {
  Values inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  inputs.push_back(extreme);
  SmallVector<unsigned> reductionLoops;
  op.getReductionDims(reductionLoops);
  TypedAttr none = b.getI32IntegerAttr(INT32_MAX);
  auto buildBody = [&](ValueRange arguments, ValueRange indices) {
    Value bound = arguments[inputs.size() - 1];
    Values oldArguments(arguments.drop_back(2));
    for (Value out : op.getRegionOutputArgs())
      oldArguments.push_back(b.createConstant(b.getZeroAttr(out.getType())));
    Value term = b.cloneBody(*op.getBlock(), oldArguments, indices)
                     .lookupOrDefault(reduction.term);
    Value isEqual = isa<FloatType>(term.getType())
                        ? CmpFOp::create(b, CmpFPredicate::OEQ, term, bound)
                        : b.compare(CmpIPredicate::eq, term, bound);
    Value candidate =
        b.select(b.apply<OrIOp>(isEqual, b.apply<AndIOp>(b.createIsNan(term),
                                                         b.createIsNan(bound))),
                 b.convert(indices[reductionLoops[0]], b.getI32Type()),
                 b.createConstant(none));
    return Values{MinSIOp::create(b, candidate, arguments.back())};
  };
  return b
      .createGeneric(inputs, b.createFill(b.getShape(extreme), none), maps,
                     buildBody)
      .getResult(0);
}

static void splitArgmax(LinalgOp op, unsigned indexResult) {
  OpResult index = op->getResult(indexResult),
           extreme = op->getResult(1 - indexResult);
  std::optional<Reduction> reduction = Reduction::match(extreme);
  Operation *comparison =
      reduction ? matchArgmax(op, indexResult, *reduction) : nullptr;
  if (!comparison || index.use_empty() ||
      op.getIndexingMapMatchingResult(index) !=
          op.getIndexingMapMatchingResult(extreme))
    return;
  GenericBuilder b(op);
  b.setInsertionPointAfter(op);
  Value first = buildFirstIndex(b, op, *reduction, extreme);
  Type type = getElementTypeOrSelf(index);
  // The initial index remains unless an element is beyond the initial value.
  Value result = b.createMap(
      b.getShape(index), type,
      {extreme, op.getTiedOpOperand(extreme)->get(), first,
       op.getTiedOpOperand(index)->get()},
      [&](ValueRange elements, ValueRange) {
        Operation *isBeyond = b.clone(*comparison);
        isBeyond->setOperands(elements.take_front(2));
        Value becameNan =
            b.compare(CmpIPredicate::ugt, b.createIsNan(elements[0]),
                      b.createIsNan(elements[1]));
        return Values{
            b.select(b.apply<OrIOp>(isBeyond->getResult(0), becameNan),
                     b.convert(b.convert(elements[2], b.getIndexType()), type),
                     elements[3])};
      });
  // The new ops query the sizes of `index`.
  index.replaceUsesWithIf(result, [](OpOperand &use) {
    return !isa<tensor::DimOp>(use.getOwner());
  });
}

void tilecore::legalizeArgmaxes(func::FuncOp function) {
  for (LinalgOp op : llvm::to_vector(function.getOps<LinalgOp>()))
    if (op->getNumResults() == 2 && op.getNumReductionLoops() == 1)
      for (unsigned indexResult : {0, 1})
        splitArgmax(op, indexResult);
}
