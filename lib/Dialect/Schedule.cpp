//===- Schedule.cpp - Reading, writing and verifying schedules ------------===//

#include "tilecore/Dialect/Schedule.h"

#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/ScaleOffset.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace tilecore;

using EmitErrorFn = function_ref<InFlightDiagnostic()>;

/// Accepts 0, which leaves the field `name` unset.
static LogicalResult verifyRange(EmitErrorFn emitError, StringRef name,
                                 int64_t value, int64_t maximum) {
  if (value >= 0 && value <= maximum)
    return success();
  return emitError() << name << " must be from 1 to " << maximum << ", not "
                     << value;
}

LogicalResult ScheduleAttr::verify(EmitErrorFn emitError, int64_t warps,
                                   int64_t stages, int64_t cluster,
                                   int64_t group, BoolAttr, BoolAttr, BoolAttr,
                                   int64_t replicas, int64_t slices,
                                   WarpPartition, BoolAttr, ArrayAttr roles) {
  for (auto [name, value, maximum] : {std::tuple("warps", warps, 32),
                                      {"stages", stages, 64},
                                      {"cluster", cluster, 8},
                                      {"group", group, 1024},
                                      {"replicas", replicas, 4},
                                      {"slices", slices, 4}})
    if (failed(verifyRange(emitError, name, value, maximum)))
      return failure();
  if (replicas > 1 && slices > 1)
    return emitError() << "replicas = " << replicas
                       << " and slices = " << slices << " cannot both exceed 1";
  llvm::StringSet<> names;
  for (Attribute entry : roles ? roles.getValue() : ArrayRef<Attribute>()) {
    auto role = dyn_cast<RoleAttr>(entry);
    if (!role)
      return emitError() << "roles must hold #tile.role attributes, not "
                         << entry;
    if (!names.insert(role.getRoleName().getValue()).second)
      return emitError() << "roles has two entries named "
                         << role.getRoleName();
  }
  return success();
}

LogicalResult RoleAttr::verify(EmitErrorFn emitError, StringAttr, int64_t warps,
                               int64_t registers) {
  if (registers != 0 &&
      (registers < 24 || registers > 256 || registers % 8 != 0))
    return emitError() << "registers must be a multiple of 8 from 24 to 256, "
                          "not "
                       << registers;
  return verifyRange(emitError, "warps", warps, 32);
}

LogicalResult OpScheduleAttr::verify(EmitErrorFn emitError, StringAttr,
                                     std::optional<int64_t> stage,
                                     std::optional<int64_t>, BoolAttr,
                                     TransferEngine, int64_t subtile) {
  if (stage && (*stage < -63 || *stage > 1))
    return emitError() << "stage must be from -63 to 1, not " << *stage;
  if (subtile % 8 != 0)
    return emitError() << "subtile must be a multiple of 8, not " << subtile;
  return verifyRange(emitError, "subtile", subtile, 256);
}

/// Checks that each field of the schedule of `op` applies to its kind of op.
static LogicalResult verifyOpSchedule(Operation *op) {
  OpSchedule schedule = OpSchedule::get(op);
  bool isMma = isa<MmaOp, WgmmaOp, UmmaOp>(op);
  bool isLoad = isa<LoadOp, LoadScalesOp>(op), isStore = isa<StoreOp>(op);
  bool isGather = isa<GatherOp>(op);
  if (!isMma && !isLoad && !isStore && !isGather &&
      !isa<TmaLoadOp, AcquireOp, WaitOp>(op))
    return op->emitOpError(
        "cannot have a schedule; only loads, gathers, MMAs, stores, "
        "'tile.acquire' and 'tile.wait' can");
  int64_t stage = schedule.stage.value_or(0);
  using Rule = std::tuple<bool, StringRef, StringRef>;
  for (auto [isViolated, field, owners] :
       {Rule(stage < 0 && !isLoad && !isGather, "a negative 'stage'", "loads"),
        Rule(schedule.role && isGather, "'role'", "loads, MMAs and stores"),
        Rule(stage > 0 && !isMma, "a positive 'stage'", "MMAs"),
        Rule(schedule.order && !isMma, "'order'", "MMAs"),
        Rule(schedule.ordered && !isMma, "'ordered'", "MMAs"),
        Rule(schedule.engine != TransferEngine::Auto && !isLoad && !isStore,
             "'engine'", "loads and stores"),
        Rule(schedule.engine == TransferEngine::TmaPerWarp && !isStore,
             "the engine 'tma_per_warp'", "stores"),
        Rule(schedule.subtile != 0 && !isStore, "'subtile'", "stores")})
    if (isViolated)
      return op->emitOpError("has a schedule with ")
             << field << ", which applies only to " << owners;
  return success();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  Attribute value = attribute.getValue();
  auto reject = [&](StringRef requirement) {
    return op->emitOpError("has ") << attribute.getName() << " = " << value
                                   << ", but that must be " << requirement;
  };
  if (attribute.getName() == getScheduleAttrHelper().getName())
    return isa<OpScheduleAttr>(value) ? verifyOpSchedule(op)
                                      : reject("a #tile.op_schedule");
  if (attribute.getName() == getSchedulerAttrHelper().getName() &&
      !(isa<SchedulerAttr>(value) && isa<ForTilesOp>(op)))
    return reject("a #tile.scheduler, on a 'tile.for_tiles'");
  if (attribute.getName() == getReplicasAttrHelper().getName()) {
    auto count = dyn_cast<IntegerAttr>(value);
    if (!count || !count.getType().isSignlessInteger(64) || !isa<RoleOp>(op) ||
        count.getInt() < 1 || count.getInt() > 4)
      return reject("an i64 from 1 to 4, on a 'tile.role'");
  }
  if (attribute.getName() == getSliceAttrHelper().getName() &&
      !isa<IntegerAttr>(value))
    return reject("an integer");
  auto integer = dyn_cast<IntegerAttr>(value);
  int64_t number =
      integer && integer.getType().isSignlessInteger(64) ? integer.getInt() : 0;
  if (attribute.getName() == getOverlapAttrHelper().getName() &&
      (number < 1 || number > 128 || !isa<RingOp, AllocOp>(op)))
    return reject("an i64 from 1 to 128, on a 'tile.ring'");
  if (attribute.getName() == getScaleSlotsAttrHelper().getName() &&
      (number != 2 || !isa<RingOp>(op)))
    return reject("2, on a 'tile.ring'");
  if (auto mma = dyn_cast<UmmaOp>(op);
      attribute.getName() == kScaleOffsetAttrName &&
      !(isa<UnitAttr>(value) && mma && succeeded(mma.verifyInvariants()) &&
        mma.getBScale() &&
        mma.getShape().n + kHalfAtomRows <=
            mma.getBScale().getType().getShape()[0]))
    return reject("a unit attribute, on a 'tile.umma' whose 'b_scale' has at "
                  "least 64 more rows than B has columns");
  if (attribute.getName() == getRetainAttrHelper().getName() &&
      !(isa<UnitAttr>(value) && isa<PublishOp>(op) &&
        cast<PublishOp>(op).getAfter() == Completion::Threads))
    return reject("a unit attribute, on a 'tile.publish' without `after`");
  return success();
}

