//===- LowerConversions.cpp - Moving tiles between threads ----------------===//

#include "PartialReductions.h"
#include "SplitReductions.h"
#include "tilecore/Transforms/LaunchPass.h"
#include "tilecore/Transforms/Utils.h"

#include "llvm/ADT/TypeSwitch.h"

namespace tilecore {
#define GEN_PASS_DEF_LOWERCONVERSIONS
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// All conversions of a role share one buffer per type.
using ScratchBuffers = DenseMap<std::pair<Operation *, Type>, Value>;

static Layout getRowMajorLayout(Coord shape) {
  return {Mode{shape[0], shape[1], Axis::Offset},
          Mode{shape[1], 1, Axis::Offset}};
}

namespace {
/// Computes the result of one op by storing tiles to a scratch buffer, and
/// loading them in another arrangement. Elements of i1 take a byte there.
class SharedMemoryExchange {
public:
  SharedMemoryExchange(Operation *op, ScratchBuffers &scratch)
      : b(op), op(op), scratch(scratch),
        type(cast<RankedTensorType>(op->getResultTypes()[0])),
        element(type.getElementType().isInteger(1) ? b.getI8Type()
                                                   : type.getElementType()) {}

  void lowerExtract(Value source, Coord origin) {
    replaceOp(load(storeSwizzled(source), origin));
  }
  void lowerInsert(InsertOp insert) {
    Value buffer = storeSwizzled(insert.getDestination());
    store(insert.getSource(), buffer, Coord(insert.getOrigin()));
    replaceOp(load(buffer));
  }
  void lowerReshape(ReshapeOp reshape) {
    Value buffer = storeRowMajor(reshape.getSource());
    replaceOp(load(AliasOp::create(
        b,
        ViewType::getLocal(element, getRowMajorLayout(getTileShape(reshape))),
        buffer)));
  }
  void lowerButterfly(ButterflyOp butterfly);
  /// Only the first replica executes an atomic, so the others need its result.
  void broadcastResult();

private:
  void store(Value tile, Value buffer, Coord origin = {});
  Value storeWithLayout(Value tile, const Layout &layout);
  Value storeSwizzled(Value tile);
  Value storeRowMajor(Value tile) {
    return storeWithLayout(tile, getRowMajorLayout(getTileShape(tile)));
  }
  Value load(Value buffer, Coord origin = {}) {
    Value tile = b.load(buffer, origin, Coord(type.getShape()));
    tile.setType(type.clone(element));
    return tile;
  }
  void replaceOp(Value loaded);

