"""Converts to and from the low-precision formats, on the array's device.

It uses only functions that NumPy, PyTorch, CuPy and JAX share, and implements the rounding itself,
so that all of them give the same bytes, as does the fused kernel.
"""

import math
import numbers
from typing import Any, Literal, NamedTuple, TypeVar, overload

from tilecore import _hooks
from tilecore._language.types import (
    E2M1,
    E2M1_PAIRS,
    e4m3,
    e4m3fnuz,
    e5m2,
    e8m0,
    f32,
    get_dtype_name,
    to_shape,
    u8,
)
from tilecore._ops import quantize_kernel
from tilecore._ops.blocks import (
    compute_amax,
    divide_exactly,
    expand_scales,
    make_column_major,
    pack_nibbles,
    split_into_blocks,
    to_matrices,
    unpack_nibbles,
)
from tilecore._ops.formats import (
    ATOM,
    ATOM_BYTES,
    FORMATS,
    PACKED_BLOCK_SIZE,
    PACKED_SUFFIX,
    PER_ROW,
    PER_TENSOR,
    ArgumentNames,
    Block,
    Format,
    Quantized,
    QuantizedIntegers,
    check_zero_point,
    count_blocks,
    find_format,
    find_scale_layout,
    get_format,
)
from tilecore._ops.integers import decode_integers, quantize_integers
from tilecore._ops.packing import pack_words, unpack_words
from tilecore._runtime.arrays import convert, find_namespace, is_on_gpu, reinterpret

WeightsT = TypeVar("WeightsT", Quantized, QuantizedIntegers)

_F32_FRACTION_BITS, _F32_BIAS = 23, 127
_E8M0_NAN = 0xFF
_FLOATS = ("float16", "bfloat16", "float32", "float64")


def _get_exponent(magnitude: Any) -> Any:
    return (reinterpret(magnitude, "int32") >> _F32_FRACTION_BITS & 0xFF) - _F32_BIAS


def _compute_exp2(exponent: Any) -> Any:
    """Returns `2 ** exponent` exactly, for the exponents of normal float32 numbers."""
    return reinterpret((exponent + _F32_BIAS) << _F32_FRACTION_BITS, f32.name)


class Encoding(NamedTuple):
    """A signed floating-point format with subnormal numbers."""

    bits: int
    fraction_bits: int
    min_exponent: int
    max_value: float
    infinity: int | None = None
    """The encoding of infinity. Any other encoding above that of `max_value` is NaN."""
    is_fnuz: bool = False
    """Whether the encoding of -0 is NaN instead."""

    def encode(self, x: Any) -> Any:
        """Rounds to nearest, ties to even, and saturates. NaN gives 0 in a type without it."""
        xp, sign = find_namespace(x), 1 << self.bits - 1
        magnitude = xp.clip(xp.where(xp.isnan(x), 0, abs(x)), None, self.max_value)
        exponent = xp.clip(_get_exponent(magnitude), self.min_exponent, None)
        significand = convert(
            xp.round(magnitude * _compute_exp2(self.fraction_bits - exponent)), "int32"
        )
        codes = (exponent - self.min_exponent << self.fraction_bits) + significand
        codes = codes | reinterpret(x, "int32") >> 31 & sign
        if self.is_fnuz:
            codes = xp.where(codes == sign, 0, codes)
        nan = sign if self.is_fnuz else sign - 1 if self.bits == 8 else 0
        return convert(xp.where(xp.isnan(x), nan, codes), u8.name)

    def decode(self, codes: Any) -> Any:
        xp, sign = find_namespace(codes), 1 << self.bits - 1
        unsigned = convert(codes, "int32") & sign - 1
        exponent_offset = xp.clip((unsigned >> self.fraction_bits) - 1, 0, None)
        significand = convert(unsigned - (exponent_offset << self.fraction_bits), f32.name)
        magnitude = significand * _compute_exp2(
            exponent_offset + (self.min_exponent - self.fraction_bits)
        )
        magnitude = xp.where(magnitude > self.max_value, math.nan, magnitude)
        if self.is_fnuz:
            magnitude = xp.where(codes == sign, math.nan, magnitude)
        if self.infinity:
            magnitude = xp.where(unsigned == self.infinity, math.inf, magnitude)
        return xp.where(codes & sign != 0, -magnitude, magnitude)


_E2M1, _E4M3 = Encoding(4, 1, 0, 6), Encoding(8, 3, -6, 448)
_ENCODINGS = {
    E2M1: _E2M1,
    E2M1_PAIRS: _E2M1,
    e4m3.name: _E4M3,
    e4m3fnuz.name: Encoding(8, 3, -7, 240, is_fnuz=True),
    e5m2.name: Encoding(8, 2, -14, 57344, infinity=0x7C),
}


