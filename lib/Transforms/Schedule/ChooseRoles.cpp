//===- ChooseRoles.cpp - Default roles and register budgets ---------------===//

#include "../Select/StageScales.h"
#include "ChooseSchedule.h"
#include "RoleContents.h"
#include "tilecore/Dialect/GatherOps.h"

using namespace mlir;
using namespace tilecore;

namespace {
/// An entry of the table of roles.
struct RolePlan {
  StringAttr name;
  bool solo = false;
  int64_t warps = 1;
  /// The budget that applies if the launch sets budgets.
  int64_t registers = 0;
};
} // namespace

/// Gives `ops` the role `name`, unless that is infeasible, the program has
/// given one of them a role, or they would receive more than columns. Returns
/// true if it did.
static bool tryAssignRole(LaunchOp launch, ArrayRef<Operation *> ops,
                          StringRef name) {
  if (ops.empty())
    return false;
  auto contents = findRoleContents(launch, ops);
  if (!contents ||
      llvm::any_of(contents->ops,
                   [](Operation *op) { return OpSchedule::get(op).role; }) ||
      llvm::any_of(contents->inputs, [](OpOperand *input) {
        return getTileType(input->get().getType()).getDimSize(1) != 1;
      }))
    return false;
  for (Operation *op : ops)
    setScheduleField(op, &OpSchedule::role,
                     StringAttr::get(launch.getContext(), name));
  return true;
}

/// Returns true if the consumer of `ring` only copies shared memory, which
/// threads have filled, to global memory that nothing else accesses.
static bool isStoreQueue(LaunchOp launch, const RingUse &ring) {
  auto isThreadEndpoint = [](const RingEndpoint &endpoint, auto isExpectedOp) {
    return endpoint.completion == Completion::Threads &&
           !endpoint.accesses.empty() &&
           llvm::all_of(endpoint.accesses, [&](const Access &access) {
             return access.getType().isShared() && isExpectedOp(access.getOp());
           });
  };
  OpSet stores;
  auto isStoredLoad = [&](Operation *op) {
    auto store = isa<LoadOp>(op) && op->hasOneUse()
                     ? dyn_cast<StoreOp>(*op->user_begin())
                     : StoreOp();
    return store && store.getView().getType().isGlobal() &&
           !getLayout(store.getValue().getType()) && stores.insert(store);
  };
  return isThreadEndpoint(ring.producer, llvm::IsaPred<StoreOp>) &&
         isThreadEndpoint(ring.consumer, isStoredLoad) &&
         llvm::all_of(stores, [&](Operation *store) {
           return llvm::all_of(
               findAccesses(launch, cast<StoreOp>(store).getView()),
               [&](const Access &use) { return stores.contains(use.getOp()); });
         });
}

/// If the producer of `ring` only rearranges block scales that it loads, in a
/// loop, returns its acquires and those loads. Otherwise returns an empty list.
static SmallVector<Operation *> findScaleRearrangement(const RingUse &ring) {
  SmallVector<Operation *> ops = ring.producer.acquireOps;
  if (!isThreadScaleRing(ring))
    return {};
  for (const Access &access : ring.producer.accesses) {
    Operation *source = access.tile ? access.tile.getDefiningOp() : nullptr;
    if (auto extract = dyn_cast_if_present<ExtractOp>(source))
      source = extract.getSource().getDefiningOp();
    if (!isa_and_present<LoadOp, arith::ConstantOp>(source))
      return {};
    if (isa<LoadOp>(source))
      ops.push_back(source);
  }
  return ops;
}

/// Gives a role each to TMA loads and gather copies, to tcgen05 MMAs, to the
/// rearrangement of their scales, to in-place updates of their accumulators,
/// and to copies from a ring to global memory.
static void assignDefaultRoles(LaunchOp launch) {
  auto rings = llvm::map_to_vector<2>(
      collectOps<RingOp>(launch), [](RingOp ring) { return RingUse(ring); });
  for (const RingUse &ring : rings)
    if (ring.producer.completion == Completion::Copies &&
        !ring.producer.hasAccessBy<AsyncCopyOp>() &&
        lookupTarget(launch)->hasTma())
      tryAssignRole(launch, ring.producer.acquireOps, "load");
  int64_t warps = getBlockWarps(launch);
  if (groupOpsByRole(launch).empty())
    return;

  SmallVector<Operation *> mmas;
  launch.walk([&](UmmaOp mma) { mmas.push_back(mma); });
  bool hasMmaRole = tryAssignRole(launch, mmas, "mma") ||
                    llvm::any_of(mmas, [](Operation *mma) {
                      StringAttr role = OpSchedule::get(mma).role;
                      return role && role != kComputeRoleName;
                    });
  // With more warps, each would have too few registers.
  LaunchSchedule schedule = LaunchSchedule::get(launch);
  bool hasWarpsForScales =
      warps * std::max<int64_t>({schedule.replicas, schedule.slices, 1}) <=
      2 * kWarpsPerGroup;
  SmallVector<Operation *> updates;
  for (const RingUse &ring : rings) {
    if (ring.hasTmemBuffer() && ring.producer.hasAccessBy<LoadOp>() &&
        ring.producer.hasAccessBy<StoreOp>())
      updates.append(ring.producer.acquireOps);
    if (hasMmaRole && hasWarpsForScales)
      tryAssignRole(launch, findScaleRearrangement(ring), kScaleRoleName);
    if (!hasMmaRole && warps <= 2 * kWarpsPerGroup &&
        isStoreQueue(launch, ring))
      tryAssignRole(launch, ring.consumer.acquireOps, "store");
  }
  // Slices overlap their own updates with each other's MMAs.
  if (hasMmaRole && warps == kWarpsPerGroup && schedule.slices <= 1)
    tryAssignRole(launch, updates, "correction");
}

