"""`tilecore.scaled_matmul`: describes the operands as a scaled or a quantized matmul op."""

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from tilecore._language import builders, ir
from tilecore._language.ir import Block, Value
from tilecore._language.regions import trace_function
from tilecore._language.schedule import Schedule
from tilecore._language.tiles import Tile
from tilecore._language.types import (
    E2M1,
    STORAGE_DTYPES,
    DType,
    TensorType,
    bf16,
    f16,
    f32,
    make_tensor_type,
    u8,
)
from tilecore._ops.blocks import pack_nibbles
from tilecore._ops.formats import (
    ATOM_BYTES,
    PACKED_BLOCK_SIZE,
    ArgumentNames,
    Format,
    Quantized,
    QuantizedIntegers,
    ScaleLayout,
    check_zero_point,
    count_columns,
    find_format,
    find_scale_layout,
)
from tilecore._ops.matmul import (
    EPILOGUE,
    LoopNest,
    MatmulBase,
    Strides,
    describe_captured,
    emit_epilogue,
    infer_shape,
)
from tilecore._ops.tensors import (
    MAX_CACHED_FUNCTIONS,
    Parameter,
    Tensor,
    TensorFunction,
    create_matmul_job,
    describe_array,
)
from tilecore._runtime.arrays import NUMPY, Array
from tilecore._runtime.call import Call, Job, Scalar
from tilecore._runtime.dispatch import dispatch

ArrayT = TypeVar("ArrayT")

# The arguments. `multiplier` is the product of the scales and `alpha` that are Python numbers.
_NAMES = ["a", "b", "out", "a_scale", "b_scale", "alpha", "multiplier", "b_zero_point"]
_ALPHA, _MULTIPLIER = map(_NAMES.index, ["alpha", "multiplier"])


class Options(NamedTuple):
    epilogue: str
    out_dtype: Any
    a_format: str | None
    b_format: str | None
    scale_layout: str | tuple[str | None, str | None] | None
    fast_accumulation: bool
    schedule: Schedule | None


def unpack_quantized(
    name: str, operand: Quantized | QuantizedIntegers, alpha: Any, *keywords: Any
) -> tuple[Any, Any, str, Any]:
    """Returns the data, the scales, the format, and `alpha` times the tensor scale."""
    if any(keyword is not None for keyword in keywords):
        raise TypeError(
            f"{name} is a {type(operand).__name__}, so its scale, format and zero point "
            "cannot be passed as keywords too"
        )
    factors = [x for x in (alpha, operand.tensor_scale) if not isinstance(x, float) or x != 1]
    alpha = factors[0] * factors[1] if len(factors) == 2 else factors[0] if factors else 1.0
    return operand.data, operand.scale, operand.format, alpha


def permute_activations(a: Any, a_scale: Any, permutation: Any) -> Any:
    if a_scale is not None:
        raise TypeError(
            "b has a permutation, so a must be unscaled; otherwise quantize "
            "a[..., b.permutation], and pass b._replace(permutation=None)"
        )
    if a.shape[-1] != len(permutation):
        raise ValueError(
            f"a has rows of {a.shape[-1]} values, but b has rows of {len(permutation)}"
        )
    # With an index array, NumPy would return a column-major result.
    return a[..., permutation] if hasattr(a, "is_cuda") else a.take(permutation, axis=-1)