def _decode_e8m0(codes: Any) -> Any:
    xp, exponents = find_namespace(codes), convert(codes, "int32")
    powers = xp.where(exponents == 0, 2.0**-_F32_BIAS, _compute_exp2(exponents - _F32_BIAS))
    return xp.where(exponents == _E8M0_NAN, math.nan, powers)


def _to_bytes(scales: Any, name: str) -> Any:
    if (dtype := get_dtype_name(scales.dtype)) not in (e8m0.name, e4m3.name, u8.name):
        raise TypeError(f"{name} must hold {e8m0.name}, {e4m3.name} or uint8, not {dtype}")
    return reinterpret(scales, u8.name)


def _swap_atom_modes(scales: Any, modes: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """In an atom, the scale of row `r` and column `s` is byte `16 (r % 32) + 4 (r // 32) + s`."""
    return scales.reshape(modes).swapaxes(-4, -2).reshape(shape)


def pack_scales(scales: Any) -> Any:
    """Turns one-byte scales [..., rows, columns] into the atoms that Blackwell's MMA reads.

    The result is [..., ceil(rows / 128), ceil(columns / 4), 512], padded with zeros. These are the
    bytes that cuBLASLt, CUTLASS and PyTorch call the blocked or swizzled layout.
    """
    scales = to_matrices(scales, "scales")
    padded = split_into_blocks(_to_bytes(scales, "scales"), ATOM)
    *batch, rows, _, columns, _ = padded.shape
    modes, shape = (*batch, rows, 4, 32, columns, 4), (*batch, rows, columns, ATOM_BYTES)
    return _swap_atom_modes(padded, modes, shape).view(scales.dtype)


def unpack_scales(packed: Any, shape: tuple[int, int]) -> Any:
    """Undoes `pack_scales`. `shape` has the rows and columns of the plain scales."""
    packed = to_matrices(packed, "packed", 3)
    height, width = to_shape(shape, min_size=0)
    rows, columns = count_blocks((height, width), ATOM)
    if tuple(packed.shape[-3:]) != (rows, columns, ATOM_BYTES):
        raise ValueError(
            f"packed must have the trailing sizes {rows, columns, ATOM_BYTES} to hold "
            f"{height} x {width} scales, but has the shape {tuple(packed.shape)}"
        )
    batch = packed.shape[:-3]
    modes, padded = (*batch, rows, columns, 32, 4, 4), (*batch, rows * ATOM[0], columns * ATOM[1])
    plain = _swap_atom_modes(_to_bytes(packed, "packed"), modes, padded)
    return plain[..., :height, :width].view(packed.dtype)


def _scale_mx(x: Any, block: Block, element: Encoding, rounds_up: bool) -> tuple[Any, Any]:
    """Unless it `rounds_up`, section 6.3 of the OCP Microscaling Formats specification 1.0."""
    xp, amax = find_namespace(x), compute_amax(x, block)
    exponent = _get_exponent(amax) - math.floor(math.log2(element.max_value))
    if rounds_up:
        fraction = reinterpret(amax, "int32") & quantize_kernel.FRACTION_MASK
        is_larger = fraction > quantize_kernel.get_fraction_bits(element.max_value)
        exponent = exponent + convert(is_larger, "int32")
    exponent = xp.clip(exponent, -_F32_BIAS, None)
    is_finite = xp.isfinite(amax)
    inverse = xp.where(is_finite, _compute_exp2(-exponent), math.nan)
    codes = convert(xp.where(is_finite, exponent + _F32_BIAS, _E8M0_NAN), u8.name)
    return x * expand_scales(inverse, block, x.shape), codes


def _find_f32_scales(x: Any, block: Block, max_value: float) -> Any:
    """Returns each block's maximum magnitude over `max_value`, or NaN if that is not finite."""
    xp, scales = find_namespace(x), divide_exactly(compute_amax(x, block), max_value)
    return xp.where(xp.isfinite(scales), xp.clip(scales, 2.0 ** (1 - _F32_BIAS), None), math.nan)


def _scale_nvfp4(x: Any, block: Block, tensor_scale: Any) -> tuple[Any, Any]:
    xp = find_namespace(x)
    codes = _E4M3.encode(_find_f32_scales(x, block, _E2M1.max_value) / tensor_scale)
    scales = _E4M3.decode(codes) * tensor_scale
    return x / expand_scales(xp.where(scales == 0, math.inf, scales), block, x.shape), codes


def _to_tensor_scale(tensor_scale: Any, matrices: Any) -> Any:
    """Returns `tensor_scale` as a float32 array that broadcasts to `matrices`."""
    if isinstance(tensor_scale, numbers.Real):
        if not 0 < float(tensor_scale) < math.inf:
            raise ValueError(f"tensor_scale must be positive and finite, not {tensor_scale}")
        return matrices[..., :0, :0].sum(axis=(-2, -1), keepdims=True) + float(tensor_scale)
    tensor_scale = to_matrices(tensor_scale, "tensor_scale", 0)
    if math.prod(tensor_scale.shape) != 1 and tuple(tensor_scale.shape) != (
        *matrices.shape[:-2],
        1,
        1,
    ):
        raise ValueError(
            f"tensor_scale must have one element, or the shape {(*matrices.shape[:-2], 1, 1)}, "
            f"not {tuple(tensor_scale.shape)}"
        )
    return convert(
        tensor_scale.reshape(1, 1) if math.prod(tensor_scale.shape) == 1 else tensor_scale, f32.name
    )


def _choose_block(format: Format, block: Any) -> Block:
    blocks = {{PER_TENSOR: "tensor", PER_ROW: "row"}.get(b, b): b for b in format.blocks}
    if block is not None and block not in list(blocks):
        raise ValueError(f"block must be one of {list(blocks)} for {format.name}, not {block!r}")
    if block is None:
        return (1, 128) if format.is_integer else format.blocks[0]
    return blocks[block]


def _view_as_dtype(codes: Any, dtype_name: str) -> Any:
    """Returns `codes` as `dtype_name`, or as uint8 if the library lacks that type."""
    xp = find_namespace(codes)
    has_dtype = hasattr(xp, dtype_name) or (xp.__name__ == "numpy" and dtype_name != E2M1_PAIRS)
    return reinterpret(codes, dtype_name) if has_dtype or dtype_name == e5m2.name else codes


def _choose_element(format: Format, dtype: object) -> str:
    if dtype is None:
        return format.elements[0]
    has_choice = format.bits == 8 and not format.is_integer
    if not has_choice or get_dtype_name(dtype) not in format.elements:
        expected = " or ".join(format.elements) if has_choice else "None"
        raise TypeError(f"dtype must be {expected} for {format.name}, not {dtype!r}")
    return get_dtype_name(dtype)


def _quantize_floats(
    x: Any, format: Format, element: str, block: Block, rounds_up: bool, tensor_scale: Any
) -> tuple[Any, Any, Any]:
    """Returns the codes, the scales and the tensor scale, computed by the library of `x`."""
    x, encoding, global_scale = convert(x, f32.name), _ENCODINGS[element], 1.0
    if format.scale == e8m0.name:
        x, scales = _scale_mx(x, block, encoding, rounds_up)
    elif format.scale == f32.name:
        scales = _find_f32_scales(x, block, encoding.max_value)
        x = x / expand_scales(scales, block, x.shape)
    else:
        if tensor_scale is None:
            finite = find_namespace(x).nan_to_num(x, nan=0.0, posinf=0.0, neginf=0.0)
            global_scale = _find_f32_scales(finite, PER_TENSOR, _E4M3.max_value * _E2M1.max_value)
        else:
            global_scale = _to_tensor_scale(tensor_scale, x)
        x, scales = _scale_nvfp4(x, block, global_scale)
    codes = encoding.encode(x)
    return pack_nibbles(codes) if format.is_fp4 else codes, scales, global_scale


def _check_tensor_scale(tensor_scale: Any, matrices: Any) -> Any:
    """Returns `tensor_scale` as the kernel takes it: None, a float or a float32 array."""
    if isinstance(tensor_scale, numbers.Real) and 0 < float(tensor_scale) < math.inf:
        return float(tensor_scale)
    return None if tensor_scale is None else _to_tensor_scale(tensor_scale, matrices)


@overload
def quantize(
    x: Any,
    format: Literal["int4", "uint4", "int8", "uint8"],
    *,
    block: Literal["tensor", "row"] | tuple[int, int] | None = None,
) -> QuantizedIntegers: ...
@overload
def quantize(
    x: Any,
    format: str,
    *,
    dtype: object = None,
    block: Literal["tensor", "row"] | tuple[int, int] | None = None,
    tensor_scale: Any = None,
    scale_rule: Literal["ocp", "round_up"] = "ocp",
    target: str | None = None,
) -> Quantized: ...
def quantize(
    x: Any,
    format: str,
    *,
    dtype: object = None,
    block: Literal["tensor", "row"] | tuple[int, int] | None = None,
    tensor_scale: Any = None,
    scale_rule: Literal["ocp", "round_up"] = "ocp",
    target: str | None = None,
) -> Quantized | QuantizedIntegers:
    """Converts matrices [..., rows, K] of floats, in blocks along K. It has no gradient.

    Values round to nearest, ties to even, and saturate. A block that holds NaN or an infinity gets
    the scale NaN. 4-bit values are packed in pairs, so an odd K is padded with a zero.

    Args:
        format: "mxfp8" and "mxfp4" follow the OCP Microscaling specification. For "nvfp4", "fp8",
            "int4" and "int8", a block's scale is its maximum magnitude over the element type's
            maximum. "uint4" and "uint8" span each block's range, with a zero point.
        dtype: For fp8: float8_e4m3fn, the default, or float8_e5m2. For "fp8", also float8_e4m3fnuz.
        block: For "fp8": "tensor", the default, "row", (1, 128) or (128, 128). For integers:
            "tensor", "row", or (1, group_size) with a power of two from 16; by default (1, 128).
        tensor_scale: For "nvfp4": a number or an array that the blocks' scales are relative to. By
            default, the one that makes each matrix's maximum scale 448.
        scale_rule: For "mxfp8" and "mxfp4": "round_up" takes the least scale with which no value
            saturates.
        target: For the float formats, runs the fused kernel for this target, even on host arrays.
            Without it, that kernel runs for arrays on a GPU, except under `torch.compile`.
    """
    format_info = get_format(format, "format")
    if format_info.is_packed:
        raise ValueError(f"format cannot be {format}; call pack_weights on the quantized weights")
    block_shape, element = _choose_block(format_info, block), _choose_element(format_info, dtype)
    if tensor_scale is not None and format_info.scale != e4m3.name:
        raise ValueError(f"tensor_scale is only for nvfp4, not for {format}")
    if scale_rule not in ("ocp", "round_up"):
        raise ValueError(f"scale_rule must be 'ocp' or 'round_up', not {scale_rule!r}")
    if scale_rule != "ocp" and format_info.scale != e8m0.name:
        raise ValueError(f"scale_rule is only for mxfp8 and mxfp4, not for {format}")
    if target is not None and format_info.is_integer:
        raise ValueError(f"target is only for the float formats, not for {format}")
    x = to_matrices(x, "x")
    if get_dtype_name(x.dtype) not in _FLOATS:
        raise TypeError(f"x must hold one of {', '.join(_FLOATS)}, not {get_dtype_name(x.dtype)}")
    if format_info.is_integer:
        return quantize_integers(x, format_info, block_shape)
    rounds_up = scale_rule == "round_up"
    # `torch.compile` fuses the library's ops with those that compute `x`.
    is_fused = target is not None or (not _hooks.is_under_torch_compile() and is_on_gpu(x))
    if is_fused and 0 not in x.shape:
        max_value = _ENCODINGS[element].max_value
        recipe = quantize_kernel.Recipe(
            element, max_value, format_info.scale, *block_shape, rounds_up
        )
        codes, scales, global_scale = quantize_kernel.run_quantize_kernel(
            x, recipe, _check_tensor_scale(tensor_scale, x), target
        )
    else:
        codes, scales, global_scale = _quantize_floats(
            x, format_info, element, block_shape, rounds_up, tensor_scale
        )
    return Quantized(
        _view_as_dtype(codes, element),
        _view_as_dtype(scales, format_info.scale),
        format,
        global_scale,
    )


def pack_weights(weights: WeightsT) -> WeightsT:
    """Returns 4-bit `weights` in the layout that a matmul dequantizes fastest.

    The values do not change. `data` becomes int32 [..., rows, K / 8], `format` gets the layout's
    version, and the scales become plain and column-major. K must be a multiple of 32.
    """
    if not isinstance(weights, Quantized | QuantizedIntegers):
        raise TypeError(
            f"weights must be a Quantized or a QuantizedIntegers, not {type(weights).__name__}"
        )
    data, scale = to_matrices(weights.data, "data"), to_matrices(weights.scale, "scale", 0)
    types = get_dtype_name(data.dtype), get_dtype_name(scale.dtype)
    format = find_format(ArgumentNames("data", "scale", "format"), weights.format, *types)
    if format is None or format.name + PACKED_SUFFIX not in FORMATS:
        names = [name for name in FORMATS if name + PACKED_SUFFIX in FORMATS]
        raise ValueError(f"format must be one of {', '.join(names)}, not {weights.format!r}")
    pairs: Any = pack_nibbles(data) if types[0] == E2M1 else reinterpret(data, u8.name)
    shape = (*pairs.shape[:-1], 2 * pairs.shape[-1])
    if shape[-1] % PACKED_BLOCK_SIZE != 0:
        raise ValueError(
            f"data must have rows of a multiple of {PACKED_BLOCK_SIZE} values, not {shape[-1]}"
        )
    plain, _ = _to_plain_scales(scale, format, shape, None)
    plain = plain if format.is_integer else reinterpret(plain, u8.name)
    packed = weights._replace(
        data=pack_words(pairs, format.is_integer),
        scale=make_column_major(plain).view(scale.dtype),
        format=format.name + PACKED_SUFFIX,
    )
    if isinstance(packed, QuantizedIntegers) and packed.zero_point is not None:
        zero_point = _to_zero_point(packed.zero_point, format, scale).reshape(plain.shape)
        return packed._replace(zero_point=make_column_major(zero_point))
    return packed


def _to_zero_point(zero_point: Any, format: Format | None, scale: Any) -> Any:
    zero_point = to_matrices(zero_point, "zero_point", 0)
    shapes = zero_point.shape, getattr(scale, "shape", ())
    check_zero_point("zero_point", format, get_dtype_name(zero_point.dtype), shapes)
    return zero_point


def dequantize(
    data: Any,
    scale: Any = None,
    format: str | None = None,
    tensor_scale: Any = 1.0,
    zero_point: Any = None,
    permutation: Any = None,
    *,
    scale_layout: str | None = None,
) -> Any:
    """Returns the float32 values of an operand of `scaled_matmul`, or of a result of `quantize`.

    With a `permutation`, the columns are in the order of the activations.
    """
    data = to_matrices(data, "data")
    scale = None if scale is None else to_matrices(scale, "scale", 0)
    types = get_dtype_name(data.dtype), None if scale is None else get_dtype_name(scale.dtype)
    format_info = find_format(ArgumentNames("data", "scale", "format"), format, *types)
    if zero_point is not None:
        zero_point = _to_zero_point(zero_point, format_info, scale)
    values = _decode_elements(data, format_info) if format_info else convert(data, f32.name)
    if format_info is not None and scale is not None:
        shape = tuple(values.shape)
        plain, block = _to_plain_scales(scale, format_info, shape, scale_layout)
        if zero_point is not None:
            zeros = decode_integers(zero_point.reshape(plain.shape), format_info)
            values = values - expand_scales(zeros, block, shape)
        values = values * expand_scales(_decode_scales(plain, format_info), block, shape)
    if permutation is not None:
        values = values[..., find_namespace(values).argsort(permutation)]
    return values * _to_tensor_scale(tensor_scale, values)


def _decode_elements(data: Any, format: Format) -> Any:
    """Returns the float32 elements. Integers are relative to the default zero point."""
    element = get_dtype_name(data.dtype)
    if format.is_packed:
        if data.shape[-1] % 4 != 0:
            raise ValueError(f"data must have a multiple of 4 columns, not {data.shape[-1]}")
        codes = unpack_words(data, format.is_integer)
    else:
        codes = reinterpret(data, u8.name)
    if format.bits == 4 and element != E2M1:
        codes = unpack_nibbles(codes)
    if format.is_integer:
        return decode_integers(codes, format)
    encoding = _E2M1 if format.bits == 4 else _ENCODINGS.get(element, _E4M3)
    return encoding.decode(codes)


def _to_plain_scales(
    scales: Any, format: Format, shape: tuple[int, ...], scale_layout: str | None
) -> tuple[Any, Block]:
    """Returns the `scales` of matrices of `shape` as matrices, and their block."""
    batch = shape[:-2]
    if tuple(scales.shape[: len(batch)]) != batch:
        raise ValueError(f"scale must start with the sizes {batch}, not {tuple(scales.shape)}")
    layout = find_scale_layout(
        "scale", format, shape[-2:], scales.shape[len(batch) :], scale_layout
    )
    scales = scales.reshape(*batch, *layout.shape)
    if layout.is_packed:
        rows, columns = count_blocks(shape[-2:], layout.block)
        scales = unpack_scales(scales, (rows, columns))
    return scales, layout.block


def _decode_scales(scales: Any, format: Format) -> Any:
    if format.scale == f32.name:
        return convert(scales, f32.name)
    decode = _decode_e8m0 if format.scale == e8m0.name else _E4M3.decode
    return decode(reinterpret(scales, u8.name))
