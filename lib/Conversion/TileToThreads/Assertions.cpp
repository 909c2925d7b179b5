//===- Assertions.cpp - Lowering of cf.assert in kernels ------------------===//

#include "Assertions.h"
#include "Symbols.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "tilecore/Conversion/Passes.h"

using namespace mlir;
using namespace tilecore;

void tilecore::emitAssertFail(TileBuilder &b, const AssertionReport &report) {
  callExternal(b, "__assertfail",
               {getStringAddress(b, report.message),
                getStringAddress(b, report.file), b.createI32(report.line),
                getStringAddress(b, "tilecore"),
                arith::ConstantIntOp::create(b, /*value=*/1, /*width=*/64)});
}

void tilecore::emitTrap(TileBuilder &b, const AssertionReport &report) {
  std::string text = report.message.str();
  if (!report.file.empty())
    text += ("\n  at " + report.file + ":" + Twine(report.line)).str();
  callExternal(b, makeSymbolName("tile_trap_", text), {})
      .setPassthroughAttr(
          b.getArrayAttr(b.getStrArrayAttr({kTrapMessageAttrName, text})));
}

void tilecore::lowerAssertions(func::FuncOp kernel,
                               AssertionFailureEmitter emitFailure) {
  for (cf::AssertOp op : collectOps<cf::AssertOp>(kernel)) {
    AssertionReport report{op.getMsg()};
    if (auto location = op.getLoc()->findInstanceOf<FileLineColRange>()) {
      report.file = location.getFilename();
      report.line = location.getStartLine();
    }
    TileBuilder b(op);
    b.createIf(b.apply<arith::XOrIOp>(op.getArg(), -1),
               [&] { emitFailure(b, report); });
    op.erase();
  }
}
