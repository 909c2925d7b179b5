"""Reductions and scans with a user's combiner."""

from collections.abc import Callable, Sequence
from typing import Any

from tilecore._language.promotion import get_compute_dtype
from tilecore._language.reductions import Combiner, reduce_tiles, remove_axis, scan_tiles
from tilecore._language.shapes import get_tile_type
from tilecore._language.tiles import Tile, broadcast_together, convert_to_type, to_number


def _prepare(
    tiles: Tile | Sequence[Tile], combine: Callable[..., Any]
) -> tuple[list[Tile], Combiner]:
    """Returns the tiles in a common shape, and a combiner that converts its results."""
    sources = broadcast_together(tiles if isinstance(tiles, Sequence) else [tiles])
    if not sources:
        raise ValueError("tiles must be a tile, or a non-empty sequence of tiles")
    dtypes = [get_compute_dtype(get_tile_type(x, "tiles", rank=None).dtype) for x in sources]

    def convert_results(*elements: Tile) -> list[Tile]:
        returned = combine(*elements)
        results = returned if isinstance(returned, tuple | list) else [returned]
        if len(results) != len(dtypes) or returned is None:
            raise TypeError(f"combine must return {len(dtypes)} values, not {returned!r}")
        numbers = [to_number(result) for result in results]
        for number, dtype in zip(numbers, dtypes, strict=True):
            is_float = number.dtype.is_float if isinstance(number, Tile) else type(number) is float
            if is_float and not dtype.is_float:
                raise TypeError(f"combine returns {number!r} for a tile of {dtype!r}")
        return list(map(convert_to_type, numbers, dtypes))

    return list(map(Tile.astype, sources, dtypes)), convert_results


def reduce(
    tiles: Tile | Sequence[Tile],
    axis: int | None,
    combine: Callable[..., Any],
    *,
    commutative: bool = False,
    keepdims: bool = True,
) -> Any:
    """Reduces `axis` with the associative function `combine`, and returns a tile or a tuple.

    `combine` takes a scalar of each tile at a lower index, then one of each at a higher index, and
    returns one of each. `commutative` allows either order, which is faster.
    """
    sources, combiner = _prepare(tiles, combine)
    totals = reduce_tiles(sources, axis, combiner, commutative)
    results = tuple(remove_axis(total, axis, keepdims) for total in totals)
    return results if isinstance(tiles, Sequence) else results[0]


def associative_scan(
    tiles: Tile | Sequence[Tile], axis: int, combine: Callable[..., Any], *, reverse: bool = False
) -> Any:
    """Combines each element with those before it, or with `reverse` after it.

    `combine` is as for `reduce`. Its first arguments are those that the scan reaches first.
    """
    sources, combiner = _prepare(tiles, combine)
    results = tuple(scan_tiles(sources, axis, combiner, reverse))
    return results if isinstance(tiles, Sequence) else results[0]
