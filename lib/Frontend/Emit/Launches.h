//===- Launches.h - The launch that computes a tensor ---------------------===//

#ifndef TILECORE_FRONTEND_EMIT_LAUNCHES_H
#define TILECORE_FRONTEND_EMIT_LAUNCHES_H

#include "../Matmul/TileSelection.h"
#include "TileEmitter.h"

namespace tilecore {

class LaunchBuilder {
public:
  /// `views` has the view of each output over the plan's loops, or null for one
  /// that is scattered.
  LaunchBuilder(const LaunchPlan &plan, llvm::ArrayRef<mlir::Value> views,
                HostBuilder &host, TensorMaterializer &materializer,
                TileBuilder &b)
      : plan(plan), analysis(plan.analysis), result(views.front()), host(host),
        materializer(materializer), b(b), loops(plan.loops), views(views) {}

  /// Builds the launch of the plan, or a host-side dispatch among tile
  /// variants.
  void build(const Target &target, const TileRequest &request);

protected:
  llvm::SmallVector<mlir::Value> getSizes() const;
  TileEmitter createTileEmitter(mlir::ValueRange origin, Coord shape);
  void storeResultTile(TileEmitter &tile);
  /// Stores the full tile `value` to output `index`.
  void storeOutput(TileEmitter &tile, size_t index, ExprValue value);
  /// Returns the size of `loop`, clamped to [`minExtent`, `maxExtent`] and
  /// rounded up to a power of two.
  static int64_t getCoveringExtent(const Loop &loop, int64_t minExtent,
                                   int64_t maxExtent);

  /// The element count of a tile in a launch without MMAs.
  static constexpr int64_t kTileElements = 4096;

  const LaunchPlan &plan;
  const IndexAnalysis &analysis;
  /// The view of the first output.
  mlir::Value result;
  HostBuilder &host;
  TensorMaterializer &materializer;
  TileBuilder &b;
  llvm::SmallVector<Loop> loops;

private:
  void buildElementwise();
  void buildMatmuls(const Target &target, const TileRequest &request);
  void buildReductions(const Target &target, const TileRequest &request);
  void buildScanOrSort();

  llvm::ArrayRef<mlir::Value> views;
};

} // namespace tilecore

#endif // TILECORE_FRONTEND_EMIT_LAUNCHES_H
