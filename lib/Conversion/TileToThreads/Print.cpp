//===- Print.cpp - Lowering of tile.print ---------------------------------===//

#include "Print.h"
#include "Symbols.h"

using namespace mlir;
using namespace tilecore;

static std::string getFormat(PrintOp op, bool hasTile) {
  std::string format = hasTile ? "block %lld [%lld, %lld] " : "block %lld ";
  for (char character : op.getLabel())
    format.append(character == '%' ? 2 : 1, character);
  // These precisions distinguish all values.
  for (Value value : op.getValues()) {
    Type element = getElementTypeOrSelf(value);
    format += element.isInteger() ? " %lld"
              : element.isF64()   ? " %.17g"
                                  : " %.9g";
  }
  return format + "\n";
}

static Value widenToWord(ThreadBuilder &b, Value scalar) {
  Type type = scalar.getType(), word = b.getI64Type();
  if (type.isFloat() && type.getIntOrFloatBitWidth() < 32)
    scalar = arith::ExtFOp::create(b, b.getF32Type(), scalar);
  if (scalar.getType().isF32())
    scalar = arith::ExtFOp::create(b, b.getF64Type(), scalar);
  if (type.isFloat() || type == word)
    return b.pack(scalar, word);
  if (type.isInteger(1))
    return arith::ExtUIOp::create(b, word, scalar);
  return arith::ExtSIOp::create(b, word, scalar);
}

static void lowerPrint(ThreadBuilder &b, PrintOp op, Operands<PrintOp> in,
                       PrintfEmitter emitPrintf) {
  Layout layout = getBlockedLayout(
      {1, 1}, 1, 1, {b.kernel.target.warpSize, b.warpRange.warps});
  bool hasTile = false;
  for (Type type : llvm::make_filter_range(op->getOperandTypes(), getLayout)) {
    layout = *getLayout(type);
    hasTile = true;
  }
  std::string format = getFormat(op, hasTile);
  b.createIf(b.isFirstReplica(layout), [&] {
    Value block = IdOp::create(b, IdKind::Block);
    std::array<Value, 2> thread = b.getThreadElement(layout);
    for (int64_t index : llvm::seq(layout.getExtent(Axis::Register))) {
      Values arguments{block};
      if (hasTile)
        arguments.append(
            b.offsetOrigin(thread, layout.getElementInRegister(index)));
      for (ValueRange registers : in.getValues())
        arguments.push_back(registers[registers.size() == 1 ? 0 : index]);
      for (Value &argument : arguments)
        argument = widenToWord(b, argument);
      emitPrintf(b, format, arguments);
    }
  });
}

void tilecore::addPrintLowering(Lowerings &lowerings,
                                PrintfEmitter emitPrintf) {
  lowerings.add<PrintOp>(
      [emitPrintf](ThreadBuilder &b, PrintOp op, Operands<PrintOp> in) {
        lowerPrint(b, op, in, emitPrintf);
        return Values();
      });
}

void tilecore::emitVprintf(ThreadBuilder &b, StringRef format,
                           ValueRange arguments) {
  auto kernel = b.getBlock()->getParentOp()->getParentOfType<func::FuncOp>();
  TileBuilder entry(&kernel.front().front());
  Value buffer = LLVM::AllocaOp::create(
      entry, LLVM::LLVMPointerType::get(b.getContext()), b.getI64Type(),
      entry.createI32(std::ssize(arguments)), /*alignment=*/8);
  for (auto [index, argument] : llvm::enumerate(arguments))
    LLVM::StoreOp::create(b, argument, b.addBytes(buffer, 8 * int64_t(index)));
  callExternal(b, "vprintf", {getStringAddress(b, format), buffer},
               b.getI32Type());
}
