//===- Interfaces.td - Op interfaces of the tile dialect ------------------===//

#ifndef TILECORE_DIALECT_INTERFACES_TD
#define TILECORE_DIALECT_INTERFACES_TD

include "mlir/IR/OpBase.td"

class Tile_OpInterface<string name> : OpInterface<name> {
  let cppNamespace = "::tilecore";
}

def Tile_MemoryAccessOpInterface : Tile_OpInterface<"MemoryAccessOpInterface"> {
  let description = [{
    An op that reads or writes the elements of views. Hazard analysis, alias
    checks and bounds guards see an op only through this interface.
  }];
  let methods = [
    InterfaceMethod<"Returns one entry for each view operand that is accessed.",
        "::llvm::SmallVector<::tilecore::Access, 3>", "getAccesses">,
  ];
}

def Tile_MmaOpInterface : Tile_OpInterface<"MmaOpInterface"> {
  let description = [{
    An op that computes `acc + a * b`, at the tile or the scheduled level. An
    `index` parameter is 0 for A and 1 for B.
  }];
  let methods = [
    InterfaceMethod<"Returns the MxK operand.",
        "::mlir::OpOperand &", "getAMutable">,
    InterfaceMethod<"Returns the KxN operand.",
        "::mlir::OpOperand &", "getBMutable">,
    InterfaceMethod<"Returns the MxN accumulator operand.",
        "::mlir::OpOperand &", "getAccMutable">,
    InterfaceMethod<"Returns the block scales of operand `index`, or null.",
        "::mlir::Value", "getScale", (ins "unsigned":$index), "",
        [{ return {}; }]>,
    InterfaceMethod<"Returns M, N and K, in values rather than bytes.",
        "::tilecore::MmaShape", "getShape">,
    InterfaceMethod<"Returns how a program waits for the result.",
        "::tilecore::MmaCompletion", "getCompletion", (ins), "",
        [{ return ::tilecore::MmaCompletion::Synchronous; }]>,
  ];
  let extraSharedClassDeclaration = [{
    /// Returns A if `index` is 0, and B if it is 1.
    ::mlir::OpOperand &getMultiplicand(unsigned index) {
      return index == 0 ? $_op.getAMutable() : $_op.getBMutable();
    }
    /// Returns 0 if `use` is A, 1 if it is B, and nullopt otherwise.
    std::optional<unsigned> findMultiplicandIndex(::mlir::OpOperand &use) {
      for (unsigned index : {0, 1})
        if (&use == &getMultiplicand(index))
          return index;
      return std::nullopt;
    }
    /// Returns the number format of operand `index`.
    ::tilecore::Format getOperandFormat(unsigned index) {
      return *::tilecore::getFormat(getMultiplicand(index).get().getType(),
                                    $_op.getAccMutable().get().getType());
    }
  }];
}

def Tile_AtomicOpInterface : Tile_OpInterface<"AtomicOpInterface"> {
  let description = [{
    An atomic update of global memory, whose result is the previous values.
  }];
  let methods = [
    InterfaceMethod<"Returns the update.", "::tilecore::AtomicKind", "getKind">,
    InterfaceMethod<"Returns the memory order.",
        "::tilecore::MemoryOrder", "getOrder">,
    InterfaceMethod<"Returns the memory scope.",
        "::tilecore::MemoryScope", "getScope">,
    InterfaceMethod<"Returns the tile of operands.", "::mlir::Value", "getValue">,
    InterfaceMethod<"Returns the tile that is compared with memory, or null.",
        "::mlir::Value", "getExpected">,
  ];
  let extraSharedClassDeclaration = [{
    bool isAcquire() {
      return $_op.getOrder() == ::tilecore::MemoryOrder::Acquire ||
             $_op.getOrder() == ::tilecore::MemoryOrder::AcquireRelease;
    }
    bool isRelease() {
      return $_op.getOrder() == ::tilecore::MemoryOrder::Release ||
             $_op.getOrder() == ::tilecore::MemoryOrder::AcquireRelease;
    }
  }];
}

def Tile_MemoryAccess : DeclareOpInterfaceMethods<Tile_MemoryAccessOpInterface>;

#endif // TILECORE_DIALECT_INTERFACES_TD
