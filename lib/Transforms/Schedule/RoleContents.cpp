//===- RoleContents.cpp - The ops that a role executes --------------------===//

#include "RoleContents.h"

#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Transforms/Assertions.h"

#include <format>
#include <set>

using namespace mlir;
using namespace tilecore;

using ErrorMessage = std::optional<std::string>;

static std::string getQuotedName(Operation *op) {
  return "'" + op->getName().getStringRef().str() + "'";
}

/// Returns the acquire or wait that gives the buffer of `access`, or null.
static Operation *findSlotOp(const Access &access) {
  Operation *op = getRootView(access.getView()).getDefiningOp();
  return isa_and_present<AcquireOp, WaitOp>(op) ? op : nullptr;
}

/// Adds the ops of every ring endpoint that `ops` use, transitively.
static void addEndpoints(OpSet &ops) {
  std::set<std::pair<Operation *, bool>> visited;
  auto addEndpoint = [&](Operation *slotOp) {
    bool isProducer = isa<AcquireOp>(slotOp);
    if (!visited.insert({getRing(slotOp), isProducer}).second)
      return;
    RingUse use(getRing(slotOp));
    ops.insert_range((isProducer ? use.producer : use.consumer).getOps());
  };
  for (size_t i = 0; i < ops.size(); ++i) {
    Operation *op = ops[i];
    if (isa<AcquireOp, WaitOp>(op))
      addEndpoint(op);
    for (const Access &access : getAccesses(op))
      if (Operation *slotOp = findSlotOp(access))
        addEndpoint(slotOp);
  }
}

/// Only rings order an engine's accesses with those of other roles.
static ErrorMessage checkSoloOp(Operation *op) {
  if (isa<PublishOp, ReleaseOp>(op) && getCompletion(op) == Completion::Threads)
    return std::format("{} waits for threads, not for copies or MMAs",
                       getQuotedName(op));
  for (const Access &access : getAccesses(op)) {
    if (!access.isAsync && !access.isIndexed())
      return std::format("{} needs all threads, but shares a ring endpoint "
                         "with an asynchronous op",
                         getQuotedName(op));
    if (!findSlotOp(access) && (access.isWrite || !access.getType().isGlobal()))
      return std::format("{} accesses a buffer that is not in a ring",
                         getQuotedName(op));
  }
  return std::nullopt;
}

/// Returns true if `op` derives the condition of an assertion from a tile.
static bool isAssertedCondition(Operation *op) {
  return isa<AnyOp, arith::XOrIOp>(op) && isUsedOnlyByAssertions(op);
}

/// Adds the users of the tiles and scalars of `ops`, their assertions, and all
/// accesses to memory that `ops` access outside rings and that `launch` writes.
static ErrorMessage addDependents(LaunchOp launch, OpSet &ops) {
  for (size_t i = 0; i < ops.size(); ++i) {
    Operation *op = ops[i];
    if (op->getNumRegions() != 0 || isa<scf::YieldOp, scf::ConditionOp, UmmaOp,
                                        WgmmaOp, PendingOp, TiledMmaOp>(op))
      return std::format("{} depends on it, and cannot leave the compute role",
                         getQuotedName(op));
    for (Value result : op->getResults())
      if (getTileType(result.getType()) ||
          (result.getType().isIntOrIndexOrFloat() && !isAssertedCondition(op)))
        ops.insert_range(result.getUsers());
    // Each role gets its own copy of a branch.
    if (isAssertedCondition(op))
      ops.insert_range(
          llvm::make_filter_range(op->getUsers(), [](Operation *user) {
            return user->getNumRegions() == 0;
          }));
    for (const Access &access : getAccesses(op)) {
      Operation *slotOp = findSlotOp(access);
      if (slotOp && !ops.contains(slotOp))
        return std::format("{} depends on it, and accesses a ring slot of "
                           "another role",
                           getQuotedName(op));
      if (!slotOp && isWrittenIn(launch, access.getView()))
        for (const Access &other : findAccesses(launch, access.getView()))
          ops.insert(other.getOp());
    }
  }
  return std::nullopt;
}

/// Finds the tiles that the role cannot recompute. A broadcast of one joins the
/// role, as its source is smaller.
static void findInputs(LaunchOp launch, RoleContents &contents) {
  OpSet &ops = contents.ops;
  auto isUnavailable = [&](Value source) {
    auto load = source.getDefiningOp<LoadOp>();
    return source.getDefiningOp<WgmmaOp>() ||
           (load && !ops.contains(load) &&
            (!load.getView().getType().isGlobal() ||
             isWrittenIn(launch, load.getView())));
  };
  for (size_t i = 0; i < ops.size(); ++i) {
    for (OpOperand &operand : ops[i]->getOpOperands()) {
      Value tile = operand.get();
      if (!getTileType(tile.getType()) || ops.contains(tile.getDefiningOp()) ||
          llvm::none_of(collectDependencies(tile), isUnavailable))
        continue;
      if (tile.getDefiningOp<BroadcastOp>() && tile.hasOneUse())
        ops.insert(tile.getDefiningOp());
      else
        contents.inputs.push_back(&operand);
    }
  }
}

