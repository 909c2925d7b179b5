//===- DerivativeOps.td - Derivatives of scalar functions -----------------===//

#ifndef TILECORE_DIALECT_DERIVATIVEOPS_TD
#define TILECORE_DIALECT_DERIVATIVEOPS_TD

include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_DerivativeOp : Tile_Op<"derivative", [Pure]> {
  let summary = "Backpropagates through a scalar function, at the tensor level";
  let description = [{
    Returns `gradient` times the derivative of the region at `argument`. The
    region takes one float, yields an f32, and consists of `arith` and `math`
    ops on scalars. The values that it uses from outside are constants. Where it
    has no derivative, the rules are those of PyTorch.

    In the body of a `linalg.generic`, it gives the gradient of an epilogue.

    ```mlir
    %slope = tile.derivative at %scalar : f32 times %scalar {
    ^bb0(%argument: f32):
      %result = math.tanh %argument : f32
      tile.yield %result : f32
    }
    ```
  }];
  let arguments = (ins AnyFloat:$argument, F32:$gradient);
  let results = (outs F32:$result);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat =
      "`at` $argument `:` type($argument) `times` $gradient $body attr-dict";
  let hasRegionVerifier = 1;
}

#endif // TILECORE_DIALECT_DERIVATIVEOPS_TD
