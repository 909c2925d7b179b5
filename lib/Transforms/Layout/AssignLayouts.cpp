//===- AssignLayouts.cpp - Register layouts for all tiles -----------------===//
//
// Tiles that must have the same layout form an equivalence class. A class takes
// its layout from the ops that produce a fixed layout, then from the ops that
// require one, and last from the memory that it is loaded from or stored to.
// After each assignment, layouts propagate through the shape-changing ops.
//
//===----------------------------------------------------------------------===//

#include "../Select/RowGathers.h"
#include "tilecore/Analysis/Registers.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/QuantizedOps.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "tilecore/Layout/Access.h"
#include "llvm/ADT/EquivalenceClasses.h"

namespace tilecore {
#define GEN_PASS_DEF_ASSIGNLAYOUTS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

using OptionalLayout = std::optional<Layout>;

namespace {
class LayoutSolver {
public:
  LayoutSolver(LaunchOp launch, const Target &target);

  void solve();
  /// Sets the types, and inserts a conversion where an op requires another
  /// layout.
  void apply();

private:
  void uniteClasses(ValueRange tiles);
  void addWhileLoop(scf::WhileOp loop);
  OptionalLayout lookup(Value tile) const;
  bool fitsRegisters(Value tile, const Layout &layout) const;
  bool assignLayout(Value tile, const OptionalLayout &layout);
  bool propagateThrough(Operation *op);
  void propagateLayouts();
  void assignAndPropagate(Value tile, const OptionalLayout &layout);

  OptionalLayout getProducedLayout(Operation *op) const;
  OptionalLayout getRequiredLayout(OpOperand &operand) const;
  OptionalLayout getLayoutForUses(Operation *op, Value tile) const;
  OptionalLayout getTmemAccessLayout(Operation *op, Value tile) const;
  OptionalLayout getExpansionLayout(Operation *op) const;
  Layout getCoalescedLayout(Value tile) const;
  Layout getDefaultLayout(Value tile) const;