/// Checks that a role of `ops` can recompute the scalars that it needs, and
/// that no atomic of the compute role would have to order its accesses.
static ErrorMessage checkIndependence(LaunchOp launch, const OpSet &ops) {
  SmallVector<Value> inputs;
  for (Operation *op : ops) {
    if (llvm::any_of(getAccesses(op),
                     [&](const Access &access) {
                       return access.getType().isGlobal() &&
                              isWrittenIn(launch, access.getView());
                     }) &&
        synchronizesBlocks(launch))
      return std::format("{} accesses memory that atomics order",
                         getQuotedName(op));
    for (Operation *scope = op; scope != launch; scope = scope->getParentOp()) {
      if (auto loop = dyn_cast<scf::WhileOp>(scope))
        inputs.push_back(loop.getConditionOp().getCondition());
      else
        llvm::append_range(
            inputs, scope->getOperands().drop_back(
                        isa<scf::ForOp>(scope) ? scope->getNumResults() : 0));
    }
  }
  for (Value source : collectDependencies(inputs))
    if (Operation *op = source.getDefiningOp();
        op && !ops.contains(op) &&
        (isa<ItemOp>(op) || readsMutableElements(op)))
      return std::format("it depends on {} in the compute role",
                         getQuotedName(op));
  return std::nullopt;
}

std::expected<RoleContents, std::string>
tilecore::findRoleContents(LaunchOp launch, ArrayRef<Operation *> seeds) {
  RoleContents contents;
  contents.ops.insert_range(seeds);
  addEndpoints(contents.ops);
  contents.solo =
      llvm::any_of(contents.ops,
                   llvm::IsaPred<TmaLoadOp, UmmaOp, CopyScalesOp>) &&
      llvm::none_of(contents.ops, isGatherCopy);
  if (contents.solo) {
    for (Operation *op : contents.ops)
      if (ErrorMessage error = checkSoloOp(op))
        return std::unexpected(*error);
  } else if (ErrorMessage error = addDependents(launch, contents.ops)) {
    return std::unexpected(*error);
  }
  if (ErrorMessage error = checkIndependence(launch, contents.ops))
    return std::unexpected(*error);
  if (contents.solo)
    return contents;
  findInputs(launch, contents);
  for (OpOperand *input : contents.inputs)
    if (RankedTensorType type = getTileType(input->get().getType());
        type.getElementType().isInteger(1) || type.getEncoding())
      return std::unexpected(
          std::format("{} needs a tile of i1 or with a fixed layout from the "
                      "compute role",
                      getQuotedName(input->getOwner())));
  return contents;
}

llvm::MapVector<StringAttr, SmallVector<Operation *>>
tilecore::groupOpsByRole(LaunchOp launch) {
  llvm::MapVector<StringAttr, SmallVector<Operation *>> groups;
  launch.walk([&](Operation *op) {
    if (StringAttr role = OpSchedule::get(op).role;
        role && role != kComputeRoleName)
      groups[role].push_back(op);
  });
  return groups;
}

void tilecore::sendInputsThroughRings(RoleContents &contents) {
  DenseMap<Type, Value> rings;
  DenseMap<Value, Value> receivedTiles;
  for (OpOperand *input : contents.inputs) {
    Value tile = input->get();
    Value &received = receivedTiles[tile];
    if (!received) {
      auto type = cast<RankedTensorType>(tile.getType());
      TileBuilder b = getLaunchStartBuilder(input->getOwner());
      Value &ring = rings[type];
      if (!ring) {
        Type buffer = ViewType::getLocal(
            type.getElementType(), getSwizzledLayout(Coord(type.getShape()), 1,
                                                     getElementBytes(type)));
        ring = RingOp::create(b, RingType::get(b.getContext(), buffer),
                              IntegerAttr());
      }
      b.setInsertionPointAfterValue(tile);
      auto acquire = AcquireOp::create(b, ring);
      b.store(tile, acquire.getBuffers().front());
      PublishOp::create(b, acquire.getSlot());
      auto wait = WaitOp::create(b, ring);
      received = b.load(wait.getBuffers().front());
      contents.ops.insert_range(
          std::array<Operation *, 3>{wait, received.getDefiningOp(),
                                     ReleaseOp::create(b, wait.getSlot())});
    }
    input->set(received);
  }
}
