//===- TileDialect.td - The tile dialect ----------------------------------===//

#ifndef TILECORE_DIALECT_TILEDIALECT_TD
#define TILECORE_DIALECT_TILEDIALECT_TD

include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tilecore";
  let summary = "Tiled tensor-core programs";
  let description = [{
    A program is a `func.func` that runs on the host. It takes and returns
    views of global memory, computes with integers, and holds `tile.launch`
    regions that run on the GPU.

    Inside a launch, a *tile* is a `tensor` of rank 2 with a static shape,
    distributed over the registers of the threads. `arith`, `math` and `scf`
    work on tiles and on scalars. Coordinates are `i32`.

    Ops at the *tile level* say what to compute and run on every target. Ops at
    the *scheduled level* name buffers, copy engines, barriers and
    instructions. Both can be mixed, and the compiler fills in only what a
    program leaves unspecified.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::func::FuncDialect",
    "::mlir::math::MathDialect",
    "::mlir::scf::SCFDialect",
  ];
  let discardableAttrs = (ins
    "::mlir::StringAttr":$target,
    "::tilecore::KernelAttr":$kernel,
    "::tilecore::OpScheduleAttr":$schedule,
    "::tilecore::SchedulerAttr":$scheduler,
    "::mlir::IntegerAttr":$replicas,
    "::mlir::IntegerAttr":$slice,
    "::mlir::IntegerAttr":$overlap,
    "::mlir::IntegerAttr":$scale_slots,
    "::mlir::UnitAttr":$retain,
    "::mlir::UnitAttr":$finite
  );
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
  private:
    void registerAttentionOps();
    void registerAttributes();
    void registerTypes();
  }];
  let hasConstantMaterializer = 1;
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

#endif // TILECORE_DIALECT_TILEDIALECT_TD
