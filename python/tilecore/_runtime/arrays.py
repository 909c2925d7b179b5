"""Descriptors of users' arrays, and an adapter for each array library."""

import contextlib
import functools
import importlib
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

from tilecore import _hooks, _native
from tilecore._language.array_kinds import find_array_kind
from tilecore._language.regions import get_captured_dtype
from tilecore._language.types import (
    E2M1_PAIRS,
    STORAGE_DTYPES,
    DType,
    e4m3,
    e4m3fnuz,
    e5m2,
    e8m0,
    u8,
)
from tilecore._runtime.devices import HOST, MemoryLocation, choose_device

# DLPack's DLDeviceType; pinned memory counts as host memory, and managed as GPU memory.
_DEVICE_KINDS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "rocm", 11: "cpu", 13: "cuda"}
# DLPack's DLDataTypeCode.
_DTYPE_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
# The types that are not named by their kind and size, by their code, bits and lanes.
_SPECIAL_TYPES = {
    (6, 8, 1): "bool",
    (10, 8, 1): e4m3.name,
    (11, 8, 1): e4m3fnuz.name,
    (12, 8, 1): e5m2.name,
    (14, 8, 1): e8m0.name,
    (17, 4, 2): E2M1_PAIRS,
}


@dataclass(frozen=True, eq=False)
class Array:
    """A view of the memory of one of a call's objects."""

    name: str
    """The argument's name, for error messages."""
    dtype_name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""
    address: int
    location: MemoryLocation
    library: "Library"
    owner: Any
    """The library's array object, with its original shape."""
    is_aligned: bool = True
    """Whether the address and the strides are multiples of the element size."""
    is_read_only: bool = False
    has_contents: bool = True
    """False if `address` is a placeholder, as for a meta tensor."""
    index: int = -1
    """The index of `owner` in `Call.objects`."""
    capsule: object = None

    @property
    def dtype(self) -> DType:
        if self.dtype_name == E2M1_PAIRS:
            return u8
        if self.dtype_name not in STORAGE_DTYPES:
            raise TypeError(
                f"{self.name} must hold one of {', '.join(STORAGE_DTYPES)}, not {self.dtype_name}"
            )
        return STORAGE_DTYPES[self.dtype_name]

    def find_contiguous_dim(self, first: int = 0) -> int | None:
        """Returns the last dimension from `first` on with stride 1, if kernels can address the
        array.
        """
        dims = range(len(self.shape))[first:]
        if dims and 0 in self.shape:
            return dims[-1]
        used_strides = {dim: self.strides[dim] for dim, size in enumerate(self.shape) if size > 1}
        if not self.is_aligned or any(stride < 0 for stride in used_strides.values()):
            return None
        if used_strides.keys().isdisjoint(dims):
            return dims[-1] if dims else None
        return next((dim for dim in reversed(dims) if used_strides.get(dim) == 1), None)

    def may_share_memory(self, other: "Array") -> bool:
        return _native.may_share_memory(self._describe_memory(), other._describe_memory())

    def may_repeat_elements(self) -> bool:
        """Returns False if each stride exceeds the span of the dimensions with smaller strides."""
        span = 0
        for stride, size in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if size > 1 and stride <= span:
                return 0 not in self.shape
            span += (size - 1) * stride
        return False

    def _describe_memory(self) -> tuple[int, int, tuple[int, ...], tuple[int, ...]]:
        """Returns the layout in bytes, as NumPy's strides need not be multiples of an element."""
        size = self.owner.dtype.itemsize if hasattr(self.owner, "dtype") else self.dtype.bits // 8
        strides = self.owner.strides if self.library is NUMPY else [size * s for s in self.strides]
        return self.address, 1, (*self.shape, size), (*strides, 1)

    def view(self, dims: Sequence[tuple[int, int]]) -> "Array":
        """Returns a view of the same memory with the (size, stride) pairs in `dims`."""
        return replace(self, shape=tuple(d[0] for d in dims), strides=tuple(d[1] for d in dims))

    @property
    def is_dense(self) -> bool:
        dims = zip(self.shape, self.strides, get_dense_strides(self.shape), strict=True)
        return self.is_aligned and all(size == 1 or actual == dense for size, actual, dense in dims)

    @property
    def has_aligned_rows(self) -> bool:
        """Whether it meets `align = 16`, with its last dimension contiguous."""
        used_strides = [
            s for size, s in zip(self.shape[:-1], self.strides, strict=False) if size > 1
        ]
        byte_lengths = [
            step * self.dtype.storage_dtype.bits // 8 for step in (*used_strides, self.shape[-1])
        ]
        is_in_range = all(0 < length < 2**40 for length in byte_lengths) and 0 not in self.shape
        return is_in_range and all(x % 16 == 0 for x in (self.address, *byte_lengths))

    def reshape(self, shape: tuple[int, ...]) -> "Array":
        """Returns a view with `shape`. The array must be dense."""
        return replace(self, shape=shape, strides=get_dense_strides(shape))

    def with_dtype(self, dtype: DType) -> "Array":
        return replace(self, dtype_name=dtype.name)

    def view_captured(self) -> "Array":
        """Returns the array with the element type in which a traced function reads it."""
        return self.with_dtype(get_captured_dtype(self.dtype_name))

    def to_operand(self) -> _native.Operand:
        return _native.Operand(self.dtype.manifest_name, self.address, self.shape, self.strides)


