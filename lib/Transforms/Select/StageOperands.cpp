//===- StageOperands.cpp - Rings for the operands of MMAs -----------------===//

#include "OperandLayouts.h"
#include "RowGathers.h"
#include "StageScales.h"
#include "tilecore/Analysis/Operands.h"
#include "tilecore/Dialect/ExprValue.h"
#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/IR/IRMapping.h"

namespace tilecore {
#define GEN_PASS_DEF_STAGEOPERANDS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

namespace {
/// A load whose result is used only as an MMA operand, or an auxiliary load
/// that is staged with such operands.
struct StagedLoad {
  /// A load, a gather, or the last `tile.insert` of `segments`.
  Operation *load = nullptr;
  SmallVector<OperandUse> uses;
  ViewType buffer;
  bool isAuxiliary = false;
  /// The loads of equal height that make up the tile's rows, if there are
  /// several.
  SmallVector<LoadOp> segments;
  /// Whether it is a gather that runs once for a loop of MMAs, so that no
  /// copy engine is needed.
  bool isStoredByThreads = false;

  /// With segments, the origin is that of the first.
  Access getSource() const {
    Access access = getAccesses(segments.empty() ? load : segments[0]).front();
    if (!segments.empty())
      access.shape = getTileShape(load->getResult(0));
    return access;
  }
  bool isDirect() const {
    return isa<LoadScalesOp>(load) ||
           (!isAuxiliary && llvm::all_of(uses, [](const OperandUse &use) {
             return use.isDirect();
           }));
  }
};

/// The properties of a launch that determine how its operands are staged.
struct StagingOptions {
  const RowGathers &rowGathers;
  bool partitionsAlongM = false, allowsPadding = false;
};
} // namespace

/// Returns true if `load` is a loop-invariant A that is small enough to stay in
/// registers. This frees shared memory for more blocks, on targets that rely on
/// occupancy to hide load latency. A load with a `stage` requests a ring.
static bool shouldKeepInRegisters(Operation *load, const Target &target) {
  constexpr int64_t kMaxExtraRegisters = 32;
  auto mma = load->hasOneUse() ? dyn_cast<MmaOp>(*load->user_begin()) : MmaOp();
  if (target.getDefaultCopyEngine() != CopyEngine::Registers || !mma ||
      mma.getA() != load->getResult(0) || OpSchedule::get(load).stage ||
      mma->getParentOfType<LoopLikeOpInterface>() ==
          load->getParentOfType<LoopLikeOpInterface>())
    return false;
  const Atom &atom =
      *target.findAtom(mma.getOperandFormat(0), mma.getOperandFormat(1));
  int64_t rowsPerStep = getWarpRange(load).warps * atom.getM();
  int64_t bytes = mma.getShape().m / rowsPerStep * mma.getShape().k /
                  atom.getK() * atom.a.getExtent(Axis::Register) *
                  atom.operandBytes;
  // It may take a quarter of the accumulators' budget, and some of what they
  // leave unused.
  int64_t accumulators = 0, operandCount = 1;
  for (MmaOp other : collectOps<MmaOp>(load->getParentOfType<LaunchOp>())) {
    accumulators += other.getShape().m * other.getShape().n;
    // The loop-invariant operands of earlier MMAs come first.
    auto otherLoad = other.getA().getDefiningOp<LoadOp>();
    operandCount += otherLoad && otherLoad->getBlock() == load->getBlock() &&
                    other->getBlock() == mma->getBlock() &&
                    other->isBeforeInBlock(mma);
  }
  int64_t freeRegisters =
      target.accumulatorRegisters -
      accumulators / (getWarpRange(load).warps * target.warpSize);
  return mma.getShape().m % rowsPerStep == 0 &&
         operandCount * bytes / 4 <=
             std::clamp(freeRegisters, int64_t{0}, kMaxExtraRegisters) +
                 target.accumulatorRegisters / 4;
}

/// If `op` is the last of inserts that fill a tile from top to bottom with
/// loads of one view and one shape, returns those loads. Otherwise returns
/// none.
static SmallVector<LoadOp> findSegments(Operation *op) {
  SmallVector<LoadOp> loads;
  auto insert = dyn_cast<InsertOp>(op);
  Coord shape = insert ? getTileShape(insert) : Coord();
  for (int64_t end = shape[0]; end > 0;
       insert = insert.getDestination().getDefiningOp<InsertOp>()) {
    auto load = insert ? insert.getSource().getDefiningOp<LoadOp>() : LoadOp();
    if (!load || !load->hasOneUse() || load->getBlock() != op->getBlock() ||
        (insert != op && !insert->hasOneUse()) ||
        Coord(insert.getOrigin()) + getTileShape(load) !=
            Coord(end, shape[1]) ||
        insert.getOrigin()[1] != 0 || getLayout(insert.getType()) ||
        (!loads.empty() && (load.getView() != loads[0].getView() ||
                            load.getType() != loads[0].getType())))
      return {};
    loads.insert(loads.begin(), load);
    end = insert.getOrigin()[0];
  }
  return loads;
}

/// Returns true if the stages of all MMA operands of `launch` leave enough
/// shared memory that padding them cannot cost a stage.
static bool canPadOperands(LaunchOp launch, const Target &target) {
  int64_t bytes = 0;
  for (Operation *load : collectOps<Operation *>(launch)) {
    bool isGlobalRead = isa<LoadOp, GatherOp>(load) &&
                        getAccesses(load).front().getType().isGlobal();
    if ((!isGlobalRead && findSegments(load).empty()) ||
        findOperandUses(load->getResult(0)).empty() ||
        (isPartitionedByRows(launch) && shouldKeepInRegisters(load, target)))
      continue;
    int64_t stages = launch.getScheduleOrEmpty().getStages();
    if (std::optional<int64_t> stage = OpSchedule::get(load).stage)
      stages = 1 - *stage;
    else if (stages == 0)
      stages = target.maxUsefulStages;
    RankedTensorType tile = getTileType(load->getResultTypes()[0]);
    bytes += stages * tile.getNumElements() * getElementBytes(tile);
  }
  return bytes < target.sharedBytes * 7 / 8;
}

static Layout chooseBufferLayout(const StagedLoad &operand,
                                 const Target &target, StagingOptions options) {
  Access access = operand.getSource();
  int64_t bytes = access.getType().getElementBytes();
  unsigned contiguousDim =
      access.isIndexed() ? 1 : *access.getType().getContiguousTileDim();
  unsigned kDim = operand.uses.front().kDim;
  if (requiresFp4Padding(*operand.uses.front().operand))
    return *getPaddedFp4Layout(access.shape, kDim);
  // Without ldmatrix or descriptors, the threads' stores must make K
  // contiguous.
  if (target.usesLdmatrix)
    return getSwizzledLayout(access.shape, contiguousDim, bytes);
  const Atom &atom = target.getDefaultAtom();
  OperandTile tile{access.shape, kDim, bytes,
                   options.allowsPadding && operand.isDirect()};
  if (kDim == contiguousDim)
    return getKMajorOperandLayout(tile, atom);
  // If the result feeds another MMA, a lane reads only as many K elements as it
  // holds contiguously in that result. Wider vectors would leave banks idle.
  bool readsHalves = bytes == 2 && options.partitionsAlongM &&
                     atom.c.getThreadVectorWidth(0) == 4;
  return getTransposedOperandLayout(
      tile, atom, readsHalves ? kVectorBytes / 2 : kVectorBytes);
}

/// Matches an auxiliary load. TMA stages these too, because the latency of a
/// global load can exceed one iteration.
static std::optional<StagedLoad> matchAuxiliaryLoad(LoadOp load,
                                                    LaunchOp launch) {
  std::optional<Coord> shape = getAuxiliaryLoadShape(load);
  if (!shape || !isHostComputable(load.getView(), launch) ||
      llvm::any_of(load->getUsers(), llvm::IsaPred<InsertOp>))
    return std::nullopt;
  ViewType view = load.getView().getType();
  StagedLoad operand{
      load,
      {},
      ViewType::getLocal(view.getElementType(),
                         getSwizzledLayout(*shape, *view.getContiguousTileDim(),
                                           view.getElementBytes())),
      /*isAuxiliary=*/true};
  for (OpOperand &use : load->getUses())
    operand.uses.push_back({&use});
  if (!planTma(view, operand.buffer))
    return std::nullopt;
  return operand;
}

/// Returns the origin of the buffer of `operand` in its view, and the origin of
/// the tile in that buffer.
static std::pair<SmallVector<Value>, SmallVector<Value>>
splitOrigin(TileBuilder &b, const StagedLoad &operand) {
  Access source = operand.getSource();
  SmallVector<Value> outer = source.origin, inner(2, b.createI32(0));
  if (!operand.isAuxiliary || isVectorAligned(source))
    return {outer, inner};
  unsigned dim = *source.getType().getContiguousTileDim();
  int64_t bufferExtent = operand.buffer.getShape()[dim];
  Value &first = outer[source.getType().getContiguousDim()];
  inner[dim] = b.apply<arith::AndIOp>(first, bufferExtent - source.shape[dim]);
  first = b.apply<arith::MulIOp>(
      b.apply<arith::ShRSIOp>(first, llvm::Log2_64(bufferExtent)),
      bufferExtent);
  return {outer, inner};
}

/// Returns true if MMAs read `operand` directly, or if it can be prefetched.
/// The operands of a `tile.tiled_mma` are the program's to stage.
static bool benefitsFromRing(const StagedLoad &operand) {
  return !operand.uses.empty() &&
         (operand.isDirect() || isa<scf::ForOp>(operand.load->getParentOp())) &&
         llvm::none_of(operand.uses, [](const OperandUse &use) {
           return isa<TiledMmaOp>(use.operand->getOwner());
         });
}

/// Matches a gather of rows, or any gather that the MMAs of an inner loop use.
/// The latter is stored to shared memory once, and not converted in each
/// iteration.
static std::optional<StagedLoad>
matchGather(GatherOp gather, const Target &target, StagingOptions options) {
  if (!isTileType(gather.getType()) || getLayout(gather.getType()) ||
      !gather.getView().getType().isGlobal() ||
      (options.partitionsAlongM && shouldKeepInRegisters(gather, target)))
    return std::nullopt;
  StagedLoad operand{gather, findOperandUses(gather)};
  auto isInInnerLoop = [&](const OperandUse &use) {
    return use.operand->getOwner()->getParentOfType<LoopLikeOpInterface>() !=
           gather->getParentOfType<LoopLikeOpInterface>();
  };
  operand.isStoredByThreads = options.partitionsAlongM && operand.isDirect() &&
                              llvm::all_of(operand.uses, isInInnerLoop);
  if (!benefitsFromRing(operand) ||
      !(operand.isStoredByThreads || options.rowGathers.contains(gather)))
    return std::nullopt;
  operand.buffer =
      ViewType::getLocal(getElementTypeOrSelf(gather),
                         chooseBufferLayout(operand, target, options));
  return operand;
}

/// Returns true if each of `segments` can be copied to its own rows of a
/// buffer.
static bool canCopySegments(ArrayRef<LoadOp> segments) {
  constexpr int64_t kSwizzleRows = 8;
  return llvm::all_of(segments, [](LoadOp load) {
    Access access = getAccesses(load).front();
    return access.getType().getContiguousTileDim() == 1 &&
           isVectorAligned(access) && access.shape[0] % kSwizzleRows == 0 &&
           access.shape[1] * access.getType().getElementBytes() % 32 == 0;
  });
}

static std::optional<StagedLoad> matchOperand(Operation *op, LaunchOp launch,
                                              const Target &target,
                                              StagingOptions options) {
  if (auto scales = dyn_cast<LoadScalesOp>(op)) {
    StagedLoad operand{op};
    for (OpOperand &use : op->getUses())
      operand.uses.push_back({&use});
    operand.buffer = getScaleBufferType(scales.getType().getElementType(),
                                        Coord(scales.getType().getShape()),
                                        MemorySpace::Shared);
    return operand;
  }
  if (auto gather = dyn_cast<GatherOp>(op))
    return matchGather(gather, target, options);
  SmallVector<LoadOp> segments = findSegments(op);
  auto load = segments.empty() ? dyn_cast<LoadOp>(op) : segments[0];
  if (!load || !canCopySegments(segments) ||
      !load.getView().getType().isAligned() || isLoadedInPlace(load) ||
      getLayout(load.getType()) || isWrittenIn(launch, load.getView()) ||
      isChunkedScaleLoad(load) ||
      (options.partitionsAlongM && shouldKeepInRegisters(load, target)))
    return std::nullopt;
  StagedLoad operand{.load = op,
                     .uses = findOperandUses(op->getResult(0)),
                     .segments = segments};
  // A gather's producer needs its row indices before the consumer has them.
  if (operand.uses.empty() && target.hasTma() &&
      !options.rowGathers.computesIndices(op))
    return matchAuxiliaryLoad(load, launch);
  Type element = load.getType().getElementType();
  if (target.hasTma() && foldTf32Rounding(operand.uses))
    element = FloatTF32Type::get(op->getContext());
  if (!benefitsFromRing(operand) || !isVectorAligned(operand.getSource()))
    return std::nullopt;
  operand.buffer =
      ViewType::getLocal(element, chooseBufferLayout(operand, target, options));
  if ((target.getDefaultCopyEngine() != CopyEngine::Registers &&
       !isHostComputable(load.getView(), launch)) ||
      (target.hasTma() && !planTma(load.getView().getType(), operand.buffer)))
    return std::nullopt;
  return operand;
}

/// Returns the engine that copies `operand` to its buffer.
static CopyEngine getCopyEngine(const StagedLoad &operand,
                                const Target &target) {
  return operand.isStoredByThreads ? CopyEngine::Registers
                                   : target.getDefaultCopyEngine();
}

/// Gives `segments` their own copy, at `b`, of the scalar ops in their block
/// that compute their origins. Those can then move to another pipeline stage.
static void rematerializeOrigins(TileBuilder &b, ArrayRef<LoadOp> segments) {
  IRMapping mapping;
  auto rematerialize = [&](this auto &self, Value value) -> Value {
    Operation *op = value.getDefiningOp();
    if (op && op->getBlock() == b.getBlock() && !mapping.contains(value) &&
        op->getNumRegions() == 0 && value.getType().isInteger() &&
        !isa<ItemOp>(op) &&
        (isPure(op) || (isa<GatherOp>(op) && !readsMutableElements(op)))) {
      for (Value operand : op->getOperands())
        self(operand);
      b.clone(*op, mapping);
    }
    return mapping.lookupOrDefault(value);
  };
  for (LoadOp load : segments)
    for (OpOperand &coordinate : load.getOriginMutable())
      coordinate.set(rematerialize(coordinate.get()));
}

/// Copies each segment of `operand` to its rows of `buffer`. For an
/// asynchronous copy, each part of them that is contiguous in the buffer is an
/// alias.
static void copySegments(TileBuilder &b, const StagedLoad &operand,
                         Value buffer, Value slot, CopyEngine engine) {
  const Layout &layout = operand.buffer.getLayout();
  int64_t bytes = operand.buffer.getElementBytes();
  for (auto [index, segment] : llvm::enumerate(operand.segments)) {
    LoadOp load = segment;
    Coord shape = getTileShape(load);
    int64_t row = int64_t(index) * shape[0];
    if (engine == CopyEngine::Registers) {
      StoreOp::create(b, load, buffer,
                      ValueRange{b.createI32(row), b.createI32(0)});
      continue;
    }
    int64_t width = layout.getSwizzleBytes() / bytes;
    auto type =
        ViewType::getLocal(operand.buffer.getElementType(),
                           getSwizzledLayout({shape[0], width}, 1, bytes));
    for (int64_t column = 0; column < shape[1]; column += width) {
      Value part = AliasOp::create(
          b, type, buffer,
          layout.locateElement({row, column})[Axis::Offset] * bytes);
      SmallVector<Value> origin = b.offsetOrigin(load.getOrigin(), {0, column});
      if (engine == CopyEngine::Tma)
        TmaLoadOp::create(b, load.getView(), origin, part, slot,
                          /*multicast=*/false);
      else
        AsyncCopyOp::create(b, load.getView(), origin, part);
    }
  }
}

/// Returns `width` columns of the index tile `indices`, from `first` on.
static Value sliceIndices(TileBuilder &b, Value indices, int64_t first,
                          int64_t width) {
  if (!isTileType(indices.getType()) || getTileShape(indices)[1] == 1)
    return indices;
  Coord shape(getTileShape(indices)[0], width);
  Operation *op = indices.getDefiningOp();
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return (iota.getDim() == 1 ? ExprValue::iota(b, 1, width) + first
                               : ExprValue::iota(b, 0, shape[0]))
        .broadcastTo(shape);
  if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) &&
      indices.hasOneUse()) {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return sliceIndices(b, operand, first, width);
    });
    return cloneElementwise(b, op, operands, shape)->getResult(0);
  }
  if (SplatElementsAttr constant; matchPattern(indices, m_Constant(&constant)))
    return ExprValue::createI32(b, constant.getSplatValue<int32_t>())
        .broadcastTo(shape);
  auto broadcast = dyn_cast_if_present<BroadcastOp>(op);
  if (isa_and_present<SplatOp>(op) ||
      (broadcast && llvm::is_contained({int64_t{1}, getTileShape(indices)[1]},
                                       getTileShape(broadcast.getSource())[1])))
    return ExprValue(b, sliceIndices(b, op->getOperand(0), first, width))
        .broadcastTo(shape);
  return buildSlice(b, indices, {0, first}, shape);
}

