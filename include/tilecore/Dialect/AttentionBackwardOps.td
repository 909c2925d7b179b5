//===- AttentionBackwardOps.td - The gradients of attention ---------------===//

#ifndef TILECORE_DIALECT_ATTENTIONBACKWARDOPS_TD
#define TILECORE_DIALECT_ATTENTIONBACKWARDOPS_TD

include "tilecore/Dialect/AttentionOps.td"

def Tile_HeadGradients : TensorRankOf<[F16, BF16], [4]>;
def Tile_RowStatistics : TensorRankOf<[F32], [3]>;

def Tile_AttentionBackwardOp
    : Tile_Op<"attention_backward", [Pure, AttrSizedOperandSegments]> {
  let summary = "The gradients of the operands of a `tile.attention`";
  let description = [{
    The region yields the result `out` of a `tile.attention`. That op is not
    executed: the operands `out` and `lse` are its results, and `out_gradient`
    and `lse_gradient` their gradients. Its tables and indices must be valid.

    The results are the gradients of `q`, `k` and `v`, and then in f32 those of
    `sinks`, if it has them, and of each of `captured`: float tensors that its
    `score_mod` reads. They have the same bits on every run.

    The probabilities are `exp(score - lse)`. An `lse` above 1024 in magnitude is
    too coarse for that, so its row's softmax is computed again.

    ```mlir
    %dq, %dk, %dv = tile.attention_backward %out, %lse, %out_gradient
        : (tensor<1x8x256x64xf16>, tensor<1x8x256xf32>, tensor<1x8x256x64xf16>)
        -> (tensor<1x8x256x64xf16>, tensor<1x8x256x64xf16>, tensor<1x8x256x64xf16>) {
      %forward = tile.attention %q, %k, %v {causal}
          : (tensor<1x8x256x64xf16>, tensor<1x8x256x64xf16>, tensor<1x8x256x64xf16>)
          -> tensor<1x8x256x64xf16>
      tile.yield %forward : tensor<1x8x256x64xf16>
    }
    ```
  }];
  let arguments = (ins Tile_HeadGradients:$out, Tile_RowStatistics:$lse,
      Tile_HeadGradients:$out_gradient,
      Optional<Tile_RowStatistics>:$lse_gradient,
      Variadic<Non0RankedTensorOf<[AnyFloat]>>:$captured);
  let results = (outs Tile_HeadGradients:$q_gradient,
      Tile_HeadGradients:$k_gradient, Tile_HeadGradients:$v_gradient,
      Variadic<RankedTensorOf<[F32]>>:$other_gradients);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $out `,` $lse `,` $out_gradient (`lse_gradient` $lse_gradient^)?
    (`captured` $captured^)? attr-dict `:` functional-type(operands, results)
    $body
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Returns the `tile.attention` whose result the region yields.
    ::tilecore::AttentionOp getForward();
    /// Returns, for each result, the tensor whose gradient it is.
    ::llvm::SmallVector<::mlir::Value> getDifferentiatedTensors();
  }];
}

#endif // TILECORE_DIALECT_ATTENTIONBACKWARDOPS_TD