def get_dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(size or 1 for size in shape[dim + 1 :]) for dim in range(len(shape)))


class Library(ABC):
    @abstractmethod
    def read(self, name: str, array: Any, stream: int | None) -> Array:
        """Returns the descriptor of `array`, which work on `stream` can then use."""

    @abstractmethod
    def get_allocator(
        self, prototype: Array, shape: Sequence[int], dtype: DType
    ) -> Callable[[], Any]:
        """Returns a function that allocates a dense array on the device of `prototype`."""

    def get_strided_allocator(
        self, prototype: Array, dtype: DType
    ) -> tuple[Callable[..., Any], Sequence[Any]]:
        """Returns a function of (sizes, strides, *rest) and `rest`, if calls can be replayed."""
        raise NotImplementedError

    def get_stream(self, array: Any) -> int | None:
        """Returns the library's current stream for the device of `array`, or None if unknown."""
        return 0

    def copy(self, destination: Any, source: Any) -> None:
        """Copies `source` to `destination`, with conversion and broadcasting."""
        destination[...] = source

    def duplicate(self, array: Array, shape: Sequence[int], dtype: DType) -> Any:
        """Returns a dense copy of the whole of `array.owner`, converted and broadcast."""
        copy = self.get_allocator(array, shape, dtype)()
        self.copy(copy, array.owner)
        return copy

    def can_allocate(self, prototype: Array) -> bool:
        return True

    def release_cached_memory(self) -> None:  # noqa: B027 (the default library caches none)
        """Returns the unused blocks of the library's allocator to the driver."""

    def mark_written(self, array: Any) -> None:  # noqa: B027 (most libraries do not track writes)
        pass


def _find_dtype(library: Any, name: str) -> Any:
    return getattr(
        library if hasattr(library, name) else importlib.import_module("ml_dtypes"), name
    )


def find_namespace(array: Any) -> Any:
    """Returns the module of the library of `array`."""
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return torch
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules[type(array).__module__.partition(".")[0]]


def convert(array: Any, dtype_name: str) -> Any:
    dtype = _find_dtype(find_namespace(array), dtype_name)
    return array.astype(dtype) if hasattr(array, "astype") else array.to(dtype)


def reinterpret(array: Any, dtype_name: str) -> Any:
    """Returns a view of `array` with another element type of the same size."""
    return array.view(_find_dtype(find_namespace(array), dtype_name))