/// Stores `gather` to `buffer`, in subtiles if it would take too many
/// registers.
static void storeGather(TileBuilder &b, GatherOp gather, Value buffer,
                        const Target &target) {
  constexpr int64_t kMaxElementsPerThread = 128, kSubtileColumns = 64;
  Coord shape = getTileShape(gather);
  if (shape[0] * shape[1] <= kMaxElementsPerThread *
                                 getWarpRange(gather).warps * target.warpSize ||
      isWrittenIn(gather->getParentOfType<LaunchOp>(), gather.getView()))
    return b.store(gather, buffer);
  int64_t width = std::gcd(shape[1], kSubtileColumns);
  for (int64_t first = 0; first < shape[1]; first += width) {
    SmallVector<Value> operands{gather.getView()};
    for (Value index : gather.getIndices())
      operands.push_back(sliceIndices(b, index, first, width));
    Operation *subtile =
        cloneElementwise(b, gather, operands, {shape[0], width});
    StoreOp::create(b, subtile->getResult(0), buffer,
                    ValueRange{b.createI32(0), b.createI32(first)});
  }
}

static void produceSlot(TileBuilder &b, ArrayRef<StagedLoad> group, Value ring,
                        const Target &target, const RowGathers &rowGathers) {
  CopyEngine engine = getCopyEngine(group.front(), target);
  if (engine == CopyEngine::Tma)
    for (const StagedLoad &operand : group)
      rematerializeOrigins(b, operand.segments);
  auto acquire = AcquireOp::create(b, ring);
  for (auto [operand, buffer] : llvm::zip(group, acquire.getBuffers())) {
    Access source = operand.getSource();
    b.setLoc(operand.load->getLoc());
    // A load's stage becomes the depth of its ring, and its role the copy's.
    if (std::optional<int64_t> stage = OpSchedule::get(operand.load).stage) {
      auto ringOp = ring.getDefiningOp<RingOp>();
      ringOp.setDepth(
          std::max<int64_t>(ringOp.getDepth().value_or(1), 1 - *stage));
    }
    OpSchedule schedule{.role = OpSchedule::get(operand.load).role};
    OpSchedule().setOn(operand.load);
    if (!operand.segments.empty()) {
      copySegments(b, operand, buffer, acquire.getSlot(), engine);
      continue;
    }
    if (auto gather = dyn_cast<GatherOp>(operand.load);
        gather && engine != CopyEngine::Registers) {
      rowGathers.createCopy(b, gather, buffer, acquire.getSlot());
      continue;
    }
    switch (engine) {
    case CopyEngine::Tma:
      schedule.setOn(TmaLoadOp::create(
          b, source.getView(), splitOrigin(b, operand).first, buffer,
          acquire.getSlot(), canMulticast(operand.load, operand.buffer)));
      break;
    case CopyEngine::AsyncCopy:
      AsyncCopyOp::create(b, source.getView(), source.origin, buffer);
      break;
    case CopyEngine::Registers:
      if (auto gather = dyn_cast<GatherOp>(operand.load))
        storeGather(b, gather, buffer, target);
      else
        b.store(operand.load->getResult(0), buffer);
      break;
    }
  }
  PublishOp::create(b, acquire.getSlot(),
                    engine == CopyEngine::Registers ? Completion::Threads
                                                    : Completion::Copies);
}

