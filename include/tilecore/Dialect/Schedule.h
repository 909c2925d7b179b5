//===- Schedule.h - Reading and writing schedules -------------------------===//

#ifndef TILECORE_DIALECT_SCHEDULE_H
#define TILECORE_DIALECT_SCHEDULE_H

#include "tilecore/Dialect/TileDialect.h"

namespace tilecore {

/// The fields of a launch's `#tile.schedule`. Zero and null mean unset.
struct LaunchSchedule {
  int64_t warps = 0, stages = 0, cluster = 0, group = 0;
  mlir::BoolAttr persistent, launchControl, pair;
  int64_t replicas = 0, slices = 0;
  WarpPartition partition = WarpPartition::Auto;
  mlir::BoolAttr dependentLaunch;
  mlir::ArrayAttr roles;

  static LaunchSchedule get(LaunchOp launch);
  /// Emits an error and fails if a field is out of range.
  mlir::LogicalResult setOn(LaunchOp launch) const;
};

/// The fields of an op's `#tile.op_schedule`.
struct OpSchedule {
  mlir::StringAttr role;
  std::optional<int64_t> stage, order;
  mlir::BoolAttr ordered;
  TransferEngine engine = TransferEngine::Auto;
  int64_t subtile = 0;

  static OpSchedule get(mlir::Operation *op);
  /// Removes the attribute if no field is set.
  void setOn(mlir::Operation *op) const;
  bool operator==(const OpSchedule &) const = default;
};

/// Sets one field of the schedule of `op`, and keeps the others.
template <typename T>
void setScheduleField(mlir::Operation *op, T OpSchedule::*field,
                      std::type_identity_t<T> value) {
  OpSchedule schedule = OpSchedule::get(op);
  schedule.*field = value;
  schedule.setOn(op);
}

/// The role of the ops that name none.
inline constexpr llvm::StringLiteral kComputeRoleName = "compute";

/// Returns true if each warp of `launch` holds whole rows of its accumulators.
bool isPartitionedByRows(LaunchOp launch);

/// Returns true if `op` is a load that reads its view without a copy or a ring.
bool isLoadedInPlace(mlir::Operation *op);

/// Returns true if `op` is a `tile.publish` after which the producer keeps its
/// slot.
bool retainsSlot(mlir::Operation *op);

/// Returns the number of copies of `role`, each of which has its `warps`.
int64_t getReplicaCount(RoleOp role);

/// Returns the scheduler that `loop` names, or else the one that the fields
/// `persistent` and `launch_control` of its launch select.
SchedulerKind getSchedulerKind(ForTilesOp loop);
void setSchedulerKind(ForTilesOp loop, SchedulerKind kind);

} // namespace tilecore

#endif // TILECORE_DIALECT_SCHEDULE_H
