//===- TileDialect.cpp - The tile dialect ---------------------------------===//

#include "tilecore/Dialect/TileDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/FoldInterfaces.h"
#include "tilecore/Dialect/GatherOps.h"
#include "tilecore/Dialect/QuantizedOps.h"
#include "tilecore/Dialect/SchedulerOps.h"

using namespace mlir;
using namespace tilecore;

#include "tilecore/Dialect/TileDialect.cpp.inc"

/// The results of `tile.acquire` and `tile.wait` follow from the ring's type.
static ParseResult parseRingResults(OpAsmParser &parser, Type &ring, Type &slot,
                                    SmallVectorImpl<Type> &buffers) {
  RingType type;
  if (parser.parseType(type))
    return failure();
  ring = type;
  slot = SlotType::get(parser.getContext());
  llvm::append_range(buffers, type.getBuffers());
  return success();
}

static void printRingResults(OpAsmPrinter &printer, Operation *, Type ring,
                             Type, TypeRange) {
  printer << ring;
}

#define GET_OP_CLASSES
#include "tilecore/Dialect/Ops.cpp.inc"

namespace {
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &os) const override {
    if (!isa<LayoutAttr>(attribute))
      return AliasResult::NoAlias;
    os << "layout";
    return AliasResult::FinalAlias;
  }
};

/// Materializes constant tiles in the launch or role whose threads hold them.
struct ConstantPlacement : DialectFoldInterface {
  using DialectFoldInterface::DialectFoldInterface;

  bool shouldMaterializeInto(Region *region) const override {
    return isa<LaunchOp, RoleOp>(region->getParentOp());
  }
};
} // namespace

void TileDialect::initialize() {
  registerAttributes();
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "tilecore/Dialect/Ops.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "tilecore/Dialect/GatherOps.cpp.inc"
      >();
  addOperations<DequantizeGroupsOp, QuantizedMatmulOp>();
  addOperations<StreamKRangeOp>();
  registerAttentionOps();
  addInterfaces<Aliases, ConstantPlacement>();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location location) {
  return arith::ConstantOp::materialize(builder, value, type, location);
}
