"""The scheduled level: buffers, rings, roles, copy engines and the tensor cores' instructions.

The names are those of the tile dialect's ops, whose descriptions apply here too.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tilecore._language import builders, ir
from tilecore._language.builders import (
    async_arrive,
    async_commit,
    async_copy,
    async_gather,
    async_wait,
    barrier_arrive,
    barrier_expect,
    barrier_wait,
    copy_scales,
    fence,
    pass_turn,
    publish,
    release,
    sync,
    take_turn,
    tma_gather,
    tma_load,
    tma_store,
    tma_store_wait,
    try_cancel,
    umma_commit,
    wgmma_wait,
)
from tilecore._language.ir import Operand, Value
from tilecore._language.layout import Layout, format_layout
from tilecore._language.tiles import Tile, convert_to_type, get_tile_type
from tilecore._language.types import (
    OpaqueType,
    Shape,
    ViewType,
    i32,
    to_dtype,
    to_integer,
    to_shape,
    u8,
)
from tilecore._language.views import View

__all__ = [
    "acquire", "alias", "alloc", "async_arrive", "async_commit", "async_copy", "async_gather",
    "async_wait", "await_", "barrier_alloc", "barrier_arrive", "barrier_expect", "barrier_wait",
    "cancelled_block", "cluster_rank", "convert_layout", "copy_scales", "descriptor", "fence",
    "pass_turn", "pending", "publish", "release", "ring", "role", "roles", "select_buffer",
    "shared", "shared_scales", "spread", "sync", "take_turn", "tiled_mma", "tma_gather", "tma_load",
    "tma_store", "tma_store_wait", "tmem", "tmem_scales", "try_cancel", "umma", "umma_commit",
    "wait", "wgmma", "wgmma_wait",
]  # fmt: skip


def shared(
    shape: Shape, dtype: object, *, contiguous: int = 1, layout: Layout | None = None
) -> ViewType:
    """The type of a buffer in shared memory. By default it has the layout that TMA and MMAs use."""
    contiguous = to_integer(contiguous, "contiguous")
    return ViewType(to_shape(shape), to_dtype(dtype), contiguous, "shared", format_layout(layout))


def tmem(shape: Shape, dtype: object) -> ViewType:
    """The type of a buffer in tensor memory."""
    return ViewType(to_shape(shape), to_dtype(dtype), 1, "tmem")


def _with_layout(buffer: ViewType, name: str) -> ViewType:
    return replace(buffer, layout=f"#tile.layout<{name}<{buffer.shape[0]}x{buffer.shape[1]}>>")


def shared_scales(shape: Shape, dtype: object) -> ViewType:
    """The type of a buffer that `tma_load` fills with whole atoms of block scales."""
    return _with_layout(shared(shape, dtype), "scales")


def tmem_scales(shape: Shape, dtype: object) -> ViewType:
    """The type of a buffer that `copy_scales` fills, for `umma`."""
    return _with_layout(tmem(shape, dtype), "tmem_scales")


def spread(shape: Shape) -> ViewType:
    """The type of a shared buffer of padded fp4, with K along the columns, to multiply by fp8."""
    return _with_layout(shared(shape, u8), "spread")


def _check_buffers(*buffers: object) -> None:
    if not buffers or not all(isinstance(buffer, ViewType) for buffer in buffers):
        raise TypeError(f"expected buffer types from shared() or tmem(), not {buffers!r}")


def alloc(buffer: ViewType, count: int | None = None) -> View:
    """Allocates a buffer, or `count` buffers for `select_buffer` to index."""
    _check_buffers(buffer)
    view: View = builders.alloc([], count, results=[buffer])
    return view


def alias(buffer: View, type: ViewType, offset: int = 0) -> View:
    """Returns a buffer at `offset` in `buffer`: bytes of shared, or columns of tensor memory."""
    _check_buffers(type)
    view: View = builders.alias(buffer, offset, results=[type])
    return view


def select_buffer(buffers: Value, index: Operand) -> Any:
    return builders.select_buffer(buffers, index, results=[ir.to_value(buffers, "buffers").type])


def barrier_alloc(arrivals: int, count: int | None = None) -> Value:
    barrier: Value = builders.barrier_alloc(arrivals, count, results=[OpaqueType("!tile.barrier")])
    return barrier


def ring(*buffers: ViewType, depth: int | None = None, alias: Value | None = None) -> Value:
    """Creates a ring buffer, whose slots each have one buffer of every type in `buffers`.

    `depth` is the stage count, by default the maximum that fits. With `alias`, the two rings use
    the same slots' memory alternately.
    """
    _check_buffers(*buffers)
    type = OpaqueType(f"!tile.ring<{', '.join(map(str, buffers))}>", buffers)
    result: Value = builders.ring(depth, alias, results=[type])
    return result


def _get_slot_types(ring: Value) -> list[Any]:
    return [OpaqueType("!tile.slot"), *ir.get_opaque_type(ring, "ring").element_types]


def acquire(ring: Value) -> Sequence[Any]:
    """Waits until the next slot is free, and returns it and its buffers. `publish` commits it."""
    return tuple(builders.acquire(ring, results=_get_slot_types(ring)))


def wait(ring: Value) -> Sequence[Any]:
    """Waits until the next slot is full, and returns it and its buffers. `release` frees it."""
    return tuple(builders.wait(ring, results=_get_slot_types(ring)))


def roles() -> contextlib.AbstractContextManager[object]:
    """Warp specialization: contains only `with role(...)` statements, which run concurrently."""
    return ir.Region(lambda body: builders.roles(regions=[body]))


def role(
    name: str, warps: int, *, registers: int | None = None, solo: bool = False
) -> contextlib.AbstractContextManager[object]:
    """The program of the block's next `warps` warps. With `solo`, one elected thread runs it."""
    return ir.Region(lambda body: builders.role(name, warps, registers, solo, regions=[body]))


