//===- AttentionOps.td - Attention at the tensor level --------------------===//

#ifndef TILECORE_DIALECT_ATTENTIONOPS_TD
#define TILECORE_DIALECT_ATTENTIONOPS_TD

include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "tilecore/Dialect/Types.td"

def Tile_Heads : TensorRankOf<[F16, BF16], [4]>;
def Tile_InputHeads : TensorRankOf<[F16, BF16, F8E4M3FN, F8E5M2], [4]>;
def Tile_HeadScales : Optional<TensorRankOf<[F32], [2]>>;
class Tile_Integers<int rank> : Optional<TensorRankOf<[I32], [rank]>>;

def Tile_AttentionOp : Tile_Op<"attention", [Pure, AttrSizedOperandSegments]> {
  let summary = "softmax(q * k^T * scale) * v, for each batch and head";
  let description = [{
    `q` and `out` are [batch, heads, queries, head_dim], and `k` and `v` are
    [batch, key heads, keys, head_dim]. The head dimension is static: up to 576
    for `q` and `k`, and up to 512 for `out`. If that of `v` is larger than that
    of `out`, only its leading columns are used, so that `k` can also be `v`.
    Head `h` uses key head `h / (heads / key heads)`. Each of `q`, `k` and `v`
    has the element type of `out`, or is fp8. The optional result `lse`,
    [batch, heads, queries], is each row's natural log-sum-exp. A row with no
    unmasked key gives 0, and an `lse` of -inf, or of its sink.

    A score is `q * k` times `scale` (by default 1 / sqrt(head_dim)). Then, in
    order:

    | Modifier | Effect |
    |---|---|
    | `softcap = c` | The score becomes `c * tanh(score / c)`. |
    | `score_mod` | The region maps (score, batch, head, query, key) to a new score. |
    | `causal` | Query `i` attends to keys up to `i + keys - queries`. |
    | `window = w` | With `causal`, it attends to only the last `w` of those. |
    | `mask_mod` | The region maps (batch, head, query, key) to whether the key is unmasked. |
    | `sinks` | [heads]: one more score in each row, which has no value. |
    | `dropout = p` | After the softmax, each probability becomes 0 with probability `p`, by a hash of `dropout_seed[0]`, batch, head, query and key. The others are divided by `1 - p`. |

    The regions take f32 and i32, hold `arith` and `math` ops, and can read
    other tensors with `tensor.extract`, where a negative index counts from the
    end. An index that is out of range for an unmasked query and key is an
    error, as is an invalid entry of a table below, if it is used.

    | Operand | Meaning |
    |---|---|
    | `kv_lengths` | [batch]: the key count of each batch, from 0 to the capacity of `k`. Rows of `k` and `v` past it are ignored. |
    | `page_table` | [batch, pages]: key `j` is row `j % size` of `k[table[batch, j / size]]`. The page size, dimension 2 of `k` and `v`, is static. Pages without an unmasked key are not read, and may be outside `k`. Requires `kv_lengths`. |
    | `q_offsets` | [sequences + 1], ascending, for a variable-length batch: `q` has one batch, in which sequence `s` has rows `offsets[s]` up to `offsets[s + 1]`. Everything else has `s` as the batch, and regions get positions within the sequence. Rows of no sequence have no keys. Requires `kv_offsets` or `kv_lengths`. |
    | `kv_offsets` | The same for `k` and `v`. Requires `q_offsets`. |
    | `q_scale`, `k_scale`, `v_scale` | [batch, key heads]: a factor of the elements of `q`, `k` or `v`. A dimension of 1 is broadcast. |
    | `block_counts`, `block_indices` | A block-sparse mask, [batch, heads, query blocks] and the same with a list as fourth dimension: each block of `block_size[0]` queries (a multiple of 64) attends to only its first `count` listed blocks, all different, of `block_size[1]` keys (a multiple of 16). A batch or head dimension of 1 is broadcast. Requires head dimensions of at most 256. |

    ```mlir
    %out = tile.attention %q, %k, %v {causal, softcap = 30.0 : f32}
        : (tensor<?x?x?x128xbf16>, tensor<?x?x?x128xbf16>, tensor<?x?x?x128xbf16>)
        -> tensor<?x?x?x128xbf16>
        mask_mod {
        ^bb0(%batch: i32, %head: i32, %query: i32, %key: i32):
          %other = arith.cmpi ne, %query, %key : i32
          tile.yield %other : i1
        }
    ```
  }];
  let arguments = (ins Tile_InputHeads:$q, Tile_InputHeads:$k, Tile_InputHeads:$v,
      Optional<TensorRankOf<[F32], [1]>>:$sinks,
      Tile_Integers<1>:$kv_lengths, Tile_Integers<2>:$page_table,
      Tile_Integers<1>:$q_offsets, Tile_Integers<1>:$kv_offsets,
      Tile_Integers<3>:$block_counts, Tile_Integers<4>:$block_indices,
      Tile_HeadScales:$q_scale, Tile_HeadScales:$k_scale, Tile_HeadScales:$v_scale,
      Optional<TensorRankOf<[I64], [1]>>:$dropout_seed,
      OptionalAttr<F32Attr>:$scale, OptionalAttr<F32Attr>:$softcap,
      UnitAttr:$causal,
      OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window,
      OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$block_size,
      OptionalAttr<F32Attr>:$dropout);
  let results = (outs Tile_Heads:$out, Optional<TensorRankOf<[F32], [3]>>:$lse);
  let regions = (region MaxSizedRegion<1>:$score_mod, MaxSizedRegion<1>:$mask_mod);
  let assemblyFormat = [{
    $q `,` $k `,` $v (`sinks` $sinks^)? (`kv_lengths` $kv_lengths^)?
    (`page_table` $page_table^)? (`q_offsets` $q_offsets^)?
    (`kv_offsets` $kv_offsets^)? (`block_counts` $block_counts^)?
    (`block_indices` $block_indices^)? (`q_scale` $q_scale^)?
    (`k_scale` $k_scale^)? (`v_scale` $v_scale^)?
    (`dropout_seed` $dropout_seed^)? attr-dict
    `:` functional-type(operands, results)
    (`score_mod` $score_mod^)? (`mask_mod` $mask_mod^)?
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let useCustomPropertiesEncoding = 1;
  let extraClassDeclaration = [{
    static constexpr int64_t kMaxHeadDim = 576, kMaxValueHeadDim = 512;
    int64_t getHeadDim();
    /// Returns the head dimension of `out`.
    int64_t getValueHeadDim();
    /// Returns `scale`, or its default.
    double getScoreScale();
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator]> {
  let summary = "The results of a `score_mod`, a `mask_mod` or a combiner";
  let description = [{
    ```mlir
    %out = tile.attention %q, %q, %q
        : (tensor<1x8x256x64xf16>, tensor<1x8x256x64xf16>, tensor<1x8x256x64xf16>)
        -> tensor<1x8x256x64xf16>
        score_mod {
        ^bb0(%score: f32, %batch: i32, %head: i32, %query: i32, %key: i32):
          %magnitude = math.absf %score : f32
          tile.yield %magnitude : f32
        }
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
  let hasVerifier = 1;
}

#endif // TILECORE_DIALECT_ATTENTIONOPS_TD
