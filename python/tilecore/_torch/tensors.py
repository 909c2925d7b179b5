"""PyTorch's tensors as arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tilecore import _native
from tilecore._language.types import E2M1_PAIRS, DType, get_dtype_name
from tilecore._runtime.arrays import Array, Library, get_dense_strides
from tilecore._runtime.devices import HOST, MemoryLocation
from tilecore._torch.modes import DEFAULT_MODE_CONDITIONS, PLAIN_TYPES, is_intercepted, is_plain


def get_memory_location(device: torch.device) -> MemoryLocation:
    if device.type != "cuda":
        return HOST
    return MemoryLocation("rocm" if torch.version.hip else "cuda", device.index)


class Torch(Library):
    def read(self, name: str, array: torch.Tensor, stream: int | None) -> Array:
        if array.is_neg():
            raise TypeError(f"{name} must be a plain strided tensor; call resolve_neg() on it")
        if array.layout != torch.strided or array.is_nested:
            raise TypeError(f"{name} must be a plain strided tensor")
        if array.device.type not in ("cpu", "cuda", "meta"):
            raise ValueError(f"{name} is on {array.device}, but must be on the CPU or a GPU")
        # A fake tensor has no address, so any aligned one is used.
        address = array.data_ptr() if is_plain(array) else 256
        return Array(
            name,
            get_dtype_name(array.dtype),
            tuple(array.shape),
            tuple(array.stride()),
            address,
            get_memory_location(array.device),
            self,
            array,
            is_aligned=address % array.element_size() == 0,
            has_contents=is_plain(array),
        )

    def get_stream(self, array: torch.Tensor) -> int:
        on_gpu = array.is_cuda and is_plain(array)
        return int(torch.cuda.current_stream(array.device).cuda_stream) if on_gpu else 0

    def get_allocator(
        self, prototype: Array, shape: Sequence[int], dtype: DType
    ) -> Callable[[], Any]:
        function, rest = self.get_strided_allocator(prototype, dtype)
        return functools.partial(function, tuple(shape), get_dense_strides(shape), *rest)

    def get_strided_allocator(
        self, prototype: Array, dtype: DType
    ) -> tuple[Callable[..., Any], Sequence[Any]]:
        tensor, element = prototype.owner, getattr(torch, dtype.name)
        is_direct = tensor.is_cuda and is_plain(tensor) and not is_intercepted()
        if is_direct and tensor.get_device() == torch.cuda.current_device():
            # Inductor's allocation function, which takes under half the time of `new_empty`.
            return torch._C._dynamo.guards._empty_strided_cuda, [element]
        # A new empty tensor, so that the allocator does not keep the user's memory alive.
        return tensor.new_empty(0, dtype=element).new_empty_strided, []

    def copy(self, destination: torch.Tensor, source: torch.Tensor | float) -> None:
        if isinstance(source, torch.Tensor) and get_dtype_name(source.dtype) == E2M1_PAIRS:
            source = source.view(torch.uint8)
        destination[...] = source

    def release_cached_memory(self) -> None:
        torch.cuda.empty_cache()

    def mark_written(self, array: torch.Tensor) -> None:
        """Increments the version counter, so autograd detects writes to saved tensors."""
        torch.autograd.graph.increment_version(array)


_LIBRARY = Torch()


def get_library() -> Library:
    return _LIBRARY


if hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    _native.set_tensor_library(
        PLAIN_TYPES,
        torch.Tensor.__dlpack_c_exchange_api__,
        torch.is_grad_enabled,
        torch._C._increment_version,
        DEFAULT_MODE_CONDITIONS,
    )