def cluster_rank() -> Tile:
    rank: Tile = builders.id("cluster_rank", results=[i32])
    return rank


def cancelled_block(response: View) -> Tile:
    """Returns the first block of the cluster that `try_cancel` cancelled, or -1."""
    block: Tile = builders.cancelled_block(response, results=[i32])
    return block


def convert_layout(tile: Tile, layout: Layout) -> Tile:
    return convert_to_type(tile, replace(get_tile_type(tile, "tile"), layout=format_layout(layout)))


def descriptor(buffer: View, k: int) -> Value:
    """Returns the MMA descriptor of `buffer`. `k` is its reduction dimension: 1 for A, 0 for B."""
    type = f"!tile.descriptor<{ir.to_value(buffer, 'buffer').type}, k = {to_integer(k, 'k')}>"
    result: Value = builders.descriptor(buffer, results=[OpaqueType(type)])
    return result


def _create_descriptors(*operands: Value) -> list[Value]:
    """Replaces the operands A and B with descriptors, if they are in shared memory."""
    return [
        descriptor(operand, k)
        if isinstance(operand, View) and operand.type.space == "shared"
        else operand
        for operand, k in zip(operands, (1, 0), strict=True)
    ]


def pending(tile: Tile) -> Value:
    """Converts a tile to the accumulator of `wgmma`."""
    type = get_tile_type(tile, "tile")
    result: Value = builders.pending(
        tile, results=[OpaqueType(f"!tile.pending<{type}>", (type,), is_data=True)]
    )
    return result


def wgmma(a: Value, b: Value, acc: Value) -> Value:
    """Starts `acc + a @ b` on Hopper. B is in shared memory; A is there too, or is a tile."""
    a, b = _create_descriptors(a, b)
    result: Value = builders.wgmma(a, b, acc, results=[ir.get_opaque_type(acc, "pending")])
    return result


def await_(acc: Value) -> Tile:
    """Waits for the role's `wgmma`, and returns the accumulator."""
    tile: Tile = builders.await_(acc, results=ir.get_opaque_type(acc, "pending").element_types)
    return tile


def umma(
    a: Value,
    b: Value,
    acc: View,
    accumulate: Operand,
    *,
    a_scale: View | None = None,
    b_scale: View | None = None,
    pair: bool = False,
) -> None:
    """Starts `tcgen05.mma` into tensor memory. B is in shared memory; A is in either."""
    a, b = _create_descriptors(a, b)
    builders.umma(a, b, acc, accumulate, a_scale, b_scale, pair)


def tiled_mma(
    a: Tile,
    b: Tile,
    acc: Tile,
    *,
    atom: str,
    warps: Shape,
    group_size: int | None = None,
    swapped: bool = False,
) -> Tile:
    """`acc + a @ b`, by a grid of warps that repeat one instruction, such as "wmma.gfx12"."""
    results = [get_tile_type(acc, "acc")]
    tile: Tile = builders.tiled_mma(a, b, acc, atom, warps, group_size, swapped, results=results)
    return tile
