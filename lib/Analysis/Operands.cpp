//===- Operands.cpp - Dataflow from loads to MMA operands -----------------===//

#include "tilecore/Analysis/Operands.h"
#include "tilecore/Dialect/QuantizedOps.h"

using namespace mlir;
using namespace tilecore;

using KDimCache = DenseMap<Operation *, std::optional<unsigned>>;

/// Returns the K dimension of the tile in `use`, or nullopt if it also reaches
/// something other than an MMA's A or B.
static std::optional<unsigned> findKDim(OpOperand &use, KDimCache &cache) {
  Operation *op = use.getOwner();
  unsigned index = use.getOperandNumber();
  if (auto mma = dyn_cast<MmaOpInterface>(op);
      mma && mma.getCompletion() == MmaCompletion::Synchronous)
    return mma.findMultiplicandIndex(use).transform(
        [](unsigned operandIndex) { return 1 - operandIndex; });
  bool forwardsTile = isa<TransposeOp>(op) ||
                      (isDequantization(op) && index == 0) ||
                      (op->hasTrait<OpTrait::Elementwise>() && isPure(op));
  // The condition of a select can be a scalar.
  if (!forwardsTile || !isa<TensorType>(use.get().getType()))
    return std::nullopt;
  if (auto cached = cache.find(op); cached != cache.end())
    return cached->second;
  std::optional<unsigned> kDim;
  for (OpOperand &next : op->getUses())
    if (kDim = findKDim(next, cache); !kDim)
      break;
  if (kDim && isa<TransposeOp>(op))
    kDim = 1 - *kDim;
  return cache[op] = kDim;
}

/// Returns true if `op` extracts the leading columns of a load that an MMA also
/// uses whole. In a swizzled buffer, they are then the leading bytes.
static bool extractsBufferPrefix(Operation *op) {
  constexpr int64_t kSwizzleBytes = 128;
  auto extract = dyn_cast<ExtractOp>(op);
  if (!extract || !lookupTarget(op)->hasTma() ||
      Coord(extract.getOrigin()) != Coord(0, 0) ||
      llvm::all_of(extract.getSource().getUsers(), llvm::IsaPred<ExtractOp>))
    return false;
  Coord part = getTileShape(extract), whole = getTileShape(extract.getSource());
  return part[0] == whole[0] && part[0] % 8 == 0 &&
         std::gcd(part[1], whole[1]) * getElementBytes(extract.getType()) %
                 kSwizzleBytes ==
             0 &&
         llvm::all_of(op->getUsers(), llvm::IsaPred<MmaOp>);
}

static bool collectUses(Value tile, bool transposed, KDimCache &cache,
                        SmallVector<OperandUse> &uses) {
  return llvm::all_of(tile.getUses(), [&](OpOperand &use) {
    if (auto transpose = dyn_cast<TransposeOp>(use.getOwner()))
      return collectUses(transpose, !transposed, cache, uses);
    if (!transposed && extractsBufferPrefix(use.getOwner()))
      return collectUses(use.getOwner()->getResult(0), false, cache, uses);
    std::optional<unsigned> kDim = findKDim(use, cache);
    if (kDim)
      uses.push_back({&use, transposed, *kDim ^ unsigned(transposed)});
    return kDim.has_value();
  });
}

SmallVector<OperandUse> tilecore::findOperandUses(Value tile) {
  KDimCache cache;
  SmallVector<OperandUse> uses;
  if (!collectUses(tile, false, cache, uses))
    return {};
  return uses;
}

bool tilecore::foldTf32Rounding(SmallVector<OperandUse> &uses) {
  SmallVector<OperandUse> roundedUses;
  for (const OperandUse &use : uses) {
    auto rounding = dyn_cast<arith::TruncFOp>(use.operand->getOwner());
    if (!rounding || !getElementTypeOrSelf(rounding.getIn()).isF32() ||
        !getElementTypeOrSelf(rounding.getType()).isTF32())
      return false;
    SmallVector<OperandUse> nextUses = findOperandUses(rounding);
    if (nextUses.empty())
      return false;
    for (const OperandUse &next : nextUses)
      roundedUses.push_back({next.operand, next.transposed != use.transposed,
                             next.kDim ^ unsigned(use.transposed)});
  }
  uses = std::move(roundedUses);
  return !uses.empty();
}

std::optional<Coord> tilecore::getAuxiliaryLoadShape(LoadOp load) {
  constexpr int64_t kMaxBytes = 4096;
  auto loop = dyn_cast<scf::ForOp>(load->getParentOp());
  Access access = getAccesses(load).front();
  ViewType view = access.getType();
  std::optional<unsigned> dim = view.getContiguousTileDim();
  if (!loop || loop.getOps<MmaOp>().empty() || !view.isGlobal() || !dim ||
      !findOperandUses(load).empty() ||
      llvm::none_of(access.origin, [&](Value coordinate) {
        return dependsOn(coordinate, loop.getInductionVar());
      }))
    return std::nullopt;
  Coord shape = access.shape;
  if (getAlignedVectorWidth(access) == shape[*dim])
    shape[*dim] = kVectorBytes / view.getElementBytes();
  else if (!isVectorAligned(access))
    return std::nullopt;
  if (shape[0] * shape[1] * view.getElementBytes() > kMaxBytes)
    return std::nullopt;
  return shape;
}

bool tilecore::requiresFp4Padding(OpOperand &use) {
  auto mma = dyn_cast<MmaOp>(use.getOwner());
  std::optional<unsigned> index =
      mma ? mma.findMultiplicandIndex(use) : std::nullopt;
  return index && mma.getOperandFormat(*index) == Format::E2M1 &&
         isFp8(mma.getOperandFormat(1 - *index));
}

bool tilecore::canPadFp4WithTma(OpOperand &use) {
  Value tile = use.get();
  while (auto transpose = tile.getDefiningOp<TransposeOp>())
    tile = transpose.getSource();
  auto load = tile.getDefiningOp<LoadOp>();
  SmallVector<OperandUse> uses = findOperandUses(tile);
  if (!load || uses.size() != 1 || getLayout(load.getType()))
    return false;
  auto launch = load->getParentOfType<LaunchOp>();
  ViewType view = load.getView().getType();
  unsigned kDim = uses.front().kDim;
  return view.isGlobal() && view.getRank() > 1 &&
         isHostComputable(load.getView(), launch) &&
         !isWrittenIn(launch, load.getView()) &&
         getPaddedFp4Layout(Coord(load.getType().getShape()), kDim) &&
         isMultipleOf(load.getOrigin().take_back(2)[kDim], kPaddedFp4Alignment);
}