/// Returns the most registers of a thread that the wgmmas of one block of
/// `launch` take for their accumulators and operands.
static int64_t countWgmmaRegisters(LaunchOp launch) {
  DenseMap<Block *, int64_t> bytes;
  int64_t maxBytes = 0;
  launch.walk([&](WgmmaOp mma) {
    int64_t &total = bytes[mma->getBlock()];
    total += mma.getShape().m * mma.getShape().n * 4;
    if (auto a = dyn_cast<RankedTensorType>(mma.getA().getType()))
      total += a.getNumElements() * getElementBytes(a);
    maxBytes = std::max(maxBytes, total);
  });
  return maxBytes / 4 / 32 / getBlockWarps(launch);
}

/// Returns the default size of the role `name`, which has `contents`.
static RolePlan planRole(LaunchOp launch, StringAttr name,
                         const RoleContents &contents, int64_t computeWarps) {
  if (llvm::any_of(contents.ops, llvm::IsaPred<UmmaOp>))
    return {name, true, 1, computeWarps > kWarpsPerGroup ? 72 : 80};
  // The segments of an operand each have their own coordinates.
  constexpr int64_t kMaxSegmentLoads = 24;
  if (computeWarps <= 2 * kWarpsPerGroup &&
      llvm::count_if(contents.ops, [](Operation *op) {
        auto load = dyn_cast<TmaLoadOp>(op);
        return load && load.getBuffer().getDefiningOp<AliasOp>();
      }) > kMaxSegmentLoads)
    return {name, true, 1, 56};
  // ptxas serializes wgmmas that leave a budget of 232 too few registers.
  constexpr int64_t kMaxWgmmaRegisters = 216;
  if (contents.solo && computeWarps == 2 * kWarpsPerGroup &&
      countWgmmaRegisters(launch) > kMaxWgmmaRegisters)
    return {name, true, 1, 24};
  // Three warpgroups or more need all the registers that loads can spare.
  if (contents.solo)
    return {name, true, 1, computeWarps > 2 * kWarpsPerGroup ? 32 : 40};
  // A gather keeps an address, or an index and its prefetch, for each row.
  int64_t rowsPerThread = 0;
  for (Operation *op : llvm::make_filter_range(contents.ops, isGatherCopy))
    rowsPerThread += getRowIndexLayout(op, {.warps = kWarpsPerGroup})
                         .getExtent(Axis::Register);
  if (rowsPerThread != 0)
    return {name, false, kWarpsPerGroup,
            std::min<int64_t>(40 + 8 * llvm::divideCeilSigned(rowsPerThread, 4),
                              120)};
  bool accessesTmem = llvm::any_of(contents.ops, [](Operation *op) {
    return llvm::any_of(getAccesses(op), [](const Access &access) {
      return access.getType().isTmem();
    });
  });
  // A further warpgroup would leave ptxas too few registers for a wide wgmma.
  return accessesTmem ? RolePlan{name, false, kWarpsPerGroup, 152}
                      : RolePlan{name, false, 2, 56};
}

/// Gives the compute role, which is first, the registers that the others do not
/// need, if that is more than an even share. Returns true if it did.
static bool budgetRegisters(MutableArrayRef<RolePlan> roles, int64_t replicas) {
  constexpr int64_t kMaxRegisters = 240;
  RolePlan &compute = roles.front();
  int64_t computeWarps = compute.warps * replicas;
  int64_t warps = computeWarps, paddedWarps = computeWarps, reserved = 0;
  for (const RolePlan &role : roles.drop_front()) {
    int64_t padded = role.solo
                         ? int64_t(llvm::alignTo(role.warps, kWarpsPerGroup))
                         : role.warps;
    warps += role.warps;
    paddedWarps += padded;
    reserved += padded * role.registers;
  }
  // Only whole warpgroups can have budgets.
  if (compute.registers == 0) {
    int64_t budget =
        std::min((getLaunchRegisters(paddedWarps) * paddedWarps - reserved) /
                     computeWarps / 8 * 8,
                 kMaxRegisters);
    if (llvm::any_of(roles,
                     [](const RolePlan &role) {
                       return !role.solo && role.warps % kWarpsPerGroup != 0;
                     }) ||
        paddedWarps * 32 > kMaxBlockThreads ||
        getLaunchRegisters(warps) >= budget)
      return false;
    compute.registers = budget;
  }
  for (RolePlan &role : roles)
    if (role.solo)
      role.warps = int64_t(llvm::alignTo(role.warps, kWarpsPerGroup));
  return true;
}

