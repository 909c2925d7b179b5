"""Host arrays as Triton's pointer arguments."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import triton
from triton._utils import canonicalize_dtype

from tilecore._language.array_kinds import is_array
from tilecore._language.types import get_dtype_name
from tilecore._runtime.arrays import Array, find_library
from tilecore._runtime.devices import HOST

# A GPU's allocations have this alignment.
ALLOCATION_ALIGNMENT = 256
# Triton specializes a kernel on whether each pointer has this alignment.
_SPECIALIZED_ALIGNMENT = 16


@dataclass(frozen=True)
class _ElementType:
    """The members of `torch.dtype` that Triton uses."""

    name: str
    itemsize: int

    def __str__(self) -> str:
        return self.name

    @property
    def is_floating_point(self) -> bool:
        return self.name.startswith(("fp", "bf"))


def _find_allocation_offset(array: Array, element_bytes: int) -> int:
    """Returns the bytes from the start of the allocation that `array` is a view of."""
    root = array.owner
    if isinstance(root, np.ndarray):
        while isinstance(root.base, np.ndarray):
            root = root.base
        offset = array.address - root.ctypes.data
    else:
        offset = root.storage_offset() * element_bytes
    # Views of one memory from different libraries must agree on their alignment.
    is_consistent = (array.address - offset) % _SPECIALIZED_ALIGNMENT == 0
    return int(offset) if is_consistent or not array.has_contents else array.address


class Pointer:
    """A host array, with the members of a PyTorch tensor that Triton uses."""

    def __init__(self, name: str, value: Any, dtype: object = None) -> None:
        if (library := find_library(value)) is None:
            raise TypeError(f"{name} must be an array, not {type(value).__name__}")
        self.array = array = library.read(name, value, 0)
        if array.location != HOST:
            raise ValueError(f"{name} is on {array.location}, but must be on the host")
        if not array.is_aligned:
            raise ValueError(f"{name} must be aligned to the size of its elements")
        size, dtype_name = array.owner.dtype.itemsize, get_dtype_name(dtype or array.dtype_name)
        try:
            self.dtype = _ElementType(canonicalize_dtype(dtype_name), size)
        except KeyError:
            raise TypeError(f"{name} holds {dtype_name}, which Triton does not support") from None
        self.shape = array.shape
        reaches = [(n - 1) * step * size for n, step in zip(self.shape, self.stride(), strict=True)]
        start = array.address + sum(x for x in reaches if x < 0)
        stop = array.address + sum(x for x in reaches if x > 0) + size
        self.span = range(array.address, array.address) if 0 in self.shape else range(start, stop)
        """The host addresses from its first byte to its last."""
        self._offset = _find_allocation_offset(array, size)

    def data_ptr(self) -> int:
        """Returns an address with the alignment that the array would have on a GPU."""
        return ALLOCATION_ALIGNMENT + self._offset % ALLOCATION_ALIGNMENT

    def ptr_range(self) -> int:
        return len(self.span)

    def stride(self, dim: int | None = None) -> Any:
        return self.array.strides if dim is None else self.array.strides[dim]

    def element_size(self) -> int:
        return self.dtype.itemsize


def wrap_array(array: Any) -> Any:
    """Returns a NumPy array in a form that Triton's `TensorDescriptor` accepts. It is no copy."""
    return Pointer("array", array)


def to_pointer(name: str, value: Any) -> Pointer:
    if isinstance(value, triton.TensorWrapper):
        return Pointer(name, value.base, value.dtype)
    return value if isinstance(value, Pointer) else Pointer(name, value)


def convert_argument(name: str, value: Any) -> Any:
    """Returns `value` in a form that Triton can specialize a kernel on."""
    if isinstance(value, tuple):
        items = [convert_argument(f"{name}_{index}", item) for index, item in enumerate(value)]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if isinstance(value, np.generic):
        return value.item()
    is_pointer = is_array(value) or isinstance(value, triton.TensorWrapper)
    return to_pointer(name, value) if is_pointer else value