static TileDialect &getTileDialect(Operation *op) {
  return *op->getContext()->getLoadedDialect<TileDialect>();
}

LaunchSchedule LaunchSchedule::get(LaunchOp launch) {
  ScheduleAttr attr = launch.getScheduleAttr();
  if (!attr)
    return {};
  return {
      attr.getWarps(),     attr.getStages(),          attr.getCluster(),
      attr.getGroup(),     attr.getPersistent(),      attr.getLaunchControl(),
      attr.getPair(),      attr.getReplicas(),        attr.getSlices(),
      attr.getPartition(), attr.getDependentLaunch(), attr.getRoles()};
}

LogicalResult LaunchSchedule::setOn(LaunchOp launch) const {
  auto attr = ScheduleAttr::getChecked(
      [&] { return emitError(launch.getLoc()); }, launch.getContext(), warps,
      stages, cluster, group, persistent, launchControl, pair, replicas, slices,
      partition, dependentLaunch, roles);
  launch.setScheduleAttr(attr);
  return success(attr != nullptr);
}

ScheduleAttr LaunchOp::getScheduleOrEmpty() {
  if (ScheduleAttr schedule = getScheduleAttr())
    return schedule;
  return ScheduleAttr::get(getContext(), 0, 0, 0, 0, {}, {}, {}, 0, 0,
                           WarpPartition::Auto, {}, {});
}

OpSchedule OpSchedule::get(Operation *op) {
  OpScheduleAttr attr = getTileDialect(op).getScheduleAttrHelper().getAttr(op);
  if (!attr)
    return {};
  return {attr.getRole(),    attr.getStage(),  attr.getOrder(),
          attr.getOrdered(), attr.getEngine(), attr.getSubtile()};
}

void OpSchedule::setOn(Operation *op) const {
  auto helper = getTileDialect(op).getScheduleAttrHelper();
  if (*this == OpSchedule())
    op->removeDiscardableAttr(helper.getName());
  else
    helper.setAttr(op, OpScheduleAttr::get(op->getContext(), role, stage, order,
                                           ordered, engine, subtile));
}

bool tilecore::isPartitionedByRows(LaunchOp launch) {
  return LaunchSchedule::get(launch).partition == WarpPartition::Rows;
}

bool tilecore::isLoadedInPlace(Operation *op) {
  return isa<LoadOp>(op) &&
         OpSchedule::get(op).engine == TransferEngine::Threads;
}

bool tilecore::retainsSlot(Operation *op) {
  return getTileDialect(op).getRetainAttrHelper().isAttrPresent(op);
}

int64_t tilecore::getReplicaCount(RoleOp role) {
  IntegerAttr count =
      getTileDialect(role).getReplicasAttrHelper().getAttr(role);
  return count ? count.getInt() : 1;
}

SchedulerKind tilecore::getSchedulerKind(ForTilesOp loop) {
  if (SchedulerAttr attr =
          getTileDialect(loop).getSchedulerAttrHelper().getAttr(loop))
    return attr.getKind();
  auto launch = loop->getParentOfType<LaunchOp>();
  return launch.usesLaunchControl() ? SchedulerKind::LaunchControl
         : launch.isPersistent()    ? SchedulerKind::Persistent
                                    : SchedulerKind::Static;
}

void tilecore::setSchedulerKind(ForTilesOp loop, SchedulerKind kind) {
  getTileDialect(loop).getSchedulerAttrHelper().setAttr(
      loop, SchedulerAttr::get(loop.getContext(), kind));
}