def scaled_matmul(
    a: ArrayT,
    b: Any,
    *,
    a_scale: Any = None,
    b_scale: Any = None,
    b_zero_point: Any = None,
    a_format: str | None = None,
    b_format: str | None = None,
    scale_layout: str | tuple[str | None, str | None] | None = None,
    alpha: Any = 1.0,
    out: ArrayT | None = None,
    out_dtype: object = None,
    epilogue: Callable[[Tile], Any] | None = None,
    fast_accumulation: bool = False,
    target: str | None = None,
    schedule: Schedule | None = None,
) -> ArrayT:
    """`alpha * (a * a_scale) @ (b * b_scale).mT` for `a` [..., M, K] and `b` [..., N, K].

    Each operand is fp8, fp4 in pairs ([rows, K / 2], the first in the low nibble), an unscaled
    float16 or bfloat16, or a result of `quantize`. `b` can also be 4-bit or 8-bit integers, or
    packed. Batch dimensions broadcast, and products accumulate in float32. It has no gradient.

    Args:
        a_scale, b_scale: For "mxfp8" and "mxfp4", float8_e8m0fnu [rows, K / 32]; for "nvfp4",
            float8_e4m3fn [rows, K / 16]; or those after `pack_scales`. For "fp8", none, one
            number, or float32 [rows], [rows, K / 128] or [rows / 128, K / 128]. Sizes round up.
            For integers, float16, bfloat16 or float32 [rows, K / group_size], with a power of two
            from 16 as the group size. The operand's batch dimensions come first.
        b_zero_point: For integers, int8 or uint8 in the shape of `b_scale`, subtracted from `b`.
        a_format, b_format: Required for integers, for packed weights, and where raw uint8 is
            ambiguous. Raw fp8 is e4m3.
        scale_layout: "packed" for the bytes of `pack_scales` in any shape, even that of plain
            scales; "plain"; or a pair, for `a_scale` and `b_scale`. By default the shape decides.
        alpha: A number, or a float32 array of one element, or of one for each matrix.
        out_dtype: By default that of `out`, of a 16-bit operand, or else bfloat16.
        out, epilogue, fast_accumulation, target, schedule: As in `matmul`. `epilogue` comes after
            `alpha`.
    """
    if isinstance(a, tuple) and isinstance(a, Quantized | QuantizedIntegers):
        a, a_scale, a_format, alpha = unpack_quantized("a", a, alpha, a_scale, a_format)
    if isinstance(b, tuple) and isinstance(b, Quantized | QuantizedIntegers):
        weights = b
        b, b_scale, b_format, alpha = unpack_quantized(
            "b", weights, alpha, b_scale, b_format, b_zero_point
        )
        if isinstance(weights, QuantizedIntegers):
            b_zero_point = weights.zero_point
            if weights.permutation is not None:
                a = permute_activations(a, a_scale, weights.permutation)
    multiplier, arrays = 1.0, [a_scale, b_scale, alpha]
    for index, value in enumerate(arrays):
        # Arrays are excluded first, as `isinstance` on an abstract class is slow.
        if isinstance(value, float) or (
            value is not None and not hasattr(value, "__len__") and isinstance(value, numbers.Real)
        ):
            multiplier, arrays[index] = multiplier * float(value), None
    captured: list[Any] = []
    body = "" if epilogue is None else trace_function(EPILOGUE, epilogue, captured)
    options = body, out_dtype, a_format, b_format, scale_layout, fast_accumulation, schedule
    arguments = a, b, out, *arrays, None if multiplier == 1 else multiplier, b_zero_point, *captured
    result: ArrayT = dispatch(SCALED_MATMUL, options, arguments, target)
    return result


def choose_result_dtype(a: str, b: str, names: Sequence[str] = "ab") -> DType:
    """Returns the default result type for the operands' dtype names `a` and `b`."""
    if {a, b} == {f16.name, bf16.name}:
        raise TypeError(
            f"{names[1]} must hold {a}, as {names[0]} does, or an fp8 or fp4 type, not {b}"
        )
    return f16 if f16.name in (a, b) else bf16