  TileBuilder b;
  Operation *op;
  ScratchBuffers &scratch;
  RankedTensorType type;
  Type element;
};
} // namespace

void SharedMemoryExchange::store(Value tile, Value buffer, Coord origin) {
  if (element != type.getElementType())
    tile = arith::ExtUIOp::create(b, getTileType(tile.getType()).clone(element),
                                  tile);
  StoreOp::create(b, tile, buffer,
                  ValueRange{b.createI32(origin[0]), b.createI32(origin[1])});
}

Value SharedMemoryExchange::storeWithLayout(Value tile, const Layout &layout) {
  auto bufferType = ViewType::getLocal(element, layout);
  Value &buffer = scratch[{op->getParentOfType<RoleOp>(), bufferType}];
  if (!buffer) {
    TileBuilder allocBuilder = getLaunchStartBuilder(op);
    buffer = AllocOp::create(allocBuilder, bufferType);
  }
  store(tile, buffer);
  return buffer;
}

Value SharedMemoryExchange::storeSwizzled(Value tile) {
  const Layout &layout = *getLayout(tile.getType());
  unsigned contiguousDim =
      layout.getThreadVectorWidth(0) > layout.getThreadVectorWidth(1) ? 0 : 1;
  return storeWithLayout(tile,
                         getSwizzledLayout(layout.getShape(), contiguousDim,
                                           getElementBytes(element)));
}

void SharedMemoryExchange::replaceOp(Value loaded) {
  if (element != type.getElementType())
    loaded = arith::TruncIOp::create(b, type, loaded);
  Coord shape = getTileShape(op->getOperand(0));
  emitRemark(op->getLoc()) << "a tile of " << shape[0] << "x" << shape[1]
                           << " changes layout through shared memory";
  op->getResult(0).replaceAllUsesWith(loaded);
  op->erase();
}

void SharedMemoryExchange::lowerButterfly(ButterflyOp butterfly) {
  Value buffer = storeRowMajor(butterfly.getSource());
  Type indexType = type.clone(b.getI32Type());
  std::array<Value, 2> indices{IotaOp::create(b, indexType, 0),
                               IotaOp::create(b, indexType, 1)};
  Value &index = indices[butterfly.getDim()];
  index = b.apply<arith::XOrIOp>(
      index,
      SplatOp::create(b, indexType, b.createI32(int64_t(butterfly.getMask()))));
  replaceOp(GatherOp::create(b, type.clone(element), buffer, indices));
}

void SharedMemoryExchange::broadcastResult() {
  Value result = op->getResult(0);
  auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
  b.setInsertionPointAfter(op);
  Value loaded = load(storeSwizzled(result));
  for (OpOperand *use : uses)
    use->set(loaded);
}

/// Moves the elements of `op` through shared memory, unless each stays within
/// its warp in a way that `tile-distribute` supports.
static void lowerRearrangement(Operation *op, ScratchBuffers &scratch) {
  const Layout &from = *getLayout(op->getOperandTypes()[0]),
               &to = *getLayout(op->getResultTypes()[0]);
  auto contains = [](const Layout &whole, const Layout &part, Coord origin) {
    return matchRegisters(whole, part,
                          [&](Coord element) { return element + origin; })
        .has_value();
  };
  SharedMemoryExchange exchange(op, scratch);
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ConvertLayoutOp conversion) {
        // A lane exchange supports elements of up to 32 bits.
        if (!contains(from, to, {}) &&
            (getElementBytes(conversion.getType()) > 4 ||
             !matchLaneExchange(from, to)))
          exchange.lowerExtract(conversion.getSource(), {});
      })
      .Case([&](ExtractOp extract) {
        if (Coord origin(extract.getOrigin()); !contains(from, to, origin))
          exchange.lowerExtract(extract.getSource(), origin);
      })
      .Case([&](InsertOp insert) {
        if (!contains(to, from, Coord(insert.getOrigin())))
          exchange.lowerInsert(insert);
      })
      .Case([&](ReshapeOp reshape) {
        if (from.reshapeTo(to.getShape()) != to)
          exchange.lowerReshape(reshape);
      })
      .Case([&](ButterflyOp butterfly) {
        if (from.locateElement(Coord::along(
                butterfly.getDim(), int64_t(butterfly.getMask())))[Axis::Warp])
          exchange.lowerButterfly(butterfly);
      })
      .Default([&](Operation *atomic) {
        if (!atomic->use_empty() && !to.getReplicas().empty())
          exchange.broadcastResult();
      });
}

namespace {
struct LowerConversionsPass
    : LaunchPass<tilecore::impl::LowerConversionsBase<LowerConversionsPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &target) override {
    llvm::for_each(collectOps<scf::ForOp>(launch), deferCrossLaneReductions);
    splitReductionsAcrossWarps(launch, target);
    for (ReduceOp reduce : collectOps<ReduceOp>(launch))
      if (target.hasTmemLoadReduction &&
          reduce.getKind() == ReduceKind::MaxNumber)
        sinkReductionIntoBranch(reduce);
    ScratchBuffers scratch;
    for (Operation *op : collectOps<Operation *>(launch)) {
      if (!isa<ConvertLayoutOp, ExtractOp, InsertOp, ReshapeOp, ButterflyOp,
               AtomicOpInterface>(op))
        continue;
      if (!getLayout(op->getOperandTypes()[0]) ||
          !getLayout(op->getResultTypes()[0]))
        return op->emitOpError("has no layout; run tile-assign-layouts first");
      lowerRearrangement(op, scratch);
    }
    return success();
  }
};
} // namespace
