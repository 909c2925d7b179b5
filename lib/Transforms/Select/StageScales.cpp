//===- StageScales.cpp - Rings for the block scales of MMAs ---------------===//
//
// One iteration of a K loop needs as few as 4 bytes of each row of plain
// scales, but memory is read in sectors of 32. TMA therefore loads a *chunk*, a
// whole sector of each row, in the first iteration that needs it. Threads read
// the chunk, and fill a slot of atoms for each of its iterations.
//
//===----------------------------------------------------------------------===//

#include "StageScales.h"

#include "tilecore/Dialect/Schedule.h"
#include "tilecore/Transforms/ScaleAtoms.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace tilecore;

static constexpr int64_t kSectorBytes = 32;

bool tilecore::isThreadScaleRing(const RingUse &ring) {
  return ring.consumer.hasAccessBy<CopyScalesOp>() &&
         ring.producer.hasThreadAccess() &&
         ring.producer.acquireOps.front()->getParentOfType<scf::ForOp>();
}

bool tilecore::canMulticast(Operation *load, ViewType buffer) {
  Access source = getAccesses(load).front();
  int64_t blocks = load->getParentOfType<LaunchOp>().getClusterSize();
  return blocks > 1 && planTma(source.getType(), buffer, blocks) &&
         isClusterUniform(load, source.origin);
}

ViewType tilecore::getScaleBufferType(Type element, Coord shape,
                                      MemorySpace space) {
  return ViewType::getLocal(element,
                            space == MemorySpace::Tmem
                                ? *getTensorMemoryScaleLayout(shape)
                                : *getSharedScaleLayout(shape),
                            space);
}

Value tilecore::createOperandRing(Operation *op, SmallVector<Type> buffers) {
  for (size_t index : llvm::seq(buffers.size()))
    if (auto view = cast<ViewType>(buffers[index]); view.hasScaleLayout())
      buffers.push_back(getScaleBufferType(
          view.getElementType(), Coord(view.getShape()), MemorySpace::Tmem));
  TileBuilder b = getLaunchStartBuilder(op);
  return RingOp::create(b, RingType::get(b.getContext(), buffers),
                        IntegerAttr());
}

SmallVector<Value> tilecore::copyScales(TileBuilder &b, WaitOp wait) {
  SmallVector<Value> buffers = wait.getBuffers();
  for (size_t index : llvm::reverse(llvm::seq(buffers.size()))) {
    Value &buffer = buffers[index];
    auto view = cast<ViewType>(buffer.getType());
    if (!view.isShared() || !view.hasScaleLayout())
      continue;
    CopyScalesOp::create(b, buffer, buffers.back());
    buffer = buffers.pop_back_val();
  }
  return buffers;
}

/// Returns the shape of `scales`, with the rows rounded up to whole atoms.
static Coord getPaddedShape(Value scales) {
  Coord shape(getTileType(scales.getType()).getShape());
  return {int64_t(llvm::alignTo(shape[0], kScaleAtomRows)), shape[1]};
}

static ViewType getChunkType(LoadOp load) {
  Coord shape = getPaddedShape(load);
  shape[1] = std::max(shape[1], kSectorBytes);
  return ViewType::getLocal(load.getType().getElementType(),
                            getSwizzledLayout(shape, 1, 1));
}

/// Returns the constant by which `value` grows in each iteration of `loop`, or
/// nullopt if there is none.
static std::optional<int64_t> getIncrement(Value value, scf::ForOp loop) {
  if (value == loop.getInductionVar())
    return getConstantIntValue(loop.getStep());
  if (!dependsOn(value, loop.getInductionVar()))
    return 0;
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::MulIOp>(op))
    return std::nullopt;
  Value varying = op->getOperand(0), other = op->getOperand(1);
  if (dependsOn(other, loop.getInductionVar()))
    std::swap(varying, other);
  std::optional<int64_t> factor =
      isa<arith::MulIOp>(op) ? getConstantIntValue(other) : 1;
  if (!factor || dependsOn(other, loop.getInductionVar()))
    return std::nullopt;
  return getIncrement(varying, loop).transform([&](int64_t increment) {
    return increment * *factor;
  });
}

