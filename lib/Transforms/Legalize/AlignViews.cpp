//===- AlignViews.cpp - Aligned views for launches ------------------------===//

#include "tilecore/Analysis/Operands.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/AlignedViews.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace tilecore {
#define GEN_PASS_DEF_ALIGNVIEWS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns an aligned copy of `view`. Its padding is zero, which matches the
/// result of out-of-bounds reads.
static Value buildPaddedCopy(TileBuilder &b, Value view, int64_t alignment,
                             unsigned contiguousDim) {
  auto type = cast<ViewType>(view.getType());
  SmallVector<Value> sizes = b.getSizes(view);
  SmallVector<int64_t> shape(type.getShape());
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    size = b.apply<arith::MaxSIOp>(size, 1);
    if (dim == contiguousDim) {
      // Rows of whole cache lines load faster. An aligned static size is kept,
      // because the copy and the view must then have the same type.
      int64_t bytes = type.getElementBytes();
      bool keepsSize = ShapedType::isStatic(shape[dim]) &&
                       shape[dim] * bytes % alignment == 0;
      int64_t granularity = (keepsSize ? alignment : 128) / bytes;
      size = b.apply<arith::MulIOp>(
          b.apply<arith::CeilDivSIOp>(size, granularity), granularity);
    } else if (type.getRank() == 2 && ShapedType::isDynamic(shape[dim])) {
      // TMA is slow on the out-of-bounds rows of the last tile.
      constexpr int64_t kRowGranularity = 128, kMinPaddedRows = 2048;
      Value padded = b.apply<arith::MulIOp>(
          b.apply<arith::CeilDivSIOp>(size, kRowGranularity), kRowGranularity);
      size = b.select(b.compare(arith::CmpIPredicate::slt, size,
                                b.createI32(kMinPaddedRows)),
                      size, padded);
    }
    if (ShapedType::isStatic(shape[dim]))
      shape[dim] = *getConstantIntValue(size);
  }
  Value copy = b.allocate(ViewType::getGlobal(shape, type.getElementType(),
                                              contiguousDim, alignment),
                          sizes);
  buildCopy(b, view, copy);
  return copy;
}