def infer_result_shape(a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
    """Returns the result's shape for operands of the shapes `a` and `b`."""
    for name, shape in (("a", a), ("b", b)):
        if len(shape) < 2:
            raise ValueError(
                f"{name} must be a matrix or a batch of them, not of the shape {tuple(shape)}"
            )
    try:
        return infer_shape((*a[:-1], 1), (*b[:-2], 1, b[-2]))
    except ValueError:
        raise ValueError(
            f"a has the shape {tuple(a)} and b has {tuple(b)}, "
            "whose batch dimensions do not broadcast"
        ) from None


class _Component(NamedTuple):
    """An operand's data, scales or zero points, while the batch loops are merged."""

    array: Array
    strides: Strides
    """Along the batch loops, and along the operand's rows if the array has a row for each."""
    inner_dims: list[tuple[int, int]]
    """The sizes and strides of the other dimensions."""


class ScaledOperand:
    """The argument `index`, with the scales and the format whose names start with `prefix`."""

    def __init__(
        self, call: Call, index: int, prefix: str, format: str | None, is_transposed: bool = False
    ) -> None:
        """With `is_transposed`, the matrices of the argument are [K, rows]."""
        self.call, self.name, self.loop = call, call.names[index], "mn"[index]
        self.data, self.is_transposed = call.get_array(index), is_transposed
        present = {name: i for i, name in enumerate(call.names) if call.objects[i] is not None}
        self.scale, self.zero_point = (
            call.get_array(present[name]) if name in present else None
            for name in (f"{prefix}_scale", f"{prefix}_zero_point")
        )
        self.format = find_format(
            ArgumentNames(self.name, f"{prefix}_scale", f"{prefix}_format"),
            format,
            self.data.dtype_name,
            self.scale.dtype_name if self.scale else None,
        )
        if self.zero_point:
            shapes = self.zero_point.shape, self.scale.shape if self.scale else ()
            check_zero_point(self.zero_point.name, self.format, self.zero_point.dtype_name, shapes)
        self.block: tuple[int, ...] | None = None
        """The rows and columns that share a scale, once `list_components` has run."""
        shape = (_transpose_matrices(self.data) if is_transposed else self.data).shape
        self.batch_shape, self.row_count = shape[:-2], shape[-2]
        self.k_extent = count_columns(self.format, self.data.dtype_name, shape[-1])

    @property
    def k_granularity(self) -> int:
        """Its rows are padded to a multiple of this many values."""
        if self.format is None:
            return 1
        return PACKED_BLOCK_SIZE if self.format.is_packed else 8 // self.format.bits

    def _split_dims(self, nest: LoopNest, array: Array, has_rows: bool) -> _Component:
        dims = list(zip(array.shape, array.strides, strict=True))
        count = len(self.batch_shape) + has_rows
        loops = nest.batch + [self.loop] * has_rows
        return _Component(array, nest.find_strides(array.view(dims[:count]), loops), dims[count:])

    def _prepare_data(self) -> Array:
        data = self.data
        if data.dtype_name == E2M1:
            rows = data.owner.swapaxes(-1, -2) if self.is_transposed else data.owner
            data = replace(NUMPY.read(self.name, pack_nibbles(rows), None), index=data.index)
            data = self.call.ensure_addressable(data, -2)
        else:
            data = self.call.ensure_addressable(data, -2)
            data = _transpose_matrices(data) if self.is_transposed else data
        if self.format and not self.format.is_fp4 and data.dtype == u8:
            data = data.with_dtype(STORAGE_DTYPES[self.format.elements[0]])
        return data

    def _reshape_scales(self, scale: Array, layout: ScaleLayout) -> Array:
        """Returns scales or zero points in the shape that the op requires."""
        call, shape = self.call, (*self.batch_shape, *layout.shape)
        if math.prod(scale.shape) == 1:
            scale = scale if scale.is_aligned else call.repack(scale)
            return scale.view([*((size, 0) for size in self.batch_shape), (1, 1), (1, 1)])
        if scale.shape == shape and not (layout.is_packed and self.batch_shape):
            return call.ensure_addressable(scale, -1 if layout.is_packed else -2)
        return (scale if scale.is_dense else call.repack(scale)).reshape(shape)

    def list_components(self, nest: LoopNest, scale_layout: str | None) -> list[_Component]:
        """Returns the data, and then any scales and zero points."""
        components = [self._split_dims(nest, self._prepare_data(), has_rows=True)]
        if self.scale is None or self.format is None:
            return components
        name, shape, batch_rank = self.scale.name, self.scale.shape, len(self.batch_shape)
        is_shared = math.prod(shape) == 1
        if not is_shared and shape[:batch_rank] != self.batch_shape:
            raise ValueError(f"{name} must start with the sizes {self.batch_shape}, not {shape}")
        matrix = self.row_count, self.k_extent
        layout = find_scale_layout(name, self.format, matrix, shape[batch_rank:], scale_layout)
        self.block = tuple(size or 0 for size in layout.block)
        # The scales of single rows allow batches to merge with the rows.
        has_rows = not (is_shared or layout.is_packed) and (
            self.block[0] == 1 or (batch_rank > 0 and self.row_count == 1)
        )
        if has_rows:
            self.block = 1, self.block[1]
        scale = self._reshape_scales(self.scale, layout)
        if not self.format.is_integer:
            scale = scale.with_dtype(STORAGE_DTYPES[self.format.scale])
        zero_points = [self._reshape_scales(self.zero_point, layout)] if self.zero_point else []
        for array in (scale, *zero_points):
            component = self._split_dims(nest, array, has_rows)
            components.append(component._replace(strides={}) if is_shared else component)
        return components

    def describe_components(
        self, nest: LoopNest, batch_loops: list[str], components: list[_Component]
    ) -> list[tuple[Parameter, Array]]:
        """Returns the parameters and the arrays of `components`, which have the `batch_loops`."""
        described = []
        for array, strides, inner_dims in components:
            loops = batch_loops + [self.loop] * (self.loop in strides)
            dims = [(nest.sizes[loop], strides.get(loop, 0)) for loop in loops] + inner_dims
            view, inner_loops = array.view(dims), [f"{array.name}_rows", f"{array.name}_columns"]
            if len(inner_dims) == 3:
                type = TensorType((None,) * (len(dims) - 1) + (ATOM_BYTES,), array.dtype)
                parameter = Parameter(array.name, type, (*loops, *inner_loops, "bytes"))
                described.append((parameter, view))
            else:
                described.append(_describe_matrices(view, loops + inner_loops[-len(inner_dims) :]))
        return described


def _transpose_matrices(array: Array) -> Array:
    *batch, rows, columns = zip(array.shape, array.strides, strict=True)
    return array.view([*batch, columns, rows])


def _describe_matrices(array: Array, loops: list[str]) -> tuple[Parameter, Array]:
    if array.shape[-1] == 1 or array.find_contiguous_dim(-1) is not None:
        return describe_array(array.name, array, loops), array
    transposed = _transpose_matrices(array)
    parameter = describe_array(array.name, transposed, [*loops[:-2], loops[-1], loops[-2]])
    return parameter._replace(is_transposed=True), transposed


def _check_formats(a: ScaledOperand, b: ScaledOperand) -> None:
    if a.format and a.format.encoding:
        raise TypeError(f"only {b.name} can have the format {a.format.name}, not {a.name}")
    if not (a.format and b.format and b.format.encoding):
        return
    if a.format.is_fp4:
        raise TypeError(f"{a.name} must hold 16-bit floats or fp8 beside {b.format.name}, not fp4")
    if a.format.name == "mxfp8" and not b.format.is_integer:
        raise TypeError(
            f"{a.name} cannot be mxfp8 beside {b.format.name}; pass the unpacked weights"
        )


def _match_k_extents(a: ScaledOperand, b: ScaledOperand) -> None:
    """Checks that the K extents are equal, except for the padding of 4-bit rows."""
    shorter, longer = (a, b) if a.k_extent < b.k_extent else (b, a)
    unit = longer.k_granularity
    if a.k_extent != b.k_extent and (
        unit == 1 or -(-shorter.k_extent // unit) != -(-longer.k_extent // unit)
    ):
        hint = ""
        if any(x.format and x.format.is_fp4 for x in (a, b)):
            hint = " (fp4 has two in a byte)"
        elif b.format and b.format.bits == 4:
            hint = f" ({b.format.name} has {'eight in a word' if unit > 2 else 'two in a byte'})"
        raise ValueError(
            f"{a.name} has rows of {a.k_extent} values, but {b.name} has "
            f"{'columns' if b.is_transposed else 'rows'} of {b.k_extent}{hint}"
        )
    a.k_extent = b.k_extent = shorter.k_extent


def check_operands(a: ScaledOperand, b: ScaledOperand) -> None:
    _check_formats(a, b)
    _match_k_extents(a, b)


def split_scale_layout(settings: Options) -> tuple[Any, Any]:
    """Returns the layouts of the two operands' scales."""
    layout = settings.scale_layout
    return layout if isinstance(layout, tuple) and len(layout) == 2 else (layout, layout)


def _emit_multiplication(
    function: TensorFunction, tensor: Tensor, multiplier: Tensor | Value
) -> Tensor:
    inputs = [tensor, multiplier] if isinstance(multiplier, Tensor) else [tensor]
    with Block([f32] * len(inputs)) as body:
        scalar = body.arguments[1] if isinstance(multiplier, Tensor) else multiplier
        ir.emit("linalg.yield", ir.emit("arith.mulf", [body.arguments[0], scalar], [f32]))
    return function.emit_map(body, inputs)


@functools.lru_cache(MAX_CACHED_FUNCTIONS)
def _create_function(
    parameters: tuple[Parameter, ...],
    blocks: tuple[tuple[int, ...] | None, tuple[int, ...] | None],
    b_format: Format | None,
    epilogue: str,
    out_dtype: DType,
    out_loops: tuple[str, ...],
) -> str:
    with TensorFunction("scaled_matmul", parameters) as function:
        names = [name for name in _NAMES if name[:2] in ("a", "b", "a_", "b_")]
        operands: dict[str, Any] = {
            name: function.get_tensor(name).value for name in names if name in function.parameters
        }
        loops = [loop for loop in out_loops if loop not in ("m", "n")] + ["m", "n"]
        operands.update(
            a_block=blocks[0], b_block=blocks[1], results=[make_tensor_type(f32, len(loops))]
        )
        if b_format and b_format.encoding:
            packing = int(b_format.is_packed)
            value = builders.quantized_matmul(
                **operands, encoding=b_format.encoding, packing=packing
            )
        else:
            value = builders.scaled_matmul(**operands)
        result = Tensor(value, f32, loops)
        if "multiplier" in function.parameters:
            result = _emit_multiplication(function, result, function.values["multiplier"])
        if "alpha" in function.parameters:
            result = _emit_multiplication(function, result, function.get_tensor("alpha"))
        result = function.emit_transpose(emit_epilogue(function, epilogue, result), out_loops)
        return function.finish([function.emit_cast(result, out_dtype).value])


class ScaledMatmul(MatmulBase):
    name = "scaled_matmul"
    names = _NAMES

    def prepare(self, call: Call, options: Sequence[Any]) -> Job:
        settings = Options(*options)
        infer_result_shape(call.get_array(0).shape, call.get_array(1).shape)
        a, b = (
            ScaledOperand(call, 0, "a", settings.a_format),
            ScaledOperand(call, 1, "b", settings.b_format),
        )
        default_dtype = choose_result_dtype(a.data.dtype_name, b.data.dtype_name)
        check_operands(a, b)
        nest = LoopNest(
            (*a.batch_shape, a.row_count, a.k_extent), (*b.batch_shape, b.k_extent, b.row_count)
        )
        layouts = split_scale_layout(settings)
        # The arrays that are indexed like the result: `out`, any alpha, and the epilogue's.
        elementwise = [self.get_out(call, nest, settings.out_dtype, default_dtype)]
        components = a.list_components(nest, layouts[0]), b.list_components(nest, layouts[1])
        has_alpha = call.objects[_ALPHA] is not None
        elementwise += [self._get_alpha(call, nest)] if has_alpha else []
        elementwise += self.get_captured(call, nest)
        nest.operands = [(x.array, x.strides) for x in components[0] + components[1]] + elementwise
        *batch_loops, _, _, _ = nest.merge_loops()
        if len(batch_loops) > 1:
            raise ValueError(
                f"the batch dimensions {nest.shape[:-2]} must merge into one: each array must have "
                "all of them, with the strides of a contiguous array, or none"
            )
        (out, out_loops), *inputs = (
            nest.to_tensor_layout(*pair, [*batch_loops, "m", "n"]) for pair in elementwise
        )

        first, second = (
            x.describe_components(nest, [i for i in batch_loops if i in parts[0].strides], parts)
            for x, parts in zip((a, b), components, strict=True)
        )
        operands: list[tuple[Parameter, Array | Scalar]] = [first[0], second[0]]
        operands += first[1:] + second[1:]
        if call.objects[_MULTIPLIER] is not None:
            operands.append((Parameter("multiplier", f32), call.get_scalar(_MULTIPLIER)))
        if has_alpha:
            alpha, loops = inputs.pop(0)
            operands.append((describe_array("alpha", alpha, loops), alpha))
        operands += zip(describe_captured(inputs), (x for x, _ in inputs), strict=True)
        parameters, arguments = zip(*operands, strict=True)
        mlir = _create_function(
            parameters, (a.block, b.block), b.format, settings.epilogue, out.dtype, tuple(out_loops)
        )
        return create_matmul_job(mlir, arguments, out, self.format_compiler_options(options))

    @staticmethod
    def _get_alpha(call: Call, nest: LoopNest) -> tuple[Array, Strides]:
        alpha = call.get_array(_ALPHA)
        sizes = zip(alpha.shape[::-1], (1, 1, *nest.shape[-3::-1]), strict=False)
        is_per_matrix = len(alpha.shape) <= len(nest.shape) and all(x in (1, y) for x, y in sizes)
        if alpha.dtype_name != f32.name or not (math.prod(alpha.shape) == 1 or is_per_matrix):
            shape = f" or of the shape {(*nest.shape[:-2], 1, 1)}" if nest.batch else ""
            raise TypeError(
                f"alpha must be a number or a float32 array of one element{shape}, "
                f"not {alpha.dtype_name} of the shape {alpha.shape}"
            )
        return nest.broadcast_to_result(call, alpha)


SCALED_MATMUL = ScaledMatmul()