class NumPy(Library):
    def read(self, name: str, array: Any, stream: int | None) -> Array:
        size = array.itemsize or 1
        address = array.__array_interface__["data"][0]
        return Array(
            name,
            array.dtype.name if array.dtype.isnative else f"byte-swapped {array.dtype.name}",
            array.shape,
            tuple(stride // size for stride in array.strides),
            address,
            HOST,
            self,
            array,
            is_aligned=math.gcd(address, *array.strides) % size == 0,
            is_read_only=not array.flags.writeable,
        )

    def get_allocator(
        self, prototype: Array, shape: Sequence[int], dtype: DType
    ) -> Callable[[], Any]:
        import numpy

        return functools.partial(numpy.empty, shape, _find_dtype(numpy, dtype.name))


def _select_device(array: Any) -> contextlib.AbstractContextManager[object]:
    """CuPy allocates, copies and picks streams on the current device, not on the array's."""
    device = getattr(array, "device", None)
    is_selectable = isinstance(device, contextlib.AbstractContextManager)
    return device if is_selectable else contextlib.nullcontext()  # type: ignore[return-value]


class DLPack(Library):
    """Any other library. Its host arrays are used as NumPy's."""

    def get_stream(self, array: Any) -> int | None:
        if _find_location(array) == HOST:
            return 0
        with _select_device(array):
            stream: int | None = getattr(array, "__cuda_array_interface__", {}).get("stream")
        return stream

    def read(self, name: str, array: Any, stream: int | None) -> Array:
        location = _find_location(array)
        if location is None:
            raise ValueError(
                f"{name} is on a device that is neither the host nor a CUDA or ROCm GPU"
            )
        # DLPack's handle for CUDA's default stream is 1.
        stream = None if location == HOST else stream or int(location.kind == "cuda")
        try:
            with _select_device(array):
                try:
                    capsule = array.__dlpack__(stream=stream, max_version=(1, 0))
                except TypeError:  # The producer predates DLPack 1.0.
                    capsule = array.__dlpack__(stream=stream)
            tensor = _native.DLPackTensor(capsule)
        except (BufferError, TypeError, RuntimeError) as error:
            raise TypeError(f"{name} cannot be read through DLPack: {error}") from None
        code, bits, lanes = tensor.dtype
        special_name, size = _SPECIAL_TYPES.get(tensor.dtype), bits * lanes // 8
        if not special_name and (code not in _DTYPE_KINDS or lanes != 1 or bits % 8 != 0):
            raise TypeError(f"{name} has the unsupported DLPack type {tensor.dtype}")
        shape = tuple(tensor.shape)
        result = Array(
            name,
            special_name or f"{_DTYPE_KINDS[code]}{bits}",
            shape,
            tuple(tensor.strides) or get_dense_strides(shape),
            tensor.address,
            location,
            self,
            array,
            is_aligned=tensor.address % size == 0,
            is_read_only=tensor.read_only,
            capsule=capsule,
        )
        return NUMPY.read(name, _to_numpy(result, size), None) if location == HOST else result

    def get_allocator(
        self, prototype: Array, shape: Sequence[int], dtype: DType
    ) -> Callable[[], Any]:
        if not self.can_allocate(prototype):
            raise TypeError(
                f"{prototype.name} is from a library that has no empty_like to allocate arrays with"
            )
        library = find_namespace(prototype.owner)
        options = {"order": "C"} if hasattr(prototype.owner, "flags") else {}
        element = _find_dtype(library, dtype.name)

        def allocate() -> Any:
            with _select_device(prototype.owner):
                # CuPy treats `shape=()` as absent.
                array = library.empty_like(
                    prototype.owner, dtype=element, shape=tuple(shape) or (1,), **options
                )
                return array if shape else array.reshape(())

        return allocate

    def can_allocate(self, prototype: Array) -> bool:
        return hasattr(find_namespace(prototype.owner), "empty_like")

    def copy(self, destination: Any, source: Any) -> None:
        with _select_device(destination):
            destination[...] = source


class Jax(DLPack):
    """JAX's arrays are always dense, and have no item assignment."""

    def get_stream(self, array: Any) -> int | None:
        return 0 if _find_location(array) == HOST else None

    def duplicate(self, array: Array, shape: Sequence[int], dtype: DType) -> Any:
        return self._convert(
            array.owner, shape, _find_dtype(find_namespace(array.owner), dtype.name)
        )

    def copy(self, destination: Any, source: Any) -> None:
        converted = self.read(
            "source", self._convert(source, destination.shape, destination.dtype), None
        )
        output = self.read("destination", destination, None)
        processor = choose_device(output.location, None).processor
        processor.copy(output.address, converted.address, destination.nbytes)

    @staticmethod
    def _convert(source: Any, shape: Sequence[int], element: Any) -> Any:
        numpy = importlib.import_module("jax.numpy")
        return numpy.array(numpy.broadcast_to(source, shape), dtype=element, copy=True)


NUMPY, DLPACK, JAX = NumPy(), DLPack(), Jax()


def _find_location(array: Any) -> MemoryLocation | None:
    code, ordinal = array.__dlpack_device__()
    kind = _DEVICE_KINDS.get(int(code))
    return None if kind is None else HOST if kind == "cpu" else MemoryLocation(kind, ordinal)


def is_on_gpu(array: Any) -> bool:
    kind = find_array_kind(array)
    if kind == "torch":
        return bool(array.is_cuda)
    return kind != "numpy" and _find_location(array) not in (HOST, None)


def _to_numpy(array: Array, element_bytes: int) -> Any:
    """Returns a NumPy view of `array`. Unlike `numpy.from_dlpack`, this supports bfloat16."""
    import numpy

    dtype = _find_dtype(numpy, u8.name if array.dtype_name == E2M1_PAIRS else array.dtype_name)
    if 0 in array.shape:
        return numpy.empty(array.shape, dtype)
    interface = {
        "version": 3,
        "shape": array.shape,
        "strides": tuple(stride * element_bytes for stride in array.strides),
        "typestr": f"|V{element_bytes}",
        "data": (array.address, array.is_read_only),
    }
    return numpy.asarray(SimpleNamespace(__array_interface__=interface, owner=array)).view(dtype)


def find_library(array: object) -> Library | None:
    """Returns the adapter for the library of `array`, or None if it is not an array."""
    kind = find_array_kind(array)
    if kind == "torch":
        library: Library = _hooks.get_torch_support().get_library()
        return library
    return {None: None, "numpy": NUMPY, "jax": JAX, "dlpack": DLPACK}[kind]
