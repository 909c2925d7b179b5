"""The fused kernel of `tilecore.quantize`, which gives the same bytes as the arrays' libraries.

Maxima are taken on the bits of magnitudes, where NaN and infinity are the largest integers.
"""

import math
from typing import Any, NamedTuple

from tilecore._language import elementwise
from tilecore._language.elementwise import cdiv, maximum, minimum
from tilecore._language.launch import Tiles
from tilecore._language.nibbles import pack_int4
from tilecore._language.tiles import Tile, full, where, zeros
from tilecore._language.types import E2M1_PAIRS, e4m3, e8m0, f32, i32, to_dtype, u8
from tilecore._language.views import View, empty
from tilecore._ops.kernel import kernel

FRACTION_MASK, _MAGNITUDE_MASK, _INFINITY = 0x7FFFFF, 0x7FFFFFFF, 0x7F800000
_F32_BIAS, _E4M3_MAX = 127, 448
_BLOCK_TILE, _ROW_TILE, _MATRIX_TILE = (16, 256), (1, 4096), (16, 512)
# This many thread blocks share the maximum of a matrix.
_PARTIAL_COUNT = 512


class Recipe(NamedTuple):
    element: str
    max_value: float
    scale: str
    block_rows: int | None
    block_columns: int | None
    rounds_up: bool


def get_fraction_bits(number: float) -> int:
    """Returns the fraction field of `number` as a float32."""
    return int(number / 2 ** math.floor(math.log2(number)) * 2**23) & FRACTION_MASK


def _get_magnitude_bits(x: Tile) -> Tile:
    return x.view(i32) & _MAGNITUDE_MASK


def _compute_f32_scale(amax_bits: Tile, max_value: float) -> Tile:
    scale = maximum(amax_bits.view(f32) / max_value, 2.0 ** (1 - _F32_BIAS))
    return where(amax_bits < _INFINITY, scale, math.nan)


def _scale_mx(amax_bits: Tile, recipe: Recipe) -> tuple[Tile, Tile]:
    """Returns the codes of the scales, and their reciprocals."""
    if recipe.rounds_up:
        # A larger fraction than that of `max_value` carries into the exponent.
        carry = FRACTION_MASK - get_fraction_bits(recipe.max_value)
        field = minimum(amax_bits, _INFINITY - 1) + carry >> 23
    else:
        field = amax_bits >> 23
    codes = maximum(field - math.floor(math.log2(recipe.max_value)), 0)
    is_finite = amax_bits < _INFINITY
    reciprocals = (2 * _F32_BIAS - codes << 23).view(f32)
    return where(is_finite, codes, 0xFF).astype(u8), where(is_finite, reciprocals, math.nan)


def _encode_e2m1(x: Tile) -> Tile:
    magnitude = minimum(abs(x), 6.0)
    # One ulp of the sum is the spacing of e2m1 around `magnitude`, so the addition rounds.
    power = maximum(magnitude, 1.0).view(i32) & _INFINITY
    significand = elementwise.fma(power.view(f32), 2.0**22, magnitude).view(i32) & 7
    codes = significand + (power >> 22) - 2 * _F32_BIAS | x.view(i32) >> 28 & 8
    return where(x != x, 0, codes)


