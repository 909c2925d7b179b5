"""Version 1 of the packed layout of 4-bit weights, which `tile.dequantize_groups` defines.

Of each 32 values, word t holds the pairs k = 8j + 2t + (0, 1), one value in each half. Those are
the pairs that one lane gives to NVIDIA's MMAs, and one mask extracts each.
"""

import functools
import operator
from typing import Any

from tilecore._language.types import i32, u8
from tilecore._ops.blocks import make_dense
from tilecore._runtime.arrays import convert, find_namespace

# For each j, the position of each bit of a code in its half of the word.
_INTEGER_BITS = ((0, 1, 2, 3), (4, 5, 6, 7), (8, 9, 10, 11), (12, 13, 14, 15))
_E2M1_BITS = ((6, 7, 8, 15), (3, 4, 5, 12), (0, 1, 2, 9), (13, 14, 10, 11))


def _list_bit_positions(is_integer: bool) -> list[list[int]]:
    """Returns for each j the position in the word of each bit of a byte with two codes."""
    slots = _INTEGER_BITS if is_integer else _E2M1_BITS
    return [[*bits, *(bit + 16 for bit in bits)] for bits in slots]


def pack_words(pairs: Any, is_integer: bool) -> Any:
    """Converts uint8 [..., K / 2] to int32 [..., K / 8]."""
    *rows, byte_count = pairs.shape
    blocks, words = pairs.reshape(*rows, byte_count // 16, 4, 4), 0
    for slot, positions in enumerate(_list_bit_positions(is_integer)):
        slot_bytes = convert(blocks[..., slot, :], i32.name)
        for bit, position in enumerate(positions):
            words = words | (slot_bytes >> bit & 1) << position
    result: Any = words
    return make_dense(result.reshape(*rows, byte_count // 4))


def unpack_words(words: Any, is_integer: bool) -> Any:
    """Undoes `pack_words`."""
    *rows, word_count = words.shape
    blocks, slots = words.reshape(*rows, word_count // 4, 4), []
    for positions in _list_bit_positions(is_integer):
        bits = ((blocks >> position & 1) << bit for bit, position in enumerate(positions))
        slots.append(convert(functools.reduce(operator.or_, bits), u8.name))
    return find_namespace(words).stack(slots, axis=-2).reshape(*rows, 4 * word_count)
