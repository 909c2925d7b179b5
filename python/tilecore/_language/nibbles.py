"""4-bit integers, which arrays store several to an element, the first in the lowest bits."""

from tilecore._language.shapes import get_tile_type
from tilecore._language.tiles import Tile, iota
from tilecore._language.types import i8, i32, u8


def unpack_int4(packed: Tile, *, signed: bool = True) -> Tile:
    """Returns the 4-bit fields of each element, along the last axis, as i8."""
    dtype = get_tile_type(packed, "packed", rank=None).dtype
    if dtype.is_float or not 8 <= dtype.bits <= 32:
        raise TypeError(f"packed must hold integers of 8 to 32 bits, not {dtype!r}")
    count = dtype.bits // 4
    words = packed.astype(i32).repeat(count, -1)
    fields = words >> (iota(words.shape, -1) & count - 1) * 4
    return (fields << 28 >> 28 if signed else fields & 15).astype(i8)


def pack_int4(tile: Tile) -> Tile:
    """Returns u8 that hold the low 4 bits of two adjacent integers along the last axis."""
    *leading, size = get_tile_type(tile, "tile", rank=None).shape
    if tile.dtype.is_float or size % 2:
        raise TypeError(f"tile must hold integers, with an even last size, but is {tile!r}")
    pairs = (tile.astype(i32) & 15).reshape(-1, 2)
    return (pairs << iota(pairs.shape, 1) * 4).sum(1).astype(u8).reshape(*leading, size // 2)
