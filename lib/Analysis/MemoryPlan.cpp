//===- MemoryPlan.cpp - Shared and tensor memory offsets ------------------===//

#include "tilecore/Analysis/MemoryPlan.h"
#include "tilecore/Dialect/QuantizedOps.h"

#include "tilecore/Analysis/FixedOffsets.h"
#include "tilecore/Analysis/Rings.h"
#include "tilecore/Dialect/Schedule.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace tilecore;

static bool isTmem(Type type) {
  auto view = dyn_cast<ViewType>(type);
  return view && view.isTmem();
}

static int64_t getAlignment(Type type) {
  auto view = dyn_cast<ViewType>(type);
  return view ? view.getBufferAlignment() : MemoryPlan::kBarrierBytes;
}

int64_t tilecore::getBufferStride(Type type) {
  auto view = dyn_cast<ViewType>(type);
  return view ? view.getBufferSize() : MemoryPlan::kBarrierBytes;
}

int64_t tilecore::getSlotOverlap(Operation *op) {
  IntegerAttr overlap =
      TileDialect::OverlapAttrHelper(op->getContext()).getAttr(op);
  return overlap ? overlap.getInt() : 0;
}

int64_t tilecore::getBufferCount(RingOp ring, Type type) {
  IntegerAttr slots =
      TileDialect::ScaleSlotsAttrHelper(ring.getContext()).getAttr(ring);
  return slots && isTmem(type) ? slots.getInt()
                               : int64_t(ring.getDepth().value_or(1));
}

RoleOp tilecore::findReplicatedOwner(AllocOp alloc) {
  if (alloc->use_empty())
    return {};
  auto role = alloc->user_begin()->getParentOfType<RoleOp>();
  if (!role || getReplicaCount(role) == 1 ||
      role.getOps<ForTilesOp>().empty() ||
      !llvm::all_of(alloc->getUsers(),
                    [&](Operation *user) { return role->isAncestor(user); }))
    return {};
  return role;
}

ViewType MemoryPlan::getResponseType(MLIRContext *context) {
  return ViewType::getLocal(IntegerType::get(context, 32),
                            getSwizzledLayout({1, 4}, 1, 4));
}

MemoryPlan::MemoryPlan(LaunchOp launch) : launch(launch) {
  // `tile-lower-tile-loops` will allocate these.
  if (launch.usesLaunchControl() && !launch.getBlocks())
    items = {
        {launch, getResponseType(launch.getContext()), kResponseCount},
        {launch, BarrierType::get(launch.getContext()), 2 * kResponseCount}};
  launch.walk([&](Operation *op) {
    if (auto buffers = dyn_cast<AllocOp>(op)) {
      RoleOp owner = findReplicatedOwner(buffers);
      items.push_back(
          {op, buffers.getType(),
           owner ? getReplicaCount(owner) : int64_t(buffers.getCount())});
    } else if (auto barriers = dyn_cast<BarrierAllocOp>(op)) {
      items.push_back({op, barriers.getType(), int64_t(barriers.getCount())});
    } else if (auto ring = dyn_cast<RingOp>(op)) {
      auto depth = int64_t(getMemoryOwner(ring).getDepth().value_or(1));
      if (!ring.getAlias())
        for (auto [index, buffer] :
             llvm::enumerate(ring.getType().getBuffers()))
          items.push_back({op, buffer, getBufferCount(ring, buffer), index});
      if (RingUse use(ring); !use.isLocal())
        items.push_back({op, BarrierType::get(op->getContext()),
                         use.reacquiresReleasedSlots() ? depth : 2 * depth});
    }
  });
  // Descending alignment leaves no padding.
  llvm::stable_sort(items, [](const Item &lhs, const Item &rhs) {
    return getAlignment(lhs.type) > getAlignment(rhs.type);
  });
  for (Item &item : items) {
    item.size = item.count * getBufferStride(item.type) -
                (isTmem(item.type) ? getSlotOverlap(item.owner) : 0);
    if (std::optional<int64_t> offset =
            getFixedOffset(item.owner, item.index)) {
      item.offset = *offset;
      sharedBytes = std::max(sharedBytes, item.offset + item.size);
    }
  }
  for (Item &item : items) {
    if (getFixedOffset(item.owner, item.index))
      continue;
    int64_t &used = isTmem(item.type) ? tmemColumns : sharedBytes;
    if (!isTmem(item.type))
      used = int64_t(llvm::alignTo(used, getAlignment(item.type)));
    item.offset = used;
    used += item.size;
  }
  usedTmemColumns = tmemColumns;
  if (tmemColumns != 0) {
    tmemColumns = int64_t(llvm::PowerOf2Ceil(tmemColumns));
    sharedBytes += 4;
  }
}

