"""`tilecore.grouped_k_matmul`, and the other reduction that a grouped matmul's gradient needs."""

import functools
from collections.abc import Sequence
from typing import Any, TypeVar

from tilecore._language import builders
from tilecore._language.launch import Tiles
from tilecore._language.schedule import Schedule
from tilecore._language.tiles import zeros
from tilecore._language.types import DType, bf16, f16, f32, make_tensor_type
from tilecore._language.views import View, empty
from tilecore._ops.grouped_matmul import check_ranks, describe_indices
from tilecore._ops.kernel import kernel
from tilecore._ops.matmul import LoopNest, MatmulBase
from tilecore._ops.tensors import (
    MAX_CACHED_FUNCTIONS,
    Parameter,
    Tensor,
    TensorFunction,
    create_matmul_job,
    describe_array,
)
from tilecore._runtime.call import Call, Job
from tilecore._runtime.dispatch import dispatch

ArrayT = TypeVar("ArrayT")

_NAMES = ["a", "b", "out", "offsets", "a_gather", "b_gather"]
_SUM_WIDTH = 1024


def grouped_k_matmul(
    a: ArrayT,
    b: Any,
    offsets: Any,
    *,
    a_gather: Any = None,
    b_gather: Any = None,
    out: ArrayT | None = None,
    out_dtype: object = None,
    target: str | None = None,
    schedule: Schedule | None = None,
) -> ArrayT:
    """`a[rows].T @ b[rows]` for the rows from `offsets[g]` up to `offsets[g + 1]` of each group g.

    This is the gradient of the weights of `grouped_matmul`. For float16 or bfloat16 `a` [K, M] and
    `b` [K, N], the result is [groups, M, N], and has the same bits on every run.

    Args:
        offsets: int32 or int64 [groups + 1], ascending from at least 0 to at most K.
        a_gather, b_gather: int32 or int64 [K]. Row r of the operand is then its row `gather[r]`.
        out, out_dtype, target, schedule: As in `matmul`.
    """
    # The options of `matmul`, with no epilogue.
    options = "", out_dtype, False, schedule
    arguments = a, b, out, offsets, a_gather, b_gather
    result: ArrayT = dispatch(GROUPED_K_MATMUL, options, arguments, target)
    return result


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _create_function(parameters: tuple[Parameter, ...], out_dtype: DType) -> str:
    with TensorFunction("grouped_k_matmul", parameters) as function:
        operands: Any = function.values
        value = builders.grouped_k_matmul(**operands, results=[make_tensor_type(f32, 3)])
        return function.finish([function.emit_cast(Tensor(value, f32, "gmn"), out_dtype).value])


class GroupedKMatmul(MatmulBase):
    name = "grouped_k_matmul"
    names = _NAMES

    def prepare(self, call: Call, options: Sequence[Any]) -> Job:
        a, b = call.get_array(0), call.get_array(1)
        check_ranks(a=a.shape, b=b.shape)
        if a.dtype_name not in (f16.name, bf16.name) or b.dtype_name != a.dtype_name:
            raise TypeError(
                "a and b must both hold float16 or both bfloat16, "
                f"not {a.dtype_name} and {b.dtype_name}"
            )
        indices = describe_indices(call, _NAMES[3:])
        rows = [indices.get(f"{x.name}_gather", (None, x))[1] for x in (a, b)]
        if rows[0].shape[0] != rows[1].shape[0]:
            raise ValueError(
                f"{rows[0].name} has {rows[0].shape[0]} rows, "
                f"but {rows[1].name} has {rows[1].shape[0]}"
            )
        group_count = indices["offsets"][1].shape[0] - 1
        if group_count < 0:
            raise ValueError("offsets must have at least one entry")

        nest = LoopNest((group_count, a.shape[1], 1), (1, b.shape[1]))
        out = call.ensure_addressable(self.get_out(call, nest, options[1], a.dtype)[0], -1)
        matrices = [call.ensure_addressable(x, -1) for x in (a, b)]
        operands = [(describe_array(x.name, x, "kx"), x) for x in matrices] + [*indices.values()]
        parameters, arguments = zip(*operands, strict=True)
        mlir = _create_function(parameters, out.dtype)
        return create_matmul_job(mlir, arguments, out, self.format_compiler_options(options))


GROUPED_K_MATMUL = GroupedKMatmul()


@kernel
def sum_row_ranges(rows: View, order: View, ranges: View) -> View:
    """Row i of the result is the sum of `rows[order[ranges[i] : ranges[i + 1]]]`, in that order."""
    out = empty((ranges.shape[0] - 1, rows.shape[1]), rows.dtype)
    for i, j in Tiles(out.shape, (1, _SUM_WIDTH)):
        total = zeros((1, _SUM_WIDTH))
        for position in range(ranges[i], ranges[i + 1]):
            total += rows.load((order[position], j), (1, _SUM_WIDTH)).astype(f32)
        out.store((i, j), total)
    return out
