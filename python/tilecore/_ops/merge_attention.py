"""`tilecore.merge_attention`: combines the results of attention over disjoint sets of keys."""

import math
from typing import Any

from tilecore._language.elementwise import exp, log, maximum
from tilecore._language.launch import Tiles
from tilecore._language.tiles import iota, where
from tilecore._language.types import f32
from tilecore._language.views import View, empty, require
from tilecore._ops.kernel import kernel

_TILE_ROWS, _TILE_COLUMNS = 16, 128


def _check_partial_result(name: str, out: View, lse: View, prototype: View) -> None:
    if out.ndim != 4 or lse.ndim != 3:
        raise ValueError(
            f"out_{name} and lse_{name} must have 4 and 3 dimensions, not {out.ndim} and {lse.ndim}"
        )
    if not out.dtype.is_float or out.dtype != prototype.dtype or lse.dtype != f32:
        raise TypeError(
            f"out_{name} must hold the float type of out_a, and lse_{name} float32, "
            f"not {out.dtype.name} and {lse.dtype.name}"
        )
    for size, expected in zip(out.shape, prototype.shape, strict=True):
        require(size == expected, f"out_{name} must have the shape of out_a")
    for size, expected in zip(lse.shape, prototype.shape, strict=False):
        require(size == expected, f"lse_{name} must have the first three sizes of out_a")


@kernel
def _merge_results(out_a: View, lse_a: View, out_b: View, lse_b: View) -> tuple[View, View]:
    _check_partial_result("a", out_a, lse_a, out_a)
    _check_partial_result("b", out_b, lse_b, out_a)
    batches, heads, queries, head_dim = out_a.shape
    out, lse = empty(out_a.shape, out_a.dtype), empty(lse_a.shape, f32)
    sizes = batches, heads * queries, maximum(head_dim, 1)
    for batch, first_row, first_column in Tiles(sizes, (1, _TILE_ROWS, _TILE_COLUMNS)):
        rows = first_row + iota((_TILE_ROWS, 1), 0)
        index = batch, rows // queries, rows % queries
        columns = first_column + iota((1, _TILE_COLUMNS), 1)
        first, second = lse_a[index], lse_b[index]
        # With a finite reference, a row without keys has weights of 0, not NaN.
        reference = maximum(first, second)
        reference = where(reference == -math.inf, 0.0, reference)
        weights = exp(first - reference), exp(second - reference)
        total = weights[0] + weights[1]
        factor = where(total == 0, 0.0, 1 / total)
        # The rows of a result without keys are ignored, even if they hold NaN.
        terms = [
            where(weight == 0, 0.0, part[*index, columns].astype(f32) * (weight * factor))
            for part, weight in zip((out_a, out_b), weights, strict=True)
        ]
        out[*index, columns] = terms[0] + terms[1]
        if first_column == 0:
            lse[index] = reference + log(total)
    return out, lse


def merge_attention(
    out_a: Any, lse_a: Any, out_b: Any, lse_b: Any, *, target: str | None = None
) -> tuple[Any, Any]:
    """Returns `out` and `lse` of attention over the keys of both partial results.

    Each is from `attention(..., return_lse=True)`, with the same queries and disjoint keys. At most
    one may include `sinks`. A row with a log-sum-exp of -inf has no effect.
    """
    results: tuple[Any, Any] = _merge_results(out_a, lse_a, out_b, lse_b, target=target)
    return results