/// Loads the leading columns of `buffer`, through an alias if they are its
/// leading bytes, so that a descriptor can address them.
static Value loadPrefix(TileBuilder &b, Value buffer, Coord shape) {
  auto type = cast<ViewType>(buffer.getType());
  int64_t bytes = type.getElementBytes();
  if (type.getLayout() != getSwizzledLayout(Coord(type.getShape()), 1, bytes))
    return b.load(buffer, {}, shape);
  return b.load(
      AliasOp::create(b,
                      ViewType::getLocal(type.getElementType(),
                                         getSwizzledLayout(shape, 1, bytes)),
                      buffer));
}

/// Returns the first use of `tile`, if several MMAs lie between `wait` and it.
/// An earlier load would hold its registers beside all their results.
static Operation *findDistantUse(Value tile, Operation *wait) {
  int64_t mmaCount = 0;
  Operation *op = wait;
  auto isInOp = [&](Operation *user) { return op->isAncestor(user); };
  for (; op && llvm::none_of(tile.getUsers(), isInOp); op = op->getNextNode())
    mmaCount += isa<MmaOp>(op);
  return mmaCount > 1 ? op : nullptr;
}

/// Creates a ring for `group`, and produces and waits for a slot before
/// `before`.
static void stageLoads(ArrayRef<StagedLoad> group, Operation *before,
                       const Target &target, const RowGathers &rowGathers) {
  if (group.empty())
    return;
  Value ring = createOperandRing(
      group.front().load,
      llvm::map_to_vector(group, [](const StagedLoad &operand) -> Type {
        return operand.buffer;
      }));
  TileBuilder b(group.front().load->getLoc(), before);
  produceSlot(b, group, ring, target, rowGathers);

  auto wait = WaitOp::create(b, ring);
  Operation *last = wait;
  for (auto [operand, buffer] : llvm::zip_equal(group, copyScales(b, wait))) {
    if (operand.isAuxiliary) {
      Value tile = operand.load->getResult(0);
      TileBuilder reader(b);
      if (Operation *use = findDistantUse(tile, wait))
        reader.setInsertionPoint(use);
      Operation *load = LoadOp::create(reader, tile.getType(), buffer,
                                       splitOrigin(reader, operand).second);
      tile.replaceAllUsesWith(load->getResult(0));
      last = last->isBeforeInBlock(load) ? load : last;
      continue;
    }
    for (auto [use, transposed, kDim] : operand.uses) {
      Operation *reader = use->getOwner();
      TileBuilder user(reader);
      if (auto extract = dyn_cast<ExtractOp>(reader)) {
        // These are scales, which reach their MMA directly or by a select.
        while (!isa<MmaOp>(reader))
          reader = *reader->user_begin();
        extract.replaceAllUsesWith(
            user.load(buffer, Coord(extract.getOrigin()),
                      Coord(extract.getType().getShape())));
      } else if (auto prefix = use->get().getDefiningOp<ExtractOp>()) {
        use->set(loadPrefix(user, buffer, getTileShape(prefix)));
      } else {
        use->set(user.load(transposed ? user.permute(buffer, {1, 0}) : buffer));
      }
      Operation *end = wait->getBlock()->findAncestorOpInBlock(*reader);
      last = last->isBeforeInBlock(end) ? end : last;
    }
  }
  b.setInsertionPointAfter(last);
  ReleaseOp::create(b, wait.getSlot());
}