def _store_codes(data: View, origin: tuple[Any, ...], scaled: Tile, recipe: Recipe) -> None:
    batch, row, column = origin
    if recipe.element == E2M1_PAIRS:
        data.store((batch, row, column // 2), pack_int4(_encode_e2m1(scaled)))
    else:
        # The sign of a NaN depends on the instruction that made it.
        data.store(origin, where(scaled != scaled, math.nan, scaled))


@kernel
def _find_partial_maxima(x: View, *, skips_non_finite: bool) -> View:
    """Returns the bits of `_PARTIAL_COUNT` magnitudes for each matrix, one its maximum."""
    batches, rows, columns = x.shape
    partials = empty((batches, _PARTIAL_COUNT), i32)
    tiles_per_row = cdiv(columns, _MATRIX_TILE[1])
    for batch, first in Tiles((batches, _PARTIAL_COUNT), (1, 1)):
        largest = zeros(_MATRIX_TILE, i32)
        for index in range(first, cdiv(rows, _MATRIX_TILE[0]) * tiles_per_row, _PARTIAL_COUNT):
            row, column = index // tiles_per_row, index % tiles_per_row
            origin = batch, row * _MATRIX_TILE[0], column * _MATRIX_TILE[1]
            bits = _get_magnitude_bits(x.load(origin, _MATRIX_TILE).astype(f32))
            if skips_non_finite:
                bits = where(bits < _INFINITY, bits, 0)
            largest = maximum(largest, bits)
        partials[batch, first] = largest.max()
    return partials


def _load_maximum(partials: View, batch: Tile) -> Tile:
    bits: Tile = partials.load((batch, 0), (1, _PARTIAL_COUNT)).max()
    return bits


@kernel
def _quantize_matrices(x: View, data: View, scales: View, *, recipe: Recipe) -> None:
    partials = _find_partial_maxima(x, skips_non_finite=False)
    for batch, row, column in Tiles(x.shape, (1, *_MATRIX_TILE)):
        values = x.load((batch, row, column), _MATRIX_TILE).astype(f32)
        scale = _compute_f32_scale(_load_maximum(partials, batch), recipe.max_value)
        _store_codes(data, (batch, row, column), values / scale, recipe)
        if row == 0 and column == 0:
            scales[batch, 0, 0] = scale


@kernel
def _quantize_rows(x: View, data: View, scales: View, *, recipe: Recipe) -> None:
    """Reads each row twice, the second time from the cache."""
    batches, rows, columns = x.shape
    for batch, row in Tiles((batches, rows), (1, _ROW_TILE[0])):
        largest = zeros(_ROW_TILE, i32)
        for column in range(0, columns, _ROW_TILE[1]):
            values = x.load((batch, row, column), _ROW_TILE).astype(f32)
            largest = maximum(largest, _get_magnitude_bits(values))
        scale = _compute_f32_scale(largest.max(1), recipe.max_value)
        scales.store((batch, row, 0), scale)
        for column in range(0, columns, _ROW_TILE[1]):
            values = x.load((batch, row, column), _ROW_TILE).astype(f32)
            _store_codes(data, (batch, row, column), values / scale, recipe)


def _find_block_maxima(values: Tile, block: tuple[int, int]) -> Tile:
    bits = _get_magnitude_bits(values)
    if block[0] > 1:
        return full((1, 1), bits.max(), i32)
    rows, columns = values.shape
    maxima: Tile = bits.reshape(-1, block[1]).max(1).reshape(rows, columns // block[1])
    return maxima


@kernel
def _quantize_blocks(
    x: View,
    data: View,
    scales: View,
    requested_scale: Any,
    tensor_scales: View | None,
    *,
    recipe: Recipe,
) -> None:
    """For NVFP4, `tensor_scales` receives the scale of each matrix."""
    assert recipe.block_rows is not None and recipe.block_columns is not None
    block = recipe.block_rows, recipe.block_columns
    tile = block if block[0] > 1 else _BLOCK_TILE
    if tensor_scales is not None and requested_scale is None:
        partials = _find_partial_maxima(x, skips_non_finite=True)
    for batch, row, column in Tiles(x.shape, (1, *tile)):
        values = x.load((batch, row, column), tile).astype(f32)
        amax_bits = _find_block_maxima(values, block)
        if recipe.scale == e8m0.name:
            codes, factors = _scale_mx(amax_bits, recipe)
        else:
            codes = factors = _compute_f32_scale(amax_bits, recipe.max_value)
        if tensor_scales is not None:
            if requested_scale is None:
                max_value = _E4M3_MAX * recipe.max_value
                tensor_scale = _compute_f32_scale(_load_maximum(partials, batch), max_value)
            elif isinstance(requested_scale, View):
                tensor_scale = requested_scale[minimum(batch, requested_scale.shape[0] - 1)]
            else:
                tensor_scale = requested_scale.astype(f32)
            if row == 0 and column == 0:
                tensor_scales[batch] = tensor_scale
            ratios = codes / tensor_scale
            codes = where(ratios != ratios, math.nan, ratios).astype(e4m3)
            factors = codes.astype(f32) * tensor_scale
            factors = where(factors == 0, math.inf, factors)
        scales.store((batch, row // block[0], column // block[1]), codes)
        if block[0] == 1:
            factors = factors.repeat(block[1], 1)
        scaled = values * factors if recipe.scale == e8m0.name else values / factors
        _store_codes(data, (batch, row, column), scaled, recipe)


@kernel
def _quantize(x: View, requested_scale: Any, *, fields: tuple[Any, ...]) -> tuple[View, ...]:
    """`x` is [batches, rows, K], and `fields` are those of a `Recipe`."""
    recipe = Recipe(*fields)
    batches, rows, columns = x.shape
    if recipe.element == E2M1_PAIRS:
        data = empty((batches, rows, cdiv(columns, 2)), u8)
    else:
        data = empty(x.shape, to_dtype(recipe.element))
    counts = [
        cdiv(size, step) if step else 1
        for size, step in ((rows, recipe.block_rows), (columns, recipe.block_columns))
    ]
    scales = empty((batches, *counts), u8 if recipe.scale == e8m0.name else to_dtype(recipe.scale))
    tensor_scales = empty((batches,), f32) if recipe.scale == e4m3.name else None
    if recipe.block_rows is None:
        _quantize_matrices(x, data, scales, recipe=recipe)
    elif recipe.block_columns is None:
        _quantize_rows(x, data, scales, recipe=recipe)
    else:
        _quantize_blocks(x, data, scales, requested_scale, tensor_scales, recipe=recipe)
    return (data, scales) if tensor_scales is None else (data, scales, tensor_scales)


def run_quantize_kernel(
    x: Any, recipe: Recipe, tensor_scale: Any, target: str | None
) -> tuple[Any, Any, Any]:
    """Returns the codes, the scales and the tensor scale of the non-empty matrices `x`.

    `tensor_scale` is None, a float, or a float32 array of one element or of one for each matrix.
    """
    *batch, rows, columns = x.shape
    # Short matrices fill the tiles better as the rows of one.
    merges_rows = recipe.block_rows == 1 and recipe.scale != e4m3.name
    matrices = x.reshape(1, -1, columns) if merges_rows else x.reshape(-1, rows, columns)
    if tensor_scale is not None and not isinstance(tensor_scale, float):
        tensor_scale = tensor_scale.reshape(-1)
    data, scales, *rest = _quantize(matrices, tensor_scale, fields=tuple(recipe), target=target)
    return (
        data.reshape(*batch, rows, data.shape[-1]),
        scales.reshape(*batch, rows if merges_rows else scales.shape[1], scales.shape[-1]),
        rest[0].reshape(*batch, 1, 1) if rest else 1.0,
    )
