"""`tilecore.grouped_matmul`: describes the operands as one `tile.grouped_matmul`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from tilecore._language import builders
from tilecore._language.regions import trace_function
from tilecore._language.schedule import Schedule
from tilecore._language.tiles import Tile
from tilecore._language.types import E2M1, DType, bf16, f16, f32, i32, i64, make_tensor_type
from tilecore._ops.formats import Format, Quantized, QuantizedIntegers
from tilecore._ops.matmul import EPILOGUE, LoopNest, MatmulBase, describe_captured, emit_epilogue
from tilecore._ops.scaled_matmul import (
    Options,
    ScaledOperand,
    check_operands,
    choose_result_dtype,
    permute_activations,
    split_scale_layout,
    unpack_quantized,
)
from tilecore._ops.tensors import (
    MAX_CACHED_FUNCTIONS,
    Parameter,
    Tensor,
    TensorFunction,
    create_matmul_job,
    describe_array,
)
from tilecore._runtime.arrays import Array
from tilecore._runtime.call import Call, Job
from tilecore._runtime.dispatch import dispatch

ArrayT = TypeVar("ArrayT")

# The arguments before the arrays of the epilogue, and the op's operand for each.
OPERANDS = {
    "x": "a",
    "weights": "b",
    "out": None,
    "offsets": "offsets",
    "gather": "gather",
    "scatter": "scatter",
    "bias": "bias",
    "alpha": "alpha",
    "x_scale": "a_scale",
    "weight_scale": "b_scale",
    "weight_zero_point": "b_zero_point",
}
NAMES = list(OPERANDS)
_RANKS = {"x": 2, "weights": 3, "a": 2, "b": 2}


def grouped_matmul(
    x: ArrayT,
    weights: Any,
    offsets: Any,
    *,
    gather: Any = None,
    scatter: Any = None,
    bias: Any = None,
    alpha: Any = None,
    x_scale: Any = None,
    weight_scale: Any = None,
    weight_zero_point: Any = None,
    x_format: str | None = None,
    weight_format: str | None = None,
    scale_layout: str | tuple[str | None, str | None] | None = None,
    out: ArrayT | None = None,
    out_dtype: object = None,
    epilogue: Callable[[Tile], Any] | None = None,
    fast_accumulation: bool = False,
    target: str | None = None,
    schedule: Schedule | None = None,
) -> ArrayT:
    """`x[rows] @ weights[g]` for the rows from `offsets[g]` up to `offsets[g + 1]` of each group g.

    `x` is [M, K], `weights` [groups, K, N] and the result [M, N]. Rows of no group are 0, before
    any epilogue. The host reads no offset or index: an invalid one fails a device-side assertion.

    The formats are those of `scaled_matmul`, whose `b` is `weights[g].T` and whose `b_scale` is
    `weight_scale[g]`. `x` can be a result of `quantize`, and `weights` one for [groups, N, K].

    Args:
        offsets: int32 or int64 [groups + 1], ascending from at least 0 to at most M.
        gather: int32 or int64 [M]. Row r of the groups is then `x[gather[r]]`.
        scatter: int32 or int64 [M], a permutation. Row r is then stored in row `scatter[r]`.
        bias: float16, bfloat16 or float32 [groups, N], added to each row of a group.
        alpha: float32, with one element or one for each group: a factor that precedes `bias`.
        x_scale, weight_scale, weight_zero_point, x_format, weight_format, scale_layout: As for
            `a` and `b` in `scaled_matmul`, but always arrays.
        out, out_dtype, epilogue, fast_accumulation, target, schedule: As in `matmul`. The arrays
            of `epilogue` are indexed like the result, after `scatter`.
    """
    factor: Any = 1.0 if alpha is None else alpha
    if isinstance(x, tuple) and isinstance(x, Quantized | QuantizedIntegers):
        x, x_scale, x_format, factor = unpack_quantized("x", x, factor, x_scale, x_format)
    if isinstance(weights, tuple) and isinstance(weights, Quantized | QuantizedIntegers):
        quantized, keywords = weights, (weight_scale, weight_format, weight_zero_point)
        if hasattr(factor, "reshape") and hasattr(quantized.tensor_scale, "reshape"):
            factor = factor.reshape(-1, 1, 1)
        weights, weight_scale, weight_format, factor = unpack_quantized(
            "weights", quantized, factor, *keywords
        )
        weights = weights.swapaxes(-1, -2)
        if isinstance(quantized, QuantizedIntegers):
            weight_zero_point = quantized.zero_point
            if quantized.permutation is not None:
                x = permute_activations(x, x_scale, quantized.permutation)
    alpha = None if isinstance(factor, float) and factor == 1 else factor
    captured: list[Any] = []
    body = "" if epilogue is None else trace_function(EPILOGUE, epilogue, captured)
    options = body, out_dtype, x_format, weight_format, scale_layout, fast_accumulation, schedule
    scales = alpha, x_scale, weight_scale, weight_zero_point
    arguments = x, weights, out, offsets, gather, scatter, bias, *scales, *captured
    result: ArrayT = dispatch(GROUPED_MATMUL, options, arguments, target)
    return result


def check_ranks(**shapes: Sequence[Any]) -> None:
    """Checks the shapes of operands by name. Those that are not matrices are index vectors."""
    for name, shape in shapes.items():
        if len(shape) != (rank := _RANKS.get(name, 1)):
            dimensions = f"{rank} dimension{'s' * (rank > 1)}"
            raise ValueError(f"{name} must have {dimensions}, but has the shape {tuple(shape)}")


def _describe_table(
    call: Call, array: Array, dtypes: Sequence[DType], shape: tuple[int, ...]
) -> tuple[Parameter, Array]:
    """Checks the type and the shape of a small operand, and makes its last dimension contiguous."""
    if array.dtype_name not in (names := [dtype.name for dtype in dtypes]):
        raise TypeError(f"{array.name} must hold {' or '.join(names)}, not {array.dtype_name}")
    if array.shape != shape:
        raise ValueError(f"{array.name} must have the shape {shape}, not {array.shape}")
    array = call.ensure_addressable(array, -1)
    return describe_array(array.name, array, ["rows", "columns"][: len(shape)]), array


def describe_indices(call: Call, names: Sequence[str]) -> dict[str, tuple[Parameter, Array]]:
    """Returns `offsets` and the other index vectors among `names` that the call has."""
    described = {}
    for name in names:
        if name == "offsets" or call.objects[call.names.index(name)] is not None:
            array = call.get_array(call.names.index(name))
            check_ranks(**{name: array.shape})
            described[name] = _describe_table(call, array, (i32, i64), array.shape)
    return described


def _describe_group_tables(call: Call, group_count: int, n: int) -> list[tuple[Parameter, Array]]:
    """Returns the bias and alpha, if the call has them."""
    described = []
    if call.objects[index := NAMES.index("bias")] is not None:
        bias = call.get_array(index)
        described.append(_describe_table(call, bias, (f16, bf16, f32), (group_count, n)))
    if call.objects[index := NAMES.index("alpha")] is not None:
        alpha = call.get_array(index)
        if math.prod(alpha.shape) == 1 and group_count != 1:
            alpha = call.repack(alpha, shape=(group_count, *alpha.shape[1:]))
        if math.prod(alpha.shape) == group_count and group_count in (*alpha.shape, 1):
            alpha = (alpha if alpha.is_dense else call.repack(alpha)).reshape((group_count,))
        described.append(_describe_table(call, alpha, (f32,), (group_count,)))
    return described


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _create_function(
    parameters: tuple[Parameter, ...],
    blocks: tuple[tuple[int, ...] | None, tuple[int, ...] | None],
    weight_format: Format | None,
    epilogue: str,
    out_dtype: DType,
    out_loops: tuple[str, ...],
) -> str:
    with TensorFunction("grouped_matmul", parameters) as function:
        operands: dict[str, Any] = {
            operand: function.get_tensor(name).value
            for name, operand in OPERANDS.items()
            if operand and name in function.parameters
        }
        if weight_format and weight_format.encoding:
            operands.update(encoding=weight_format.encoding, packing=int(weight_format.is_packed))
        value = builders.grouped_matmul(
            **operands, a_block=blocks[0], b_block=blocks[1], results=[make_tensor_type(f32, 2)]
        )
        result = emit_epilogue(function, epilogue, Tensor(value, f32, "mn"))
        result = function.emit_cast(function.emit_transpose(result, out_loops), out_dtype)
        return function.finish([result.value])


class GroupedMatmul(MatmulBase):
    name = "grouped_matmul"
    names = NAMES

    def prepare(self, call: Call, options: Sequence[Any]) -> Job:
        settings = Options(*options)
        check_ranks(x=call.get_array(0).shape, weights=call.get_array(1).shape)
        # A tile starts at any row, so only the rows of x can be aligned.
        if call.arrays[0].dtype_name != E2M1:
            call.arrays[0] = call.ensure_addressable(call.arrays[0], -1)
        x = ScaledOperand(call, 0, "x", settings.a_format)
        weights = ScaledOperand(call, 1, "weight", settings.b_format, is_transposed=True)
        default_dtype = choose_result_dtype(x.data.dtype_name, weights.data.dtype_name, NAMES)
        check_operands(x, weights)
        (group_count,), n, k = weights.batch_shape, weights.row_count, x.k_extent
        indices = describe_indices(call, ["offsets", "gather", "scatter"])
        m = indices["gather"][1].shape[0] if "gather" in indices else x.row_count
        for name, size in (("offsets", group_count + 1), ("scatter", m)):
            if name in indices:
                _describe_table(call, indices[name][1], (i32, i64), (size,))

        if "gather" in indices:
            x.loop = "source_rows"
        batches = LoopNest((x.row_count, k), (group_count, k, n))
        batches.sizes[x.loop] = x.row_count
        first, second = (
            operand.describe_components(batches, loops, operand.list_components(batches, layout))
            for operand, loops, layout in zip(
                (x, weights), ([], batches.batch), split_scale_layout(settings), strict=True
            )
        )
        operands = [first[0], second[0], *first[1:], *second[1:]]
        for name, (parameter, array) in indices.items():
            operands.append(
                (parameter._replace(loops=(name if name == "offsets" else "m",)), array)
            )
        operands += _describe_group_tables(call, group_count, n)

        nest = LoopNest((m, k), (k, n))
        out, out_loops = nest.to_tensor_layout(
            *self.get_out(call, nest, settings.out_dtype, default_dtype), "mn"
        )
        captured = [nest.to_tensor_layout(*pair, "mn") for pair in self.get_captured(call, nest)]
        operands += zip(describe_captured(captured), (array for array, _ in captured), strict=True)
        parameters, arguments = zip(*operands, strict=True)
        blocks = x.block, weights.block
        mlir = _create_function(
            parameters, blocks, weights.format, settings.epilogue, out.dtype, tuple(out_loops)
        )
        return create_matmul_job(mlir, arguments, out, self.format_compiler_options(options))


GROUPED_MATMUL = GroupedMatmul()