bool MemoryPlan::fits(const Target &target) const {
  return sharedBytes <= target.sharedBytes && tmemColumns <= target.tmemColumns;
}

static StringRef getMmaOperandName(MmaOpInterface mma, OpOperand &use) {
  if (std::optional<unsigned> index = mma.findMultiplicandIndex(use))
    return index == 0 ? "A" : "B";
  if (&use == &mma.getAccMutable())
    return "accumulator";
  return use.get() == mma.getScale(0) ? "A's scales" : "B's scales";
}

/// Returns the name of the MMA operand that `buffer` holds, or an empty string.
static StringRef findOperandName(LaunchOp launch, Value buffer) {
  for (Access access : findAccesses(launch, buffer)) {
    OpOperand *use = access.operand;
    if (auto copy = dyn_cast<CopyScalesOp>(access.getOp());
        copy && access.getType().isShared())
      return findOperandName(launch, copy.getDestination());
    if (isa<LoadOp>(access.getOp()) && !access.getOp()->use_empty())
      use = &*access.getOp()->use_begin();
    if (auto mma = dyn_cast<MmaOpInterface>(use->getOwner()))
      return getMmaOperandName(mma, *use);
    if (isDequantization(use->getOwner()))
      return "quantized";
    if (isa<TmaStoreOp, StoreOp>(use->getOwner()) &&
        (isa<TmaStoreOp>(use->getOwner()) || use != access.operand))
      return "result";
  }
  return "";
}

static StringRef getPurpose(LaunchOp launch, const MemoryPlan::Item &item) {
  if (isa<BarrierType>(item.type))
    return "barriers";
  if (item.type == MemoryPlan::getResponseType(launch.getContext()))
    return "responses";
  SmallVector<Value> buffers = item.owner->getResults();
  for (Operation *user : item.owner->getUsers())
    if (isa<AcquireOp, WaitOp>(user))
      buffers.push_back(user->getResult(1 + item.index));
  for (Value buffer : buffers)
    if (StringRef name = findOperandName(launch, buffer); !name.empty())
      return name;
  return "other";
}

void MemoryPlan::report(const Target &target) const {
  // Buffers of one purpose and size share a line.
  using Field = std::pair<StringRef, int64_t>;
  std::array<llvm::MapVector<Field, int64_t>, 2> spaces;
  for (const Item &item : items)
    spaces[isTmem(item.type)][{getPurpose(launch, item),
                               getBufferStride(item.type)}] += item.count;
  for (const Item &item : items)
    if (int64_t overlap = getSlotOverlap(item.owner);
        overlap != 0 && isTmem(item.type))
      ++spaces[1][{"overlap", -overlap}];
  std::string text = llvm::formatv("shared memory: {0} of {1} bytes",
                                   sharedBytes, target.sharedBytes);
  for (auto [tmem, fields] : llvm::enumerate(spaces)) {
    int64_t used = 0;
    std::string lines;
    for (auto [field, count] : fields) {
      used += count * field.second;
      lines +=
          llvm::formatv("\n  {0,7}  {1,-15} {2} x {3}", count * field.second,
                        field.first, count, field.second);
    }
    if (tmem != 0 && used != 0)
      text += llvm::formatv("\ntensor memory: {0} of {1} columns", used,
                            target.tmemColumns);
    text += lines;
  }
  emitRemark(launch->getLoc(), text);
}

LogicalResult MemoryPlan::verify(const Target &target) const {
  if (fits(target))
    return success();
  bool tmem = tmemColumns > target.tmemColumns;
  StringRef unit = tmem ? " columns" : " bytes";
  InFlightDiagnostic error = emitError(launch->getLoc());
  error << "the launch needs " << (tmem ? tmemColumns : sharedBytes) << unit
        << (tmem ? " of tensor memory" : " of shared memory") << ", but "
        << target.name << " has "
        << (tmem ? target.tmemColumns : target.sharedBytes) << "; ";
  auto overrun = llvm::filter_to_vector(
      items, [&](const Item &item) { return isTmem(item.type) == tmem; });
  const Item &largest =
      *llvm::max_element(overrun, [](const Item &lhs, const Item &rhs) {
        return lhs.size < rhs.size;
      });
  error << "use smaller tiles" << (largest.count > 1 ? " or fewer stages" : "")
        << ", above all for " << largest.count << " x " << largest.type;
  for (const Item &item : overrun)
    error.attachNote(item.owner->getLoc())
        << item.size << unit << " for " << item.count << " x " << item.type
        << " (" << getPurpose(launch, item) << ")";
  return error;
}