/// Returns true if each iteration of `loop` loads the columns that follow those
/// of the previous one, from the same rows.
static bool loadsConsecutiveColumns(LoadOp load, scf::ForOp loop) {
  auto isReloaded = [&](Value dependency) {
    Operation *op = dependency.getDefiningOp();
    return op && loop->isAncestor(op) && !isMemoryEffectFree(op);
  };
  ValueRange origin = load.getOrigin();
  return llvm::none_of(collectDependencies(origin), isReloaded) &&
         getIncrement(origin.back(), loop) == load.getType().getDimSize(1) &&
         llvm::all_of(origin.drop_back(), [&](Value coordinate) {
           return getIncrement(coordinate, loop) == 0;
         });
}

bool tilecore::isChunkedScaleLoad(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
  if (!load || !loop || !op->hasOneUse() || loop.getUnsignedCmp())
    return false;
  auto mma = dyn_cast<MmaOp>(*op->user_begin());
  if (!mma || (mma.getScale(0) != load && mma.getScale(1) != load) ||
      mma->getBlock() != op->getBlock() || collectOps<MmaOp>(loop).size() != 1)
    return false;
  auto launch = op->getParentOfType<LaunchOp>();
  ViewType view = load.getView().getType();
  int64_t width = load.getType().getDimSize(1);
  return view.isGlobal() && view.isAligned() && view.getRank() >= 2 &&
         view.getContiguousTileDim() == 1 && !getLayout(load.getType()) &&
         OpSchedule::get(op) == OpSchedule() && llvm::isPowerOf2_64(width) &&
         isMultipleOf(load.getOrigin().back(), width) &&
         loadsConsecutiveColumns(load, loop) &&
         isHostComputable(load.getView(), launch) &&
         !isWrittenIn(launch, load.getView()) &&
         planTma(view, getChunkType(load));
}

/// Fills a slot of `ring` with `tiles`, which are padded to whole atoms. The
/// MMA would ignore their signs, so this asserts that they have none.
static void storeAtoms(TileBuilder &b, Value ring, ValueRange tiles) {
  auto acquire = AcquireOp::create(b, ring);
  for (auto [tile, buffer] : llvm::zip(tiles, acquire.getBuffers())) {
    b.store(tile, buffer);
    RankedTensorType type = getTileType(tile.getType());
    int64_t rowCount = type.getDimSize(0);
    Coord padding = getPaddedShape(tile) - Coord(rowCount, 0);
    if (padding[0] == 0)
      continue;
    Value ones = arith::ConstantOp::create(
        b, DenseElementsAttr::get(type.clone(ArrayRef<int64_t>(padding)),
                                  b.getFloatAttr(type.getElementType(), 1)));
    StoreOp::create(b, ones, buffer,
                    ValueRange{b.createI32(rowCount), b.createI32(0)});
  }
  PublishOp::create(b, acquire.getSlot());
  for (Value tile : tiles)
    if (isa<Float8E4M3FNType>(getElementTypeOrSelf(tile)))
      assertScalesAreNotNegative(b, {b, tile}, "an operand");
}

/// Returns the chunks of `loads` that start at `firstColumn`, which pass
/// through a new ring of `depth` slots.
static SmallVector<Value> loadChunks(TileBuilder &b, ArrayRef<LoadOp> loads,
                                     Value firstColumn, int64_t depth) {
  Value ring = createOperandRing(
      loads.front(), llvm::map_to_vector(loads, [](LoadOp load) -> Type {
        return getChunkType(load);
      }));
  ring.getDefiningOp<RingOp>().setDepth(depth);
  auto acquire = AcquireOp::create(b, ring);
  for (auto [index, buffer] : llvm::enumerate(acquire.getBuffers())) {
    LoadOp load = loads[index];
    SmallVector<Value> origin = load.getOrigin();
    origin.back() = firstColumn;
    TmaLoadOp::create(b, load.getView(), origin, buffer, acquire.getSlot(),
                      canMulticast(load, getChunkType(load)));
  }
  PublishOp::create(b, acquire.getSlot(), Completion::Copies);
  auto wait = WaitOp::create(b, ring);
  SmallVector<Value> chunks = llvm::map_to_vector(
      wait.getBuffers(), [&](Value buffer) { return b.load(buffer); });
  ReleaseOp::create(b, wait.getSlot());
  return chunks;
}

