"""Counter-based random numbers: Philox4x32-10 (Salmon et al., SC11)."""

import math

from tilecore._language.elementwise import cos, log, sin, sqrt
from tilecore._language.tiles import Tile, to_tile, where
from tilecore._language.types import f32, u32, u64

_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_INCREMENTS = 0x9E3779B9, 0xBB67AE85
_ROUND_COUNT = 10
_COUNTER_WORD_COUNT = 4


def _to_integer_tile(operand: object, name: str) -> Tile:
    tile = to_tile(operand)
    if tile.dtype.is_float:
        raise TypeError(f"{name} must be an integer, not {operand!r}")
    return tile


def _split_words(x: Tile) -> list[Tile]:
    """Returns the low and the high word of a 64-bit integer."""
    return [x.astype(u32), (x >> 32).astype(u32)]


def _generate_pair(seed: object, indices: tuple[object, ...]) -> tuple[Tile, Tile, Tile]:
    """Returns the last index's lowest bit, and the words for its values 0 and 1."""
    if not 1 <= len(indices) < _COUNTER_WORD_COUNT:
        raise TypeError(f"expected 1 to 3 indices, not {len(indices)}")
    *outer, last = (_to_integer_tile(index, "each index") for index in indices)
    # The high words, which are 0 for narrower types, come last. With three indices they share one.
    words = [_split_words(index.astype(u64)) for index in (last >> 2, *reversed(outer))]
    counter = [low for low, _ in words] + [high for _, high in words]
    if len(indices) == 3:
        counter[3:] = [counter[3] ^ counter[4] << 11 ^ counter[5] << 22]
    counter += [to_tile(0).astype(u32)] * (_COUNTER_WORD_COUNT - len(counter))
    key = _split_words(_to_integer_tile(seed, "seed").astype(u64))
    for _ in range(_ROUND_COUNT):
        first, second = (
            _split_words(word.astype(u64) * multiplier)
            for word, multiplier in zip(counter[::2], _MULTIPLIERS, strict=True)
        )
        counter = [
            second[1] ^ counter[1] ^ key[0],
            second[0],
            first[1] ^ counter[3] ^ key[1],
            first[0],
        ]
        key = [word + increment for word, increment in zip(key, _KEY_INCREMENTS, strict=True)]
    return (
        last & 1,
        where(last & 2, counter[2], counter[0]),
        where(last & 2, counter[3], counter[1]),
    )


def _to_unit_interval(word: Tile) -> Tile:
    return (word >> 8).astype(f32) * 2.0**-24


def random_bits(seed: object, *indices: object) -> Tile:
    """Returns a uniform u32 that depends only on `seed` and on the one to three `indices`.

    Each is an integer scalar or tile. Four adjacent values of the last index share their work.
    """
    is_odd, even, odd = _generate_pair(seed, indices)
    return where(is_odd, odd, even)


def rand(seed: object, *indices: object) -> Tile:
    """Like `random_bits`, as a uniform float32 in [0, 1)."""
    return _to_unit_interval(random_bits(seed, *indices))


def randn(seed: object, *indices: object) -> Tile:
    """Like `random_bits`, as a standard normal float32, by the Box-Muller transform."""
    is_odd, even, odd = _generate_pair(seed, indices)
    radius = sqrt(-2.0 * log((even.astype(f32) + 0.5) * 2.0**-32))
    angle = _to_unit_interval(odd) * math.tau
    normal: Tile = radius * where(is_odd, sin(angle), cos(angle))
    return normal
