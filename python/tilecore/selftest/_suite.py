"""The cases of the self-test, at their full sizes."""

from tilecore._cases.attention import (
    Attention,
    BlockSparseAttention,
    PagedAttention,
    VarlenAttention,
)
from tilecore._cases.case import Case
from tilecore._cases.grouped_matmul import GroupedMatmul, WeightGradient
from tilecore._cases.matmul import BiasRelu, Matmul
from tilecore._cases.scaled_matmul import BlockScaled, Fp8, PackedWeights, Weights

_CUBE = 4096, 4096, 4096
_FEW_ROWS = 16, 8192, 4096
_EXPERTS = 4096, 1408, 2048, 16, "random"
# The batch size, heads, key heads, queries and keys.
_PREFILL = 1, 16, 16, 4096, 4096
_DECODE = 8, 32, 8, 1, 4096

# In the order of importance, as the time limit can end the list early.
CASES: list[Case] = [
    Matmul(*_CUBE),
    Attention(*_PREFILL),
    Fp8(*_CUBE),
    Attention(*_DECODE),
    Weights(*_FEW_ROWS),
    Attention(*_PREFILL, causal=True),
    Attention(*_PREFILL, 64, causal=True),
    Attention(*_PREFILL, 256),
    Matmul(*_CUBE, "nn", "float16"),
    Matmul(*_CUBE, "tn"),
    Matmul(*_CUBE, "tt"),
    Matmul(*_FEW_ROWS),
    Matmul(2047, 2049, 2051),
    BiasRelu(8192, 3072, 768),
    Matmul(*_CUBE, dtype="int8"),
    Matmul(*_CUBE, dtype="float32"),
    Fp8(*_CUBE, "row"),
    Fp8(*_CUBE, "block"),
    BlockScaled(*_CUBE, "mxfp8"),
    BlockScaled(*_CUBE, "mxfp4", packed=True),
    BlockScaled(*_CUBE, "nvfp4", packed=True),
    GroupedMatmul(*_EXPERTS),
    GroupedMatmul(*_EXPERTS, format="fp8", gathers=True),
    WeightGradient(*_EXPERTS),
    PackedWeights(*_FEW_ROWS),
    PackedWeights(*_CUBE, "mxfp4"),
    PackedWeights(*_CUBE, fp8=True),
    PackedWeights(*_FEW_ROWS, "int8"),
    Attention(*_PREFILL, causal=True, window=1024),
    Attention(*_PREFILL, causal=True, softcap=30.0),
    Attention(1, 16, 16, 2048, 2048, causal=True, alibi=True),
    PagedAttention(*_DECODE),
    VarlenAttention(*_PREFILL),
    BlockSparseAttention(*_PREFILL),
]