/// Returns `view` if `aligned` is true at run time, and otherwise an aligned
/// copy.
static Value buildRepacked(TileBuilder &b, Value view, Value aligned,
                           int64_t alignment) {
  auto createCopy = [&] {
    return buildPaddedCopy(b, view, alignment,
                           getViewType(view.getType()).getContiguousDim());
  };
  if (matchPattern(aligned, m_Zero()))
    return createCopy();
  auto branch = scf::IfOp::create(b, getAlignedType(view, alignment), aligned,
                                  /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(branch.thenBlock());
  scf::YieldOp::create(b, assumeAligned(b, view, alignment));
  b.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(b, createCopy());
  return branch.getResult(0);
}

Value tilecore::buildAlignedView(TileBuilder &b, Value view) {
  auto type = cast<ViewType>(view.getType());
  if (type.getContiguousDim() != type.getRank() - 1)
    return buildPaddedCopy(b, view, kVectorBytes, type.getRank() - 1);
  if (type.isAligned())
    return view;
  return buildRepacked(b, view, b.createOrFold<IsAlignedOp>(view),
                       kVectorBytes);
}

/// Redirects the accesses of `launch` from the view `from` to the view `to`.
/// Size queries keep their view.
static void redirectAccesses(LaunchOp launch, Value from, Value to) {
  for (Access access : findAccesses(launch, from)) {
    auto shrink = access.getView().getDefiningOp<ShrinkOp>();
    if (access.getView() == from)
      access.operand->set(to);
    else if (shrink && shrink.getView() == from)
      access.operand->set(
          TileBuilder(access.getOp())
              .createOrFold<ShrinkOp>(to, shrink.getDim(), shrink.getSize()));
  }
}

/// Returns true if `access` is an auxiliary load for which alignment enables
/// TMA or wider loads.
static bool isAlignableAuxiliaryLoad(const Access &access) {
  auto load = dyn_cast<LoadOp>(access.getOp());
  return load && getAuxiliaryLoadShape(load) &&
         (lookupTarget(load)->hasTma() || getAlignedVectorWidth(access) > 1);
}

/// Returns the host-computable view whose alignment would speed up `access`, or
/// null.
static Value findAlignableView(const Access &access, LaunchOp launch) {
  // In a launch with MMAs, small stores do not justify another variant.
  constexpr int64_t kMinStoreElements = 1024;
  ViewType type = access.getType();
  if (!type.isGlobal() || type.isAligned() || isLoadedInPlace(access.getOp()) ||
      !(isVectorAligned(access) || isAlignableAuxiliaryLoad(access)) ||
      (access.isWrite && isa<StoreOp>(access.getOp()) && containsMma(launch) &&
       access.shape[0] == 1 && access.shape[1] < kMinStoreElements))
    return {};
  Value view = access.getView();
  if (auto shrink = view.getDefiningOp<ShrinkOp>();
      shrink && shrink.getDim() != type.getContiguousDim())
    view = shrink.getView();
  return isHostComputable(view, launch) ? view : Value();
}

/// Returns true if a repacked copy of the view of `access` is required or
/// profitable.
static bool shouldRepack(LaunchOp launch, const Access &access) {
  Operation *op = access.getOp();
  if (!access.tile)
    return true;
  // A second variant of chained MMAs costs more than copying their result.
  // Stores can write the copy's padding, so the view must have no loads.
  if (isa<StoreOp, ScatterOp>(op) && collectOps<MmaOp>(launch).size() > 1 &&
      isPartitionedByRows(launch) &&
      llvm::all_of(findAccesses(launch, access.getView()),
                   [](const Access &other) {
                     return isa<StoreOp, ScatterOp>(other.getOp());
                   }))
    return true;
  return isa<LoadOp, GatherOp>(op) && !isWrittenIn(launch, access.getView()) &&
         (isAlignableAuxiliaryLoad(access) ||
          !findOperandUses(op->getResult(0)).empty());
}

/// Returns true if each element of the operand `use` is multiplied often enough
/// to amortize a copy of its array.
static bool amortizesCopy(const OperandUse &use) {
  constexpr int64_t kMinOtherExtent = 128;
  auto mma = dyn_cast<MmaOp>(use.operand->getOwner());
  return mma && (use.operand->get() == mma.getA()
                     ? mma.getShape().n
                     : mma.getShape().m) >= kMinOtherExtent;
}

/// Provides operands that are not 16 bits wide with the views that their
/// instructions require: contiguous along K, and aligned for padded fp4.
static void repackOperands(LaunchOp launch) {
  DenseMap<std::tuple<Value, unsigned, int64_t>, Value> copies;
  for (LoadOp load : collectOps<LoadOp>(launch)) {
    Value view = load.getView();
    ViewType type = load.getView().getType();
    if (!type.isGlobal() || type.getElementBytes() == 2 || type.getRank() < 2)
      continue;
    SmallVector<OperandUse> uses = findOperandUses(load);
    // Threads could transpose a tile while they round it, but more slowly.
    if (lookupTarget(load)->hasTma() && foldTf32Rounding(uses) &&
        !amortizesCopy(uses[0]))
      continue;
    if (uses.empty() || !isHostComputable(view, launch) ||
        isWrittenIn(launch, view) || !uses[0].isDirect())
      continue;
    unsigned kDim = type.getRank() - 2 + uses[0].kDim;
    bool transposes = type.getContiguousDim() != kDim;
    int64_t alignment = requiresFp4Padding(*uses[0].operand)
                            ? kPaddedFp4Alignment
                            : kVectorBytes;
    if (!transposes &&
        (alignment == kVectorBytes || type.getAlignment() == alignment))
      continue;
    Value &copy = copies[{view, kDim, alignment}];
    if (!copy) {
      view = computeOnHost(view, launch);
      TileBuilder b(launch);
      copy = transposes
                 ? buildPaddedCopy(b, view, alignment, kDim)
                 : buildRepacked(b, view,
                                 b.createOrFold<IsAlignedOp>(view, alignment),
                                 alignment);
    }
    load.getViewMutable().set(copy);
  }
}

static Value skipPermutes(Value view) {
  while (auto permute = view.getDefiningOp<PermuteOp>())
    view = permute.getView();
  return view;
}

/// Returns true if an op in `scope` may write `view`. A view that the host
/// selects at run time may alias any array.
static bool mayWrite(Operation *scope, Value view) {
  auto isSelected = [](Value root) {
    return isa_and_present<scf::IfOp, arith::SelectOp>(root.getDefiningOp());
  };
  Value viewRoot = getRootView(view);
  return llvm::any_of(collectOps<Operation *>(scope), [&](Operation *op) {
    return llvm::any_of(getAccesses(op), [&](const Access &access) {
      Value root = getRootView(access.getView());
      return access.isWrite && access.getType().isGlobal() &&
             (root == viewRoot || isSelected(root) || isSelected(viewRoot));
    });
  });
}

namespace {
/// A cache of aligned copies of read-only views. Launches in consecutive host
/// branches share a copy, because more than one of them may run.
class AlignedCopyCache {
public:
  Value getOrCreate(LaunchOp launch, Value view, int64_t alignment) {
    if (auto permute = view.getDefiningOp<PermuteOp>()) {
      Value copy = getOrCreate(launch, permute.getView(), alignment);
      return TileBuilder(launch).permute(copy, permute.getOrder());
    }
    Value &copy = copies[{view, alignment}];
    if (!copy || !isUpToDate(copy, view, launch)) {
      TileBuilder b(launch.getLoc(), findInsertionPoint(launch, view));
      copy = buildRepacked(
          b, view, b.createOrFold<IsAlignedOp>(view, alignment), alignment);
    }
    return copy;
  }

private:
  static bool isUpToDate(Value copy, Value view, LaunchOp launch) {
    Operation *op = copy.getDefiningOp();
    Operation *end = op->getBlock()->findAncestorOpInBlock(*launch);
    if (!end || !op->isBeforeInBlock(end))
      return false;
    return std::none_of(
        op->getIterator(), std::next(end->getIterator()),
        [&](Operation &between) { return mayWrite(&between, view); });
  }

  /// Returns the op to insert the copy before: the branch around `launch` if
  /// the next branch also requires `view` aligned, and otherwise `launch`.
  static Operation *findInsertionPoint(LaunchOp launch, Value view) {
    auto branch = dyn_cast<scf::IfOp>(launch->getParentOp());
    if (!branch || view.getParentBlock() == launch->getBlock() ||
        mayWrite(branch, view))
      return launch;
    Operation *next = branch->getNextNode();
    while (next && next->getNumRegions() == 0)
      next = next->getNextNode();
    bool isShared =
        next && llvm::any_of(findAccesses(next, view), [&](const Access &use) {
          return skipPermutes(use.getView()) == view && !use.isIndexed() &&
                 !isLoadedInPlace(use.getOp());
        });
    return isShared ? branch.getOperation() : launch;
  }

  DenseMap<std::pair<Value, int64_t>, Value> copies;
};
} // namespace

static void repackView(LaunchOp launch, Value view, int64_t alignment,
                       AlignedCopyCache &copies) {
  if (!isWrittenIn(launch, view))
    return redirectAccesses(launch, view,
                            copies.getOrCreate(launch, view, alignment));
  TileBuilder b(launch);
  Value aligned = b.createOrFold<IsAlignedOp>(view, alignment);
  Value repacked = buildRepacked(b, view, aligned, alignment);
  redirectAccesses(launch, view, repacked);

  b.setInsertionPointAfter(launch);
  b.createIf(b.apply<arith::XOrIOp>(aligned, -1),
             [&] { buildCopy(b, repacked, view); });
}

/// Adds a variant of `launch` for calls in which all of `views` are aligned.
static void addAlignedVariant(LaunchOp launch, ArrayRef<Value> views) {
  TileBuilder b(launch);
  Value allAligned;
  SmallVector<Value> alignableViews;
  for (Value view : views) {
    Value aligned = b.createOrFold<IsAlignedOp>(view);
    if (matchPattern(aligned, m_Zero()))
      continue;
    allAligned =
        allAligned ? b.apply<arith::AndIOp>(allAligned, aligned) : aligned;
    alignableViews.push_back(view);
  }
  if (!allAligned)
    return;
  auto branch = scf::IfOp::create(b, allAligned, /*withElseRegion=*/true);
  launch->moveBefore(branch.elseYield());
  b.setInsertionPoint(branch.thenYield());
  auto variant = cast<LaunchOp>(b.clone(*launch));
  b.setInsertionPoint(variant);
  for (Value view : alignableViews)
    redirectAccesses(variant, view, assumeAligned(b, view));
}

static SmallVector<LoadOp> findUnalignedLoads(LaunchOp launch) {
  return llvm::filter_to_vector(collectOps<LoadOp>(launch), [](LoadOp load) {
    return isLoadedInPlace(load);
  });
}

static void alignAccesses(LaunchOp launch, AlignedCopyCache &copies) {
  for (TmaLoadOp load : collectOps<TmaLoadOp>(launch)) {
    ViewType view = getViewType(load.getView().getType());
    if (view.getAlignment() < kPaddedFp4Alignment &&
        planTma(view, load.getBuffer().getType())->packing ==
            TmaPlan::Packing::SpreadFp4)
      repackView(launch, load.getView(), kPaddedFp4Alignment, copies);
  }
  llvm::SetVector<Value> repacked, direct;
  launch.walk([&](Operation *op) {
    for (Access access : getAccesses(op))
      if (Value view = findAlignableView(access, launch))
        (shouldRepack(launch, access) ? repacked : direct).insert(view);
  });
  direct.set_subtract(repacked);
  for (Value view : repacked)
    repackView(launch, view, kVectorBytes, copies);
  if (findUnalignedLoads(launch).empty())
    addAlignedVariant(launch, direct.getArrayRef());
}

/// Makes `launch` assume that the function's `arrays` are aligned.
static void assumeAlignedArrays(LaunchOp launch, ArrayRef<Value> arrays) {
  llvm::SetVector<Value> views;
  launch.walk([&](Operation *op) {
    for (Access access : getAccesses(op))
      if (Value view = findAlignableView(access, launch);
          view && llvm::is_contained(arrays, skipPermutes(view)))
        views.insert(view);
  });
  TileBuilder b(launch);
  for (Value view : views)
    redirectAccesses(launch, view, assumeAligned(b, view));
}

/// Folds the `tile.is_aligned` queries on the `arrays` that `launch` loads, so
/// that a variant for unaligned arrays becomes dead code.
static void foldAlignmentQueries(LaunchOp launch, ArrayRef<Value> arrays) {
  for (LoadOp load : findUnalignedLoads(launch)) {
    if (!llvm::is_contained(arrays, skipPermutes(load.getView())))
      continue;
    for (Operation *user : load.getView().getUsers()) {
      if (auto query = dyn_cast<IsAlignedOp>(user);
          query && query.getBytes() == kVectorBytes) {
        TileBuilder b(query);
        query.replaceAllUsesWith(Value(arith::ConstantIntOp::create(b, 1, 1)));
      }
    }
  }
}

namespace {
struct AlignViewsPass : tilecore::impl::AlignViewsBase<AlignViewsPass> {
  using Base::Base;

  void runOnOperation() override {
    AlignedCopyCache copies;
    if (!getAnalysis<CheckedModule>().isValid ||
        failed(forEachLaunch(getOperation(), [&](LaunchOp launch, auto &) {
          return alignLaunch(launch, copies);
        })))
      return signalPassFailure();
    markAnalysesPreserved<CheckedModule>();
  }

  FailureOr<SmallVector<Value>> getAlignedArrays(LaunchOp launch) {
    auto function = launch->getParentOfType<func::FuncOp>();
    SmallVector<Value> operands(function.getArguments()), arrays;
    llvm::append_range(operands,
                       function.front().getTerminator()->getOperands());
    for (unsigned index : aligned) {
      if (index >= operands.size() || !isa<ViewType>(operands[index].getType()))
        return emitError(function.getLoc(), "the option 'aligned' contains ")
               << index << ", which is not the index of an array among the "
               << operands.size() << " arguments and results of this function";
      arrays.push_back(operands[index]);
    }
    return arrays;
  }

  LogicalResult alignLaunch(LaunchOp launch, AlignedCopyCache &copies) {
    FailureOr<SmallVector<Value>> arrays = getAlignedArrays(launch);
    if (failed(arrays))
      return failure();
    foldAlignmentQueries(launch, *arrays);
    for (PermuteOp permute : collectOps<PermuteOp>(launch))
      if (permute.getType().isGlobal() && isHostComputable(permute, launch))
        permute->moveBefore(launch);
    assumeAlignedArrays(launch, *arrays);
    Operation *previous = launch->getPrevNode();
    repackOperands(launch);
    // A transposing copy also benefits from aligned reads.
    for (Operation *op = launch->getPrevNode(); op != previous;) {
      auto copy = dyn_cast<LaunchOp>(std::exchange(op, op->getPrevNode()));
      if (copy)
        alignAccesses(copy, copies);
    }
    alignAccesses(launch, copies);
    return success();
  }
};
} // namespace
