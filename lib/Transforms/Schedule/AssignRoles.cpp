//===- AssignRoles.cpp - Warp specialization ------------------------------===//

#include "Projection.h"
#include "RoleContents.h"
#include "tilecore/Transforms/LaunchPass.h"

namespace tilecore {
#define GEN_PASS_DEF_ASSIGNROLES
#include "tilecore/Transforms/Passes.h.inc"
} // namespace tilecore

using namespace mlir;
using namespace tilecore;

/// Returns the contents of each role in `table`, or fails with an error.
static FailureOr<SmallVector<RoleContents, 4>>
partitionOps(LaunchOp launch, ArrayRef<RoleAttr> table) {
  auto groups = groupOpsByRole(launch);
  SmallVector<RoleContents, 4> roles(1);
  DenseSet<Operation *> assignedOps;
  for (RoleAttr role : table.drop_front()) {
    auto contents = findRoleContents(launch, groups[role.getRoleName()]);
    if (!contents)
      return emitError(launch.getLoc(), "cannot form the role ")
             << role.getRoleName() << ": " << contents.error();
    sendInputsThroughRings(*contents);
    for (Operation *op : contents->ops)
      if (!assignedOps.insert(op).second)
        return op->emitOpError("is required by the role ")
               << role.getRoleName() << " and by an earlier one";
    roles.push_back(std::move(*contents));
  }
  launch.walk([&](Operation *op) {
    setScheduleField(op, &OpSchedule::role, {});
    if (op->getNumRegions() == 0 && !wouldOpBeTriviallyDead(op) &&
        !op->hasTrait<OpTrait::IsTerminator>() && !assignedOps.contains(op))
      roles.front().ops.insert(op);
  });
  return roles;
}

/// Replaces the compute role, which is first in `table` and `roles`, by one for
/// each of `sliceCount` slices.
static void divideComputeRole(SmallVectorImpl<RoleAttr> &table,
                              SmallVectorImpl<RoleContents> &roles,
                              int64_t sliceCount) {
  RoleAttr compute = table.front();
  MLIRContext *context = compute.getContext();
  for (int64_t slice : llvm::seq<int64_t>(1, sliceCount)) {
    table.insert(
        table.begin() + slice,
        RoleAttr::get(context,
                      StringAttr::get(context, kComputeRoleName + Twine(slice)),
                      compute.getWarps(), compute.getRegisters()));
    roles.insert(roles.begin() + slice, RoleContents());
  }
  TileDialect::SliceAttrHelper helper(context);
  for (Operation *op : roles.front().ops.takeVector()) {
    IntegerAttr slice = helper.getAttr(op);
    roles[slice ? uint64_t(slice.getInt()) % sliceCount : 0].ops.insert(op);
  }
}

static void removeSliceAttributes(LaunchOp launch) {
  StringAttr name = TileDialect::SliceAttrHelper(launch.getContext()).getName();
  launch.walk([&](Operation *op) { op->removeDiscardableAttr(name); });
}

/// Returns the ops in `launch` that compute the bounds of its tile loop, which
/// must be the same values in every role.
static SmallVector<Operation *> findBoundOps(LaunchOp launch) {
  SmallVector<Operation *> ops;
  for (ForTilesOp loop : launch.getOps<ForTilesOp>())
    for (Value source : collectDependencies(loop.getBounds()))
      if (Operation *op = source.getDefiningOp();
          op && op->getParentOp() == launch)
        ops.push_back(op);
  return ops;
}

namespace {
struct AssignRolesPass
    : LaunchPass<tilecore::impl::AssignRolesBase<AssignRolesPass>> {
  LogicalResult runOnLaunch(LaunchOp launch, const Target &) override {
    LaunchSchedule schedule = LaunchSchedule::get(launch);
    if (getRoles(launch) || !schedule.roles || schedule.roles.empty()) {
      removeSliceAttributes(launch);
      return success();
    }
    auto table = llvm::to_vector(schedule.roles.getAsRange<RoleAttr>());
    if (table.front().getRoleName() != kComputeRoleName ||
        llvm::any_of(table, [](RoleAttr role) { return role.getWarps() == 0; }))
      return launch.emitOpError("needs tile-choose-schedule{scope=roles} to "
                                "complete its table of roles first");
    FailureOr<SmallVector<RoleContents, 4>> contents =
        partitionOps(launch, table);
    if (failed(contents))
      return failure();
    if (schedule.slices > 1)
      divideComputeRole(table, *contents, schedule.slices);
    removeSliceAttributes(launch);

    Block *body = launch.getBody();
    SmallVector<Operation *> ops = collectOps<Operation *>(launch);
    for (Operation *op : llvm::reverse(ops))
      if (isAllocation(op))
        op->moveBefore(body, body->begin());
    SmallVector<Operation *> boundOps = findBoundOps(launch);
    TileBuilder b(launch.getLoc(), body, body->end());
    auto roles = RolesOp::create(b);
    Block *roleList = b.createBlock(&roles.getRegion());
    for (auto [entry, content] : llvm::zip_equal(table, *contents)) {
      b.setInsertionPointToEnd(roleList);
      int64_t registers = entry.getRegisters();
      auto role = RoleOp::create(
          b, entry.getRoleName().getValue(), entry.getWarps(),
          registers ? b.getI64IntegerAttr(registers) : IntegerAttr(),
          content.solo);
      if (entry == table.front() && schedule.replicas > 1)
        TileDialect::ReplicasAttrHelper(&getContext())
            .setAttr(role, b.getI64IntegerAttr(schedule.replicas));
      b.createBlock(&role.getRegion());
      Projection(launch, content.ops.getArrayRef(), boundOps)
          .cloneBlock(b, *body);
    }
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
      if (&op != roles && !isAllocation(&op) &&
          !llvm::is_contained(boundOps, &op))
        op.erase();
    // The `tile.role` ops now hold these.
    schedule.roles = {};
    schedule.replicas = schedule.slices = 0;
    return schedule.setOn(launch);
  }
};
} // namespace
