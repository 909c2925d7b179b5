"""The types of traced values. `str` of a type is its MLIR syntax."""

import math
import operator
from dataclasses import dataclass
from typing import Any, Literal

Shape = tuple[int, int]

# A dimension must fit the kernels' 32-bit coordinates.
MAX_SIZE = 2**30
MAX_RANK = 5
MAX_TILE_RANK = 3


@dataclass(frozen=True)
class DType:
    """An element type, such as `tilecore.bf16`."""

    name: str
    """The name in NumPy and PyTorch."""
    mlir: str
    bits: int
    alias: str = ""
    """The name in TileCore, if it differs from `mlir`."""

    def __str__(self) -> str:
        return self.mlir

    def __repr__(self) -> str:
        return f"tilecore.{self.alias or self.mlir}"

    @property
    def is_float(self) -> bool:
        return "float" in self.name

    @property
    def is_unsigned(self) -> bool:
        return self.name.startswith("uint")

    @property
    def manifest_name(self) -> str:
        if self.bits == 1:
            return self.name
        return self.alias if self.is_float and self.alias else self.mlir

    @property
    def storage_dtype(self) -> "DType":
        """The element type in an array, where a boolean takes one byte."""
        return i8 if self.bits == 1 else self

    @property
    def min_integer(self) -> int:
        """The minimum of an integer or boolean type."""
        return -(1 << self.bits - 1) if self.name.startswith("int") else 0

    def can_hold(self, number: float) -> bool:
        """Returns whether `number` is in the range of this integer or boolean type."""
        return self.min_integer <= number < self.min_integer + (1 << self.bits)


f64 = DType("float64", "f64", 64)
f32 = DType("float32", "f32", 32)
f16 = DType("float16", "f16", 16)
bf16 = DType("bfloat16", "bf16", 16)
tf32 = DType("tensorfloat32", "tf32", 19)
e4m3 = DType("float8_e4m3fn", "f8E4M3FN", 8, "e4m3")
e5m2 = DType("float8_e5m2", "f8E5M2", 8, "e5m2")
e4m3fnuz = DType("float8_e4m3fnuz", "f8E4M3FNUZ", 8, "e4m3fnuz")
e8m0 = DType("float8_e8m0fnu", "f8E8M0FNU", 8, "e8m0")
i64 = DType("int64", "i64", 64)
i32 = DType("int32", "i32", 32)
i16 = DType("int16", "i16", 16)
i8 = DType("int8", "i8", 8)
u64 = DType("uint64", "i64", 64, "u64")
u32 = DType("uint32", "i32", 32, "u32")
u16 = DType("uint16", "i16", 16, "u16")
u8 = DType("uint8", "i8", 8, "u8")
i1 = DType("bool", "i1", 1)

FP8_DTYPES = (e4m3, e5m2, e4m3fnuz)
"""The 8-bit floats that can be the elements of a matmul's operands."""

E2M1 = "float4_e2m1fn"
"""The type of ml_dtypes, with one value in each byte."""
E2M1_PAIRS = "float4_e2m1fn_x2"
"""The type of PyTorch. Like raw bytes, it holds two values, the first in the low nibble."""

STORAGE_DTYPES = {
    dtype.name: dtype
    for dtypes in (
        (f32, f16, bf16, e4m3, e5m2, e8m0, i32, i16, i8, u8),
        (f64, i64, i1, u16, u32, u64, e4m3fnuz),
    )
    for dtype in dtypes
}
_BY_NAME = {
    name: dtype
    for dtype in (*STORAGE_DTYPES.values(), tf32)
    for name in (dtype.name, dtype.alias or dtype.mlir)
}


def get_dtype_name(dtype: object) -> str:
    """Returns a name such as "float16" for a dtype of TileCore, NumPy, ml_dtypes or PyTorch."""
    if isinstance(dtype, DType):
        return dtype.name
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def to_dtype(dtype: object, name: str = "dtype") -> DType:
    result = _BY_NAME.get(get_dtype_name(dtype))
    if result is None:
        raise TypeError(f"{name} must be one of {', '.join(STORAGE_DTYPES)}, not {dtype!r}")
    return result


def to_integer(value: Any, name: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a constant integer, not {value!r}") from None


def next_power_of_2(number: int) -> int:
    """Returns the least power of two that is at least the constant `number`."""
    return 1 << max(to_integer(number, "number") - 1, 0).bit_length()


def to_shape(shape: Any, name: str = "shape", min_size: int = 1) -> Shape:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise TypeError(f"{name} must be (rows, columns), not {shape!r}")
    rows, columns = (to_integer(size, f"each size in {name}") for size in shape)
    if rows < min_size or columns < min_size:
        raise ValueError(
            f"{name} must be {'positive' if min_size else 'at least 0'}, not {shape!r}"
        )
    return rows, columns


def to_tile_shape(shape: Any, name: str = "shape") -> tuple[int, ...]:
    if not isinstance(shape, tuple | list) or not 1 <= len(shape) <= MAX_TILE_RANK:
        raise TypeError(f"{name} must be a tuple of 1 to {MAX_TILE_RANK} sizes, not {shape!r}")
    sizes = tuple(to_integer(size, f"each size in {name}") for size in shape)
    if min(sizes) < 1:
        raise ValueError(f"{name} must be positive, not {shape!r}")
    return sizes


@dataclass(frozen=True)
class TileType:
    shape: tuple[int, ...]
    """In MLIR, all sizes but the last are merged into the rows."""
    dtype: DType
    layout: str = ""

    def __str__(self) -> str:
        layout = f", {self.layout}" if self.layout else ""
        return f"tensor<{math.prod(self.shape[:-1])}x{self.shape[-1]}x{self.dtype.mlir}{layout}>"


def _format_sizes(shape: tuple[int | None, ...]) -> str:
    return "".join(["?x" if size is None else f"{size}x" for size in shape])


@dataclass(frozen=True)
class ViewType:
    shape: tuple[int | None, ...]
    """None where the size is known only at run time."""
    dtype: DType
    contiguous: int
    space: Literal["global", "shared", "tmem"] = "global"
    layout: str = ""

    def __str__(self) -> str:
        sizes = _format_sizes(self.shape)
        layout = self.layout or f"contiguous = {self.contiguous}"
        return f"!tile.view<{sizes}{self.dtype.storage_dtype}, {self.space}, {layout}>"


@dataclass(frozen=True)
class OpaqueType:
    """Any other MLIR type, identified by its syntax."""

    text: str
    element_types: tuple["Type", ...] = ()
    """The buffer types of a ring, or the tile type of a pending accumulator or a softmax state."""
    is_data: bool = False
    """Whether a loop or a branch can yield it."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class TensorType:
    """A tensor of the tensor level."""

    shape: tuple[int | None, ...]
    """None where the size is known only at run time."""
    dtype: DType

    def __str__(self) -> str:
        # The Dynamo of PyTorch 2.11 cannot format an object as a constant string.
        return f"tensor<{_format_sizes(self.shape)}{self.dtype.mlir}>"


Type = DType | TileType | ViewType | TensorType | OpaqueType
INDEX = OpaqueType("index")


def make_tensor_type(dtype: DType, rank: int) -> TensorType:
    """Returns the tensor type of `rank` dynamic dimensions."""
    return TensorType((None,) * rank, dtype)
