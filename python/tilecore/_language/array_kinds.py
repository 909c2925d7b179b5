"""Recognises the arrays of the supported libraries, without importing any of them."""

import sys
from typing import Literal

from tilecore._language.types import i32, i64

ArrayKind = Literal["numpy", "torch", "jax", "dlpack"]


class SymbolicInteger:
    """An integer that varies between calls under `torch.compile`, and so is passed as an array."""

    ndim, shape = 0, ()

    def __init__(self, value: int) -> None:
        self.value, self.dtype = value, i32 if i32.can_hold(value) else i64


def find_array_kind(value: object) -> ArrayKind | None:
    """Returns the library or the protocol through which `value` is read, if it is an array."""
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.ndarray):
        return "numpy"
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return "torch"
    if (jax := sys.modules.get("jax")) and isinstance(value, jax.Array):
        return "jax"
    is_exporter = hasattr(value, "__dlpack__") and hasattr(value, "__dlpack_device__")
    return "dlpack" if is_exporter and not isinstance(value, type) else None


def is_array(value: object) -> bool:
    return find_array_kind(value) is not None