/// In the first iteration of each chunk of `loads`, fills a slot of `ring` for
/// each of the chunk's iterations. The loads must have the same columns.
static void storeChunksAsAtoms(TileBuilder &b, Value ring,
                               ArrayRef<LoadOp> loads) {
  LoadOp first = loads.front();
  auto loop = cast<scf::ForOp>(first->getParentOp());
  int64_t width = first.getType().getDimSize(1),
          chunkWidth = getChunkType(first).getShape()[1],
          iterationCount = chunkWidth / width;
  ExprValue column(b, first.getOrigin().back()),
      inductionValue(b, loop.getInductionVar());
  // The loop may start and end within a chunk.
  ExprValue skippedCount = (column & (chunkWidth - 1)) / width;
  ExprValue remaining = ExprValue(b, loop.getUpperBound()) - inductionValue;
  ExprValue startsChunk =
      equals(skippedCount, 0) |
      equals(inductionValue, ExprValue(b, loop.getLowerBound()));
  b.createIf(startsChunk, [&] {
    // Four iterations last longer than a TMA load's latency.
    SmallVector<Value> chunks =
        loadChunks(b, loads, column & -chunkWidth, iterationCount >= 4 ? 1 : 2);
    for (int64_t index : llvm::seq(iterationCount)) {
      ExprValue distance = column.createConstant(double(index)) - skippedCount;
      auto extractColumns = [&](Value chunk) -> Value {
        RankedTensorType type = getTileType(chunk.getType());
        return ExtractOp::create(b, type.clone({type.getDimSize(0), width}),
                                 chunk, Coord(0, index * width));
      };
      b.createIf((distance >= 0) &
                     (distance * ExprValue(b, loop.getStep()) < remaining),
                 [&] {
                   storeAtoms(b, ring,
                              llvm::map_to_vector(chunks, extractColumns));
                 });
    }
  });
}

bool tilecore::isInTensorMemory(Value scales) {
  return llvm::all_of(getScaleAlternatives(scales), [](Value alternative) {
    auto load = alternative.getDefiningOp<LoadOp>();
    return load && load.getView().getType().isTmem();
  });
}

void tilecore::stagePlainScales(MmaOp mma) {
  // Scales share a ring if their chunks start at the same column, the key, or
  // if neither has chunks.
  llvm::MapVector<Value, SmallVector<OpOperand *, 2>> groups;
  for (OpOperand &use : mma->getOpOperands().drop_front(3)) {
    auto load = use.get().getDefiningOp<LoadOp>();
    if (!isInTensorMemory(use.get()))
      groups[load && isChunkedScaleLoad(load) ? load.getOrigin().back()
                                              : Value()]
          .push_back(&use);
  }
  for (auto &[column, uses] : groups) {
    SmallVector<Value> tiles;
    SmallVector<Type> types;
    for (OpOperand *use : uses) {
      tiles.push_back(use->get());
      types.push_back(getScaleBufferType(getElementTypeOrSelf(use->get()),
                                         getPaddedShape(use->get()),
                                         MemorySpace::Shared));
    }
    Value ring = createOperandRing(mma, types);
    TileBuilder b(mma);
    if (column)
      storeChunksAsAtoms(b, ring, llvm::map_to_vector(tiles, [](Value tile) {
                           return tile.getDefiningOp<LoadOp>();
                         }));
    else
      storeAtoms(b, ring, tiles);
    auto wait = WaitOp::create(b, ring);
    for (auto [use, buffer] : llvm::zip_equal(uses, copyScales(b, wait)))
      use->set(b.load(buffer, {},
                      Coord(getTileType(use->get().getType()).getShape())));
    b.setInsertionPointAfter(mma);
    ReleaseOp::create(b, wait.getSlot());
  }
}
