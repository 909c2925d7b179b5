"""Printing and assertions inside a launch."""

from tilecore._language import builders
from tilecore._language.launch import is_in_launch
from tilecore._language.promotion import get_compute_dtype
from tilecore._language.tiles import broadcast_together, to_tile
from tilecore._language.types import i1, i64, u32
from tilecore._language.views import require


def _check_in_launch(name: str) -> None:
    if not is_in_launch():
        raise RuntimeError(f"{name} can be called only inside tilecore.launch or tilecore.tiles")


def device_print(label: str, *values: object) -> None:
    """Prints the block's index, `label` and `values`, in one line for each element of the tiles."""
    _check_in_launch("device_print")
    tiles = [
        x.astype(i64 if x.dtype == u32 else get_compute_dtype(x.dtype))
        for x in map(to_tile, values)
    ]
    builders.print(label, broadcast_together(tiles))


def device_assert(condition: object, message: str = "device_assert failed") -> None:
    """Stops the launch with `message` unless every element of `condition` is true."""
    _check_in_launch("device_assert")
    is_true = to_tile(condition).astype(i1)
    if is_true.shape:
        is_true = builders.any(is_true ^ True, results=[i1]) ^ True
    require(is_true, message)