  const Target &target;
  SmallVector<Operation *> ops;
  SmallVector<Value> tiles;
  llvm::EquivalenceClasses<Value> classes;
  DenseMap<Value, Layout> layouts;
  /// Whether threads store 8-bit elements to tensor memory, four to a word.
  bool storesBytesToTmem = false;
};
} // namespace

static bool isTile(Value value) { return bool(getTileType(value.getType())); }

static WarpgroupTiling getWarpgroupTiling(Operation *op, Value accumulator) {
  return *WarpgroupTiling::choose(getTileShape(accumulator),
                                  getWarpRange(op).warps);
}

LayoutSolver::LayoutSolver(LaunchOp launch, const Target &target)
    : target(target), ops(collectOps<Operation *>(launch)) {
  for (Operation *op : ops) {
    if (auto store = dyn_cast<StoreOp>(op))
      storesBytesToTmem |= store.getView().getType().isTmem() &&
                           store.getView().getType().getElementBytes() == 1;
    uniteClasses(getParallelOperands(op));
    if (auto loop = dyn_cast<scf::WhileOp>(op)) {
      addWhileLoop(loop);
      continue;
    }
    auto loop = dyn_cast<scf::ForOp>(op);
    for (OpResult result : llvm::make_filter_range(op->getResults(), isTile)) {
      unsigned index = result.getResultNumber();
      SmallVector<Value> equivalent{result};
      tiles.push_back(result);
      if (loop) {
        equivalent.append(
            {loop.getInitArgs()[index], loop.getRegionIterArg(index)});
        tiles.push_back(equivalent.back());
      }
      for (Region &region : op->getRegions())
        equivalent.push_back(region.front().getTerminator()->getOperand(index));
      if (op->hasTrait<OpTrait::Elementwise>()) {
        llvm::append_range(equivalent, op->getOperands());
        equivalent.push_back(op->getResult(0));
      }
      if (isDequantization(op) &&
          getTileShape(op->getOperand(0)) == getTileShape(result))
        equivalent.push_back(op->getOperand(0));
      if (isa<AtomicOpInterface, ScanOp, ButterflyOp>(op))
        equivalent.push_back(op->getOperand(0));
      if (isa<GenericReduceOp>(op))
        equivalent.push_back(op->getResult(0));
      if (auto insert = dyn_cast<InsertOp>(op))
        equivalent.push_back(insert.getDestination());
      if (isa<ConcatOp>(op))
        uniteClasses(op->getOperands());
      uniteClasses(equivalent);
    }
  }
}

void LayoutSolver::addWhileLoop(scf::WhileOp loop) {
  for (auto [argument, initial, yielded] :
       llvm::zip_equal(loop.getBeforeArguments(), loop.getInits(),
                       loop.getYieldOp().getResults())) {
    if (isTile(argument))
      tiles.push_back(argument);
    uniteClasses({argument, initial, yielded});
  }
  for (auto [result, argument, forwarded] :
       llvm::zip_equal(loop.getResults(), loop.getAfterArguments(),
                       loop.getConditionOp().getArgs())) {
    if (isTile(result))
      tiles.append({result, argument});
    uniteClasses({result, argument, forwarded});
  }
}

void LayoutSolver::uniteClasses(ValueRange equivalent) {
  for (Value tile : llvm::make_filter_range(equivalent, isTile))
    classes.unionSets(equivalent.front(), tile);
}

OptionalLayout LayoutSolver::lookup(Value tile) const {
  auto entry = layouts.find(classes.getLeaderValue(tile));
  return entry == layouts.end() ? OptionalLayout() : entry->second;
}

/// Returns true if each tile in the class of `tile` can have `layout`.
bool LayoutSolver::fitsRegisters(Value tile, const Layout &layout) const {
  return llvm::all_of(classes.members(tile), [&](Value member) {
    auto result = dyn_cast<OpResult>(member);
    return !result || matchPattern(result, m_Constant()) ||
           countTileRegisters(result, layout) <=
               getRegisterBudget(result.getOwner());
  });
}

/// A layout that exceeds the register budget is not assigned. It is usually
/// that of a small tile, repeated, and a conversion then takes its place.
bool LayoutSolver::assignLayout(Value tile, const OptionalLayout &layout) {
  return layout && !layouts.contains(classes.getLeaderValue(tile)) &&
         fitsRegisters(tile, *layout) &&
         layouts.try_emplace(classes.getLeaderValue(tile), *layout).second;
}

/// Returns a layout of tensor memory's 128 lanes in which a thread has four
/// rows, and so a quarter of the columns that it has by default.
static OptionalLayout getQuadLayout(Coord shape, int64_t groups) {
  if (shape[1] % (8 * groups) != 0)
    return std::nullopt;
  int64_t pairs = shape[1] / (8 * groups);
  return Layout({{8, 4, Axis::Lane},
                 {2, 2, Axis::Register},
                 {2, 4 * pairs, Axis::Register},
                 {kWarpsPerGroup, 1, Axis::Warp}},
                {{2, 1, Axis::Register},
                 {4, 1, Axis::Lane},
                 {pairs, 4, Axis::Register},
                 {groups, kWarpsPerGroup, Axis::Warp}});
}

/// Returns a layout of tensor memory's 128 lanes in which lanes l and l + 16
/// have adjacent vectors of `width` elements.
static OptionalLayout getVectorPairLayout(Coord shape, int64_t groups,
                                          int64_t width) {
  if (shape[1] % (2 * width * groups) != 0)
    return std::nullopt;
  int64_t count = shape[1] / (2 * width * groups);
  return Layout({{16, 1, Axis::Lane},
                 {2, width * count, Axis::Register},
                 {kWarpsPerGroup, 1, Axis::Warp}},
                {{width, 1, Axis::Register},
                 {2, 16, Axis::Lane},
                 {count, width, Axis::Register},
                 {groups, kWarpsPerGroup, Axis::Warp}});
}

/// For `tile`, which `op` loads from tensor memory, returns a layout that suits
/// its class better than whole rows for each thread, if there is one.
OptionalLayout LayoutSolver::getLayoutForUses(Operation *op, Value tile) const {
  Coord shape = getTileShape(tile);
  int64_t groups = getWarpRange(op).warps / kWarpsPerGroup;
  if (shape[0] != 32 * kWarpsPerGroup || groups == 0)
    return std::nullopt;
  bool readsSharedRow = false, isStoredToTmem = false;
  for (Value member : classes.members(tile)) {
    if (auto broadcast = member.getDefiningOp<BroadcastOp>())
      if (auto load = broadcast.getSource().getDefiningOp<LoadOp>())
        readsSharedRow |=
            load.getView().getType().isShared() && getTileShape(load)[0] == 1;
    for (Operation *user : member.getUsers()) {
      if (isa<ReduceOp, GenericReduceOp, ScanOp>(user))
        return std::nullopt;
      auto store = dyn_cast<StoreOp>(user);
      if (!store)
        continue;
      ViewType view = store.getView().getType();
      isStoredToTmem |= view.isTmem() && view.getElementBytes() > 1;
      // Each instruction then writes whole sectors of 32 bytes.
      if (view.isGlobal() && view.isAligned() &&
          view.getContiguousTileDim() == 1)
        return getVectorPairLayout(shape, groups,
                                   kVectorBytes / view.getElementBytes());
    }
  }
  // Between two MMAs, the row's loads compete with them for shared memory.
  return readsSharedRow && isStoredToTmem ? getQuadLayout(shape, groups)
                                          : std::nullopt;
}

/// For a tensor memory access, returns the layout of `tile` if `tcgen05.ld` and
/// `tcgen05.st` support it, and otherwise their default layout.
OptionalLayout LayoutSolver::getTmemAccessLayout(Operation *op,
                                                 Value tile) const {
  Access access = getAccesses(op).front();
  ViewType view = access.getType();
  if (!view.isTmem())
    return std::nullopt;
  OptionalLayout current = lookup(tile);
  if (!current && isa<LoadOp>(op))
    current = getLayoutForUses(op, tile);
  if (current &&
      planTmemAccess(*current, view.getLayout(),
                     *getConstantOrigin(access.origin), view.getElementBytes()))
    return current;
  int64_t warps = getWarpRange(op).warps;
  // In the default layout, a thread has only two adjacent elements of a row.
  if (OptionalLayout halfRows = getHalfRowLayout(access.shape);
      storesBytesToTmem && halfRows && warps == kWarpsPerGroup)
    return halfRows;
  return getTensorMemoryRegisterLayout(view.getLayout(), access.shape, warps,
                                       view.getElementBytes());
}

/// For a broadcast or a dequantization, returns the layout of the result if it
/// coarsens to the operand shapes, and otherwise a layout that does.
OptionalLayout LayoutSolver::getExpansionLayout(Operation *op) const {
  int64_t vectorWidth = isDequantization(op) ? 2 : 1;
  OptionalLayout current = lookup(op->getResult(0));
  if (!current || (llvm::all_of(op->getOpOperands(),
                                [&](OpOperand &source) {
                                  return getExpandedOperandLayout(source,
                                                                  *current);
                                }) &&
                   current->getThreadVectorWidth(1) % vectorWidth == 0))
    return current;
  Coord shape = current->getShape(),
        blocks = getTileShape(op->getOperands().back());
  if (auto groups = dyn_cast<DequantizeGroupsOp>(op);
      groups && groups.getCodeFormat().isPacked)
    blocks[1] = std::gcd(blocks[1], shape[1] / CodeFormat::kPackedBlockSize);
  blocks[1] = std::min(blocks[1], shape[1] / vectorWidth);
  return getBlockwiseLayout(shape, blocks, vectorWidth,
                            getThreadGroup(op, target));
}

/// Returns the layout of the result of `op`, if `op` determines it.
OptionalLayout LayoutSolver::getProducedLayout(Operation *op) const {
  if (auto mma = dyn_cast<TiledMmaOp>(op))
    return mma.getTiling().getLayouts(mma.getShape()).c;
  if (isa<PendingOp, WgmmaOp, AwaitOp>(op))
    return getWarpgroupTiling(op, op->getResult(0)).getAccumulatorLayout();
  if (isa<LoadOp>(op))
    return getTmemAccessLayout(op, op->getResult(0));
  if (isa<BroadcastOp>(op) || isDequantization(op))
    return getExpansionLayout(op);
  if (auto concat = dyn_cast<ConcatOp>(op))
    if (OptionalLayout half = lookup(concat.getLeft()))
      return half->repeatTo(getTileShape(concat));
  if (auto reduce = dyn_cast<ReduceOp>(op))
    if (OptionalLayout source = lookup(reduce.getSource()))
      return source->collapseDim(reduce.getDim());
  if (auto transpose = dyn_cast<TransposeOp>(op))
    if (OptionalLayout source = lookup(transpose.getSource()))
      return source->transpose();
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    if (OptionalLayout source = lookup(reshape.getSource()))
      return source->reshapeTo(getTileShape(reshape));
  return std::nullopt;
}

/// Returns the layout that the owner of `operand` requires, if it requires one.
OptionalLayout LayoutSolver::getRequiredLayout(OpOperand &operand) const {
  Operation *op = operand.getOwner();
  Value tile = operand.get();
  if (auto mma = dyn_cast<TiledMmaOp>(op)) {
    auto [a, b, c] = mma.getTiling().getLayouts(mma.getShape());
    std::optional<unsigned> index = mma.findMultiplicandIndex(operand);
    return !index ? c : index == 0 ? a : b;
  }
  if (isa<PendingOp>(op))
    return getProducedLayout(op);
  if (auto mma = dyn_cast<WgmmaOp>(op); mma && tile == mma.getA())
    return getWarpgroupTiling(op, mma).getOperandLayout(
        mma.getShape().k, getElementBytes(tile.getType()));
  if (isa<StoreOp>(op))
    return getTmemAccessLayout(op, tile);
  if (isGatherCopy(op))
    return getRowIndexLayout(op, getThreadGroup(op, target));
  if (isa<BroadcastOp>(op) || isDequantization(op))
    if (OptionalLayout fullLayout = getExpansionLayout(op))
      return getExpandedOperandLayout(operand, *fullLayout);
  return std::nullopt;
}

/// Returns a layout that coalesces the loads and stores of the class of `tile`.
Layout LayoutSolver::getCoalescedLayout(Value tile) const {
  // The dimensions that are contiguous in global memory, and in the last view.
  std::optional<unsigned> globalDim, otherDim;
  int64_t vectorWidth = 1;
  int64_t bytes = getElementBytes(tile.getType());
  for (Operation *op : ops) {
    SmallVector<Access, 3> accesses = getAccesses(op);
    if (accesses.empty() || !accesses.front().tile ||
        !classes.isEquivalent(tile, accesses.front().tile))
      continue;
    const Access &access = accesses.front();
    ViewType view = access.getType();
    if (access.isIndexed() && !isVectorAligned(access))
      continue;
    (view.isGlobal() && !globalDim ? globalDim : otherDim) =
        access.isIndexed() ? 1 : view.getContiguousTileDim();
    bytes = view.getElementBytes();
    if (view.isAligned() && isVectorAligned(access))
      vectorWidth = std::max(vectorWidth, kVectorBytes / bytes);
  }
  ThreadGroup threads =
      getThreadGroup(tile.getParentBlock()->getParentOp(), target);
  if (!globalDim)
    vectorWidth = kVectorBytes / bytes;
  if (globalDim && otherDim && otherDim != globalDim && vectorWidth > 1)
    if (OptionalLayout layout = getTransposingLayout(
            getTileShape(tile), *globalDim, bytes, threads))
      return *layout;
  // Prefer narrower vectors to idle threads.
  while (vectorWidth > 1 && vectorWidth * threads.warps * threads.warpSize >
                                getTileType(tile.getType()).getNumElements())
    vectorWidth /= 2;
  return getBlockedLayout(getTileShape(tile),
                          globalDim.value_or(otherDim.value_or(1)), vectorWidth,
                          threads);
}

/// Returns the coalesced layout of `tile`. If its odd sizes leave so many
/// threads with copies that it exceeds the budget, returns one with fewer
/// registers.
Layout LayoutSolver::getDefaultLayout(Value tile) const {
  Layout best = getCoalescedLayout(tile);
  if (fitsRegisters(tile, best))
    return best;
  ThreadGroup threads =
      getThreadGroup(tile.getParentBlock()->getParentOp(), target);
  for (unsigned dim : {1, 0}) {
    Layout layout = getBlockedLayout(getTileShape(tile), dim, 1, threads);
    if (layout.getExtent(Axis::Register) < best.getExtent(Axis::Register))
      best = layout;
  }
  return best;
}

/// Assigns the layouts with which the shape-changing `op` would move no element
/// between threads. Returns true if it assigned one.
bool LayoutSolver::propagateThrough(Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  bool changed = assignLayout(result, getProducedLayout(op));
  for (OpOperand &operand : op->getOpOperands())
    if (!lookup(operand.get()))
      changed |= assignLayout(operand.get(), getRequiredLayout(operand));
  if (isa<ExtractOp, InsertOp>(op)) {
    auto [whole, part] = isa<ExtractOp>(op) ? std::pair(source, result)
                                            : std::pair(result, source);
    if (OptionalLayout sliceLayout = lookup(part))
      changed |=
          assignLayout(whole, sliceLayout->repeatTo(getTileShape(whole)));
    if (OptionalLayout fullLayout = lookup(whole))
      changed |= assignLayout(part, fullLayout->sliceTo(getTileShape(part)));
  }
  if (OptionalLayout layout = lookup(source);
      layout && isa<GenericReduceOp>(op))
    changed |= assignLayout(result, layout->coarsenTo(getTileShape(result)));
  if (OptionalLayout layout = lookup(result); layout && isa<TransposeOp>(op))
    changed |= assignLayout(source, layout->transpose());
  if (OptionalLayout layout = lookup(result); layout && isa<ReshapeOp>(op))
    changed |= assignLayout(source, layout->reshapeTo(getTileShape(source)));
  return changed;
}

void LayoutSolver::assignAndPropagate(Value tile,
                                      const OptionalLayout &layout) {
  if (assignLayout(tile, layout))
    propagateLayouts();
}

void LayoutSolver::propagateLayouts() {
  for (bool changed = true; std::exchange(changed, false);)
    for (Operation *op : ops)
      if (isa<ReduceOp, GenericReduceOp, TransposeOp, ExtractOp, InsertOp,
              ReshapeOp, ConcatOp, BroadcastOp>(op) ||
          isDequantization(op))
        changed |= propagateThrough(op);
}

/// If `op` stores block scales from shared memory as atoms, returns the tile
/// that was loaded. Otherwise returns null.
static Value findRearrangedScales(Operation *op) {
  auto store = dyn_cast<StoreOp>(op);
  if (!store || !store.getView().getType().hasScaleLayout())
    return {};
  Value tile = store.getValue();
  if (auto extract = tile.getDefiningOp<ExtractOp>())
    tile = extract.getSource();
  auto load = tile.getDefiningOp<LoadOp>();
  return load && load.getView().getType().isShared() ? tile : Value();
}

/// Returns a layout in which each thread has whole rows, and the 32 words that
/// a warp stores to an atom are in different banks.
static OptionalLayout getScaleRowLayout(Coord shape, int64_t warps) {
  if (kWarpsPerGroup % warps != 0 || shape[0] % kScaleAtomRows != 0)
    return std::nullopt;
  int64_t rowsPerAtom = kWarpsPerGroup / warps;
  return Layout(
      {{8, 1, Axis::Lane},
       {warps, 1, Axis::Warp},
       {rowsPerAtom, shape[1], Axis::Register},
       {4, 8, Axis::Lane},
       {shape[0] / kScaleAtomRows, rowsPerAtom * shape[1], Axis::Register}},
      Mode{shape[1], 1, Axis::Register});
}

void LayoutSolver::solve() {
  // Explicit layouts are all assigned before any propagation, so none is lost.
  for (Value tile : tiles)
    if (const Layout *explicitLayout = getLayout(tile.getType()))
      layouts.try_emplace(classes.getLeaderValue(tile), *explicitLayout);
  for (Operation *op : ops)
    if (op->getNumResults() == 1 && isTile(op->getResult(0)))
      assignAndPropagate(op->getResult(0), getProducedLayout(op));
  // A conversion without a result layout is the identity.
  for (Operation *op : ops)
    if (auto conversion = dyn_cast<ConvertLayoutOp>(op))
      assignAndPropagate(conversion, lookup(conversion.getSource()));
  for (Operation *op : ops)
    for (OpOperand &operand : op->getOpOperands())
      if (isTile(operand.get()))
        assignAndPropagate(operand.get(), getRequiredLayout(operand));

  for (Operation *op : ops)
    if (Value tile = findRearrangedScales(op))
      assignAndPropagate(
          tile, getScaleRowLayout(getTileShape(tile), getWarpRange(op).warps));

  SmallVector<Value> largestFirst = tiles;
  llvm::stable_sort(largestFirst, [](Value lhs, Value rhs) {
    return getTileType(lhs.getType()).getNumElements() >
           getTileType(rhs.getType()).getNumElements();
  });
  for (Value tile : largestFirst)
    if (!lookup(tile)) {
      layouts.try_emplace(classes.getLeaderValue(tile), getDefaultLayout(tile));
      propagateLayouts();
    }
}

void LayoutSolver::apply() {
  SmallVector<std::pair<OpOperand *, Layout>, 0> operandConversions;
  SmallVector<std::pair<Value, Layout>, 0> resultConversions;
  for (Operation *op : ops) {
    for (OpOperand &operand : op->getOpOperands())
      if (isTile(operand.get()))
        if (OptionalLayout required = getRequiredLayout(operand);
            required && required != lookup(operand.get()))
          operandConversions.emplace_back(&operand, *required);
    if (OptionalLayout produced = getProducedLayout(op);
        produced && produced != lookup(op->getResult(0)))
      resultConversions.emplace_back(op->getResult(0), *produced);
  }

  for (Value tile : tiles) {
    tile.setType(cloneWithLayout(tile.getType(), *lookup(tile)));
    if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
      constant.setValueAttr(cast<DenseElementsAttr>(constant.getValue())
                                .reshape(cast<ShapedType>(tile.getType())));
  }
  for (auto &[tile, layout] : resultConversions) {
    TileBuilder b(tile.getDefiningOp());
    b.setInsertionPointAfterValue(tile);
    auto conversion = ConvertLayoutOp::create(b, tile.getType(), tile);
    tile.setType(cloneWithLayout(tile.getType(), layout));
    tile.replaceAllUsesExcept(conversion, conversion);
  }
  for (auto &[operand, layout] : operandConversions) {
    TileBuilder b(operand->getOwner());
    operand->set(ConvertLayoutOp::create(
        b, cloneWithLayout(operand->get().getType(), layout), operand->get()));
  }
}

/// Clones constants, splats and iotas for each use, so that they do not force
/// their users into one layout.
static void rematerializeCheapTiles(LaunchOp launch) {
  for (Operation *op : collectOps<Operation *>(launch)) {
    for (OpOperand &operand : op->getOpOperands()) {
      Operation *source = operand.get().getDefiningOp();
      if (isTile(operand.get()) &&
          isa_and_present<arith::ConstantOp, SplatOp, IotaOp>(source))
        operand.set(OpBuilder(op).clone(*source)->getResult(0));
    }
  }
  eraseDeadOps(launch);
}

/// If `tile` is loaded from global memory and then at most converted, returns
/// the result of a copy of those ops. Otherwise returns null.
static Value cloneLoadedTile(Value tile) {
  Operation *op = tile.getDefiningOp();
  IRMapping mapping;
  if (isa_and_present<arith::ExtFOp, arith::TruncFOp>(op)) {
    Value source = cloneLoadedTile(op->getOperand(0));
    if (!source)
      return {};
    mapping.map(op->getOperand(0), source);
  } else if (auto load = dyn_cast_if_present<LoadOp>(op);
             !load || !load.getView().getType().isGlobal()) {
    return {};
  }
  return OpBuilder(op).clone(*op, mapping)->getResult(0);
}

/// Loads a tile again for each further shape that it is broadcast to. That is
/// cheaper than a layout conversion, which needs barriers.
static void reloadBroadcastTiles(LaunchOp launch) {
  DenseMap<Value, Type> firstTypes;
  DenseMap<std::pair<Value, Type>, Value> copies;
  for (BroadcastOp broadcast : collectOps<BroadcastOp>(launch)) {
    Value source = broadcast.getSource();
    Type type = broadcast.getType();
    if (firstTypes.try_emplace(source, type).first->second == type)
      continue;
    auto [entry, isNew] = copies.try_emplace({source, type});
    if (isNew)
      entry->second = cloneLoadedTile(source);
    if (entry->second)
      broadcast.getSourceMutable().assign(entry->second);
  }
}

/// Narrows a thread's elements of `atomic` to one vector. Otherwise each
/// instruction updates half of every sector, at the cost of a whole one.
static void coalesceAtomic(AtomicOp atomic, const Target &target) {
  Access access = getAccesses(atomic).front();
  ViewType view = access.getType();
  std::optional<unsigned> dim = view.getContiguousTileDim();
  const Layout *layout = getLayout(atomic.getType());
  int64_t width = kVectorBytes / view.getElementBytes();
  if (!target.hasVectorAtomics || !atomic.use_empty() || atomic.getExpected() ||
      !view.isGlobal() || !layout || !dim ||
      layout->getThreadVectorWidth(*dim) != 2 * width)
    return;
  Type type = cloneWithLayout(atomic.getType(),
                              getBlockedLayout(access.shape, *dim, width,
                                               getThreadGroup(atomic, target)));
  TileBuilder b(atomic);
  atomic.getValueMutable().assign(
      ConvertLayoutOp::create(b, type, atomic.getValue()));
  atomic->getResult(0).setType(type);
}

/// With the layout of the warps' partial results, a commutative reduction would
/// yield those, and not the results of its segments.
static void keepSegments(GenericReduceOp reduce) {
  if (*getLayout(reduce.getOutputs()[0].getType()) ==
      getLayout(reduce.getSources()[0].getType())
          ->collapseDim(reduce.getDim(), Axis::Warp))
    reduce.setCommutative(false);
}

namespace {
struct AssignLayoutsPass
    : LaunchPass<tilecore::impl::AssignLayoutsBase<AssignLayoutsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    reloadBroadcastTiles(launch);
    rematerializeRowIndices(launch);
    rematerializeCheapTiles(launch);
    auto segmentReductions = llvm::filter_to_vector(
        collectOps<GenericReduceOp>(launch), [](GenericReduceOp reduce) {
          Value output = reduce.getOutputs()[0];
          return !getLayout(output.getType()) &&
                 getTileShape(output)[reduce.getDim()] > 1;
        });
    LayoutSolver solver(launch, target);
    solver.solve();
    solver.apply();
    llvm::for_each(segmentReductions, keepSegments);
    for (AtomicOp atomic : collectOps<AtomicOp>(launch))
      coalesceAtomic(atomic, target);
    return success();
  }
};
} // namespace
