"""Converts to and from 4-bit and 8-bit integers with group scales."""

import math
from typing import Any

from tilecore._language.types import bf16, f16, f32, get_dtype_name, i32, u8
from tilecore._ops.blocks import (
    compute_amax,
    divide_exactly,
    expand_scales,
    make_column_major,
    make_dense,
    pack_nibbles,
)
from tilecore._ops.formats import Block, Format, QuantizedIntegers
from tilecore._runtime.arrays import convert, find_namespace, reinterpret

# The smallest scale of each type that kernels do not flush to zero.
_MIN_SCALES = {f16.name: 2.0**-24, bf16.name: 2.0**-126, f32.name: 2.0**-126}
_BITS_DTYPES = {f16.name: "int16", bf16.name: "int16", f32.name: i32.name}


def _is_signed(format: Format) -> bool:
    return not format.encoding.startswith("u")


def decode_integers(codes: Any, format: Format) -> Any:
    """Returns the low bits of each byte of `codes`, less the default zero point, as float32."""
    middle = 1 << format.bits - 1
    unsigned = convert(reinterpret(codes, u8.name), i32.name) & 2 * middle - 1
    return convert((unsigned ^ middle * _is_signed(format)) - middle, f32.name)


def _round_up(x: Any, dtype_name: str) -> Any:
    """Rounds the non-negative float32 `x` up to `dtype_name`, so that no value saturates."""
    xp = find_namespace(x)
    x = xp.where(xp.isfinite(x), xp.clip(x, _MIN_SCALES[dtype_name], None), math.nan)
    nearest, bits = convert(x, dtype_name), _BITS_DTYPES[dtype_name]
    is_lower = convert(convert(nearest, f32.name) < x, bits)
    return reinterpret(reinterpret(nearest, bits) + is_lower, dtype_name)


def quantize_integers(x: Any, format: Format, block: Block) -> QuantizedIntegers:
    """The scales have the type of `x` if that has 16 bits, and are float32 otherwise."""
    xp, dtype_name = find_namespace(x), get_dtype_name(x.dtype)
    scale_dtype = dtype_name if dtype_name in _MIN_SCALES else f32.name
    x, is_signed = convert(x, f32.name), _is_signed(format)
    max_code = (1 << format.bits - is_signed) - 1
    if is_signed:
        exact_scales = divide_exactly(compute_amax(x, block), max_code)
    else:
        # The range includes 0, which the zero point then represents exactly.
        below = compute_amax(xp.clip(x, None, 0), block)
        above = compute_amax(xp.clip(x, 0, None), block)
        exact_scales = divide_exactly(below, max_code) + divide_exactly(above, max_code)
    scales = _round_up(exact_scales, scale_dtype)
    steps = convert(scales, f32.name)

    def to_bytes(values: Any) -> Any:
        clipped = xp.clip(xp.where(xp.isnan(values), 0, values), -max_code * is_signed, max_code)
        return convert(convert(clipped, i32.name) & 0xFF, u8.name)

    if format.bits == 4 and x.shape[-1] % 2:
        x = xp.concatenate([x, xp.zeros_like(x[..., :1])], axis=-1)
    codes, zero_point = xp.round(x / expand_scales(steps, block, x.shape)), None
    if not is_signed:
        zero_point = make_column_major(to_bytes(xp.round(below / steps)))
        codes = codes + expand_scales(convert(zero_point, f32.name), block, x.shape)
    data = pack_nibbles(to_bytes(codes)) if format.bits == 4 else to_bytes(codes)
    return QuantizedIntegers(
        reinterpret(make_dense(data), format.elements[0]),
        make_column_major(scales),
        format.name,
        zero_point=zero_point,
    )