static bool usesAny(Operation *op, ArrayRef<StagedLoad> group) {
  return llvm::any_of(group, [&](const StagedLoad &operand) {
    return llvm::any_of(operand.uses, [&](const OperandUse &use) {
      return use.operand->getOwner() == op;
    });
  });
}

namespace {
struct StageOperandsPass
    : LaunchPass<tilecore::impl::StageOperandsBase<StageOperandsPass>> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<TileDialect, cf::ControlFlowDialect>();
  }

  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    RowGathers rowGathers(launch);
    StagingOptions options{rowGathers, isPartitionedByRows(launch),
                           canPadOperands(launch, target)};
    SmallVector<Block *> blocks;
    launch.walk([&](Block *block) { blocks.push_back(block); });
    // Consecutive loads share a ring, up to the first op that may use one of
    // them.
    for (Block *block : blocks) {
      // If another role issues the MMAs, loads that threads consume use a
      // separate ring. So do the gathers that threads store.
      std::array<SmallVector<StagedLoad>, 3> groups;
      for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*block))) {
        if (std::optional<StagedLoad> operand =
                matchOperand(op, launch, target, options)) {
          bool isConsumedByThreads =
              target.getDefaultAtom().accumulatorSpace == OperandSpace::Tmem &&
              !operand->isDirect();
          groups[operand->isStoredByThreads ? 2 : size_t(isConsumedByThreads)]
              .push_back(*operand);
          continue;
        }
        for (SmallVector<StagedLoad> &group : groups)
          if (isa<MmaOp>(op) || op->getNumRegions() != 0 || usesAny(op, group))
            stageLoads(std::exchange(group, {}), op, target, rowGathers);
      }
    }
    launch.walk(stagePlainScales);
    eraseDeadOps(launch);
    return success();
  }
};
} // namespace
