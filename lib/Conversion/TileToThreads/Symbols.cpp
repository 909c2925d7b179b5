//===- Symbols.cpp - Strings and external functions of a module -----------===//

#include "Symbols.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace tilecore;

/// Returns the symbol `name` of the module around `b`, after calling `create`
/// with a builder at the start of that module if there is no such symbol.
template <typename Function>
static auto getOrCreateSymbol(TileBuilder &b, StringRef name, Function create) {
  auto module = b.getBlock()->getParentOp()->getParentOfType<ModuleOp>();
  TileBuilder moduleBuilder(b.getUnknownLoc(), module.getBodyRegion());
  auto symbol = module.lookupSymbol<decltype(create(moduleBuilder))>(name);
  return symbol ? symbol : create(moduleBuilder);
}

std::string tilecore::makeSymbolName(StringRef prefix, StringRef text) {
  return prefix.str() + llvm::utohexstr(llvm::xxh3_64bits(text));
}

Value tilecore::getStringAddress(TileBuilder &b, StringRef text) {
  std::string name = makeSymbolName("tile_string_", text);
  auto global = getOrCreateSymbol(b, name, [&](TileBuilder &moduleBuilder) {
    return LLVM::GlobalOp::create(
        moduleBuilder, LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1),
        /*isConstant=*/true, LLVM::Linkage::Internal, name,
        b.getStringAttr(text.str() + '\0'), /*alignment=*/1, kGlobalSpace);
  });
  return LLVM::AddrSpaceCastOp::create(
      b, LLVM::LLVMPointerType::get(b.getContext()),
      LLVM::AddressOfOp::create(b, global));
}

LLVM::LLVMFuncOp tilecore::callExternal(TileBuilder &b, StringRef name,
                                        ValueRange arguments, Type resultType) {
  auto function = getOrCreateSymbol(b, name, [&](TileBuilder &moduleBuilder) {
    return LLVM::LLVMFuncOp::create(
        moduleBuilder, name,
        LLVM::LLVMFunctionType::get(
            resultType ? resultType : LLVM::LLVMVoidType::get(b.getContext()),
            llvm::to_vector(arguments.getTypes())));
  });
  LLVM::CallOp::create(b, function, arguments);
  return function;
}
