"""Array functions on blocks of matrices, which NumPy, PyTorch, CuPy and JAX can all run."""

import math
from typing import Any

from tilecore._language.array_kinds import find_array_kind, is_array
from tilecore._language.types import u8
from tilecore._ops.formats import Block, count_blocks
from tilecore._runtime.arrays import DLPack, find_library, find_namespace, reinterpret


def divide_exactly(x: Any, number: float) -> Any:
    """Divides exactly. On a GPU, PyTorch would multiply by the reciprocal of a Python number."""
    return x / find_namespace(x).full_like(x, number)


def to_matrices(x: Any, name: str, rank: int = 2) -> Any:
    """Returns `x` as an array that supports arithmetic, and checks its minimum `rank`."""
    if not is_array(x):
        raise TypeError(f"{name} must be an array, not {type(x).__name__}")
    # `torch.compile` traces this function, and cannot trace the lookup of PyTorch's adapter.
    if find_array_kind(x) != "torch" and isinstance(library := find_library(x), DLPack):
        x = library.read(name, x, library.get_stream(x)).owner
    if len(x.shape) < rank:
        raise ValueError(f"{name} must have at least {rank} dimensions, not {len(x.shape)}")
    return x.detach() if hasattr(x, "detach") else x


def split_into_blocks(x: Any, block: tuple[int, int]) -> Any:
    """Pads with zeros to whole blocks, and gives [..., block row, row, block column, column]."""
    xp, counts = find_namespace(x), count_blocks(x.shape[-2:], block)
    for block_size in block[::-1]:
        if padding := -x.shape[-1] % block_size:
            zeros = xp.broadcast_to(xp.zeros_like(x[..., :1]), (*x.shape[:-1], padding))
            x = xp.concatenate([x, zeros], axis=-1)
        x = x.swapaxes(-1, -2)
    return x.reshape(*x.shape[:-2], counts[0], block[0], counts[1], block[1])


def get_block_shape(shape: tuple[int, ...], block: Block) -> tuple[int, int]:
    return block[0] or max(shape[-2], 1), block[1] or max(shape[-1], 1)


def compute_amax(x: Any, block: Block) -> Any:
    """Returns the maximum magnitude in each block, or NaN if the block contains one."""
    xp, blocks = find_namespace(x), split_into_blocks(abs(x), get_block_shape(x.shape, block))
    # An empty row or matrix also has a scale.
    for axes, block_size in (((-4, -3), block[0]), ((-2, -1), block[1])):
        if block_size is None and blocks.shape[axes[0]] == 0:
            blocks = blocks.sum(axis=axes, keepdims=True)
    return xp.amax(blocks, axis=(-3, -1))


def expand_scales(scales: Any, block: Block, shape: tuple[int, ...]) -> Any:
    """Broadcasts the block scales to one scale for each element of `shape`."""
    (*batch, rows, columns), (height, width) = scales.shape, get_block_shape(shape, block)
    blocks = (*batch, rows, height, columns, width)
    repeated = find_namespace(scales).broadcast_to(scales[..., :, None, :, None], blocks)
    return repeated.reshape(*batch, rows * height, columns * width)[..., : shape[-2], : shape[-1]]


def pack_nibbles(codes: Any) -> Any:
    """Packs two values per byte, the first in the low nibble. An odd row is padded with a zero."""
    pairs = split_into_blocks(reinterpret(codes, u8.name) & 0xF, (1, 2))
    return pairs[..., 0, :, 0] | pairs[..., 0, :, 1] << 4


def unpack_nibbles(pairs: Any) -> Any:
    codes = find_namespace(pairs).stack([pairs & 0xF, pairs >> 4], axis=-1)
    return codes.reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])


def make_dense(x: Any) -> Any:
    """Returns the elements of `x` in row-major order."""
    return x.reshape(math.prod(x.shape)).reshape(x.shape)


def make_column_major(x: Any) -> Any:
    """Returns the matrices `x` with adjacent rows adjacent in memory, if the library has strides.

    The scales of a matmul's tile are then contiguous, whatever the number of groups in a row.
    """
    return make_dense(x.swapaxes(-1, -2)).swapaxes(-1, -2)