/// Returns a plan for the compute role, and for each feasible role that an op
/// names. The ops of the other roles return to the compute role.
static SmallVector<RolePlan> planRoles(LaunchOp launch, const Target &target,
                                       int64_t replicas) {
  int64_t warps = getBlockWarps(launch);
  SmallVector<RolePlan> roles{
      {StringAttr::get(launch.getContext(), kComputeRoleName), false, warps}};
  for (auto &[name, ops] : groupOpsByRole(launch)) {
    auto contents = findRoleContents(launch, ops);
    if (!target.hasTma())
      contents = std::unexpected(target.name.str() + " has no mbarriers");
    if (contents) {
      roles.push_back(planRole(launch, name, *contents, warps * replicas));
      continue;
    }
    emitRemark(ops.front()->getLoc(), "cannot form the role ")
        << name << ": " << contents.error();
    for (Operation *op : ops)
      setScheduleField(op, &OpSchedule::role, {});
  }
  // Whole warpgroups come first, so that they start at a multiple of 4 warps.
  llvm::stable_sort(MutableArrayRef(roles).drop_front(),
                    [](const RolePlan &lhs, const RolePlan &rhs) {
                      return std::pair(lhs.warps, lhs.registers) >
                             std::pair(rhs.warps, rhs.registers);
                    });
  return roles;
}

/// Returns true if the compute role uses a ring that all slices share. It then
/// cannot be divided among them, as a ring has one consumer.
static bool computesWithSharedRing(LaunchOp launch) {
  DenseSet<Operation *> assignedOps;
  for (auto &[name, ops] : groupOpsByRole(launch))
    assignedOps.insert_range(findRoleContents(launch, ops)->ops);
  TileDialect::SliceAttrHelper helper(launch.getContext());
  return llvm::any_of(collectOps<Operation *>(launch), [&](Operation *op) {
    return getRing(op) && !helper.isAttrPresent(op) &&
           !assignedOps.contains(op);
  });
}

LogicalResult tilecore::chooseRoles(LaunchOp launch, const Target &target) {
  if (getRoles(launch))
    return success();
  LaunchSchedule schedule = LaunchSchedule::get(launch);
  auto getCopyCount = [&] {
    return std::max<int64_t>({schedule.replicas, schedule.slices, 1});
  };
  if ((getBlockWarps(launch) * getCopyCount() + kWarpsPerGroup) * 32 <=
      kMaxBlockThreads)
    assignDefaultRoles(launch);
  SmallVector<RolePlan> roles = planRoles(launch, target, getCopyCount());
  if (schedule.slices > 1 &&
      (roles.size() == 1 || computesWithSharedRing(launch))) {
    emitRemark(launch.getLoc(), "one role computes all ")
        << schedule.slices
        << " slices, as their loads and MMAs have no roles of their own";
    schedule.slices = 0;
  }
  if (roles.size() == 1) {
    if (schedule.replicas > 1)
      emitRemark(launch.getLoc(), "ignores replicas = ")
          << schedule.replicas << ", as no other role feeds the compute role";
    schedule.replicas = 0;
    schedule.roles = {};
    return schedule.setOn(launch);
  }

  for (Attribute entry :
       schedule.roles ? schedule.roles.getValue() : ArrayRef<Attribute>()) {
    auto requested = cast<RoleAttr>(entry);
    auto *role = llvm::find_if(roles, [&](const RolePlan &plan) {
      return plan.name == requested.getRoleName();
    });
    if (role == roles.end()) {
      emitRemark(launch.getLoc(), "no op has the role ")
          << requested.getRoleName();
      continue;
    }
    if (requested.getWarps() != 0 && role != roles.begin())
      role->warps = requested.getWarps();
    if (requested.getRegisters() != 0)
      role->registers = requested.getRegisters();
  }
  bool hasBudgets = budgetRegisters(roles, getCopyCount());
  schedule.roles = ArrayAttr::get(
      launch.getContext(),
      llvm::map_to_vector(roles, [&](const RolePlan &role) -> Attribute {
        return RoleAttr::get(launch.getContext(), role.name, role.warps,
                             hasBudgets ? role.registers : 0);
      }));
  return schedule.setOn(launch);
}
