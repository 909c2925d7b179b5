"""The low-precision formats, and their inference from the types of an operand and its scales."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tilecore._language.types import (
    E2M1,
    E2M1_PAIRS,
    bf16,
    e4m3,
    e4m3fnuz,
    e5m2,
    e8m0,
    f16,
    f32,
    i8,
    i32,
    u8,
)

# The rows and columns that share a scale. None means the whole dimension.
Block = tuple[int | None, int | None]
PER_TENSOR: Block = (None, None)
PER_ROW: Block = (1, None)

# The hardware reads scales in atoms of this many rows and columns.
ATOM = (128, 4)
ATOM_BYTES = math.prod(ATOM)


GROUP_SIZES = tuple(2**exponent for exponent in range(4, 13))
# `pack_weights` permutes each aligned block of this many values, and appends this to the format.
PACKED_BLOCK_SIZE, PACKED_SUFFIX = 32, ".packed_v1"


class Quantized(NamedTuple):
    """The result of `quantize`, in the order of the parameters of `dequantize`."""

    data: Any
    scale: Any
    format: str
    tensor_scale: Any = 1.0
    """For nvfp4, a float32 array with a second-level scale for each matrix. Pass it in `alpha`."""


class QuantizedIntegers(NamedTuple):
    """Like `Quantized`, for the integer formats. A value is `(data - zero_point) * scale`."""

    data: Any
    scale: Any
    format: str
    tensor_scale: Any = 1.0
    zero_point: Any = None
    """A byte for each scale, or None for the middle of the format's range."""
    permutation: Any = None
    """If it is not None, column `i` of `data` multiplies the activations' `permutation[i]`."""


class Format(NamedTuple):
    name: str
    elements: tuple[str, ...]
    """The accepted element types. Raw uint8 is interpreted as the first."""
    scale: str
    blocks: tuple[Block, ...]
    encoding: str = ""
    """The attribute of `tile.quantized_matmul`, for the formats that need that op."""

    @property
    def is_fp4(self) -> bool:
        return E2M1 in self.elements

    @property
    def is_integer(self) -> bool:
        return "int" in self.encoding

    @property
    def is_packed(self) -> bool:
        return self.name.endswith(PACKED_SUFFIX)

    @property
    def bits(self) -> int:
        return 4 if self.is_fp4 or self.encoding in ("e2m1", "int4", "uint4") else 8

    def accepts_data(self, dtype_name: str) -> bool:
        return dtype_name in self.elements or (dtype_name == u8.name and not self.is_packed)

    def accepts_scale(self, dtype_name: str | None) -> bool:
        if self.is_integer:
            return dtype_name in (f16.name, bf16.name, f32.name)
        return dtype_name in (self.scale, None if self.scale == f32.name else u8.name)


def _list_formats() -> list[Format]:
    fp8, fp4 = (e4m3.name, e5m2.name), (E2M1_PAIRS, E2M1)
    groups = PER_TENSOR, PER_ROW, *((1, size) for size in GROUP_SIZES)
    formats = [
        Format("fp8", (*fp8, e4m3fnuz.name), f32.name, (PER_TENSOR, PER_ROW, (1, 128), (128, 128))),
        Format("mxfp8", fp8, e8m0.name, ((1, 32),)),
        Format("mxfp4", fp4, e8m0.name, ((1, 32),)),
        Format("nvfp4", fp4, e4m3.name, ((1, 16),)),
        Format("int4", (i8.name,), f32.name, groups, "int4"),
        Format("uint4", (u8.name,), f32.name, groups, "uint4"),
        Format("int8", (i8.name,), f32.name, groups, "int8"),
        Format("uint8", (u8.name,), f32.name, groups, "uint8"),
    ]
    return formats + [
        Format(name + PACKED_SUFFIX, (i32.name,), scale, blocks, encoding or "e2m1")
        for name, _, scale, blocks, encoding in filter(lambda format: format.bits == 4, formats)
    ]


FORMATS = {format.name: format for format in _list_formats()}


class ArgumentNames(NamedTuple):
    """The names of an operand's arguments, for error messages."""

    data: str
    scale: str
    format: str


def get_format(format: object, name: str) -> Format:
    if not isinstance(format, str) or format not in FORMATS:
        raise ValueError(f"{name} must be one of {', '.join(FORMATS)}, not {format!r}")
    return FORMATS[format]


def find_format(
    names: ArgumentNames, format_name: object, data: str, scale: str | None
) -> Format | None:
    """Infers the format from the dtype names `data` and `scale`. A 16-bit operand has none."""
    if format_name is None and data in (f16.name, bf16.name):
        if scale is not None:
            raise TypeError(f"{names.scale} is given, but {names.data} holds {data}, unscaled")
        return None
    if format_name is None and data in (u8.name, i8.name, i32.name):
        content = "words" if data == i32.name else "bytes"
        raise TypeError(
            f"{names.data} holds raw {content}, so {names.format} must specify their format"
        )
    if format_name is None:
        formats = [format for format in FORMATS.values() if not format.encoding]
    else:
        formats = [get_format(format_name, names.format)]
    data_matches = [format for format in formats if format.accepts_data(data)]
    if not data_matches:
        element_names = dict.fromkeys(element for format in formats for element in format.elements)
        expected = ", ".join(
            element_names if format_name else [f16.name, bf16.name, *element_names]
        )
        purpose = f" for {format_name}" if format_name else ""
        if formats[0].accepts_data(u8.name) and u8.name not in element_names:
            expected += " or uint8"
        raise TypeError(f"{names.data} must hold {expected}{purpose}, not {data}")
    scale_matches = [format for format in data_matches if format.accepts_scale(scale)]
    if not scale_matches:
        expected = " or ".join(
            f"{'float16, bfloat16 or ' * format.is_integer}{format.scale} for {format.name}"
            for format in data_matches
        )
        actual = f", not of {scale}" if scale else ""
        raise TypeError(f"{names.scale} must be an array of {expected}{actual}")
    if len(scale_matches) > 1:
        choices = " or ".join(format.name for format in scale_matches)
        raise TypeError(f"{names.scale} holds raw bytes, so {names.format} must specify {choices}")
    return scale_matches[0]


def count_columns(format: Format | None, data: str, stored_column_count: int) -> int:
    """Returns the number of values in a row of `stored_column_count` elements of type `data`."""
    if format is None or format.bits == 8 or data == E2M1:
        return stored_column_count
    return (8 if format.is_packed else 2) * stored_column_count


def check_zero_point(name: str, format: Format | None, dtype_name: str, shapes: Any) -> None:
    """Checks the zero points `name`. `shapes` has their shape and that of the scales."""
    if format is None or not format.is_integer:
        actual = format.name if format else "an unscaled operand"
        raise TypeError(f"{name} is only for the integer formats, not for {actual}")
    if dtype_name not in (i8.name, u8.name):
        raise TypeError(f"{name} must hold int8 or uint8, not {dtype_name}")
    if tuple(shapes[0]) != tuple(shapes[1]):
        raise ValueError(
            f"{name} must have the shape of the scales, {tuple(shapes[1])}, not {tuple(shapes[0])}"
        )


def count_blocks(shape: Sequence[int], block: Block) -> tuple[int, ...]:
    return tuple(-(-size // step) if step else 1 for size, step in zip(shape, block, strict=True))


class ScaleLayout(NamedTuple):
    block: Block
    shape: tuple[int, ...]
    """The shape of the plain scales, or the rows, columns and bytes of the atoms."""

    @property
    def is_packed(self) -> bool:
        return len(self.shape) == 3


def find_scale_layout(
    name: str,
    format: Format,
    matrix: Sequence[int],
    shape: Sequence[int],
    scale_layout: str | None = None,
) -> ScaleLayout:
    """Returns the layout of scales of `shape` for `matrix`. All that match are equivalent.

    `scale_layout` is "plain", "packed", or None to decide by the shape.
    """
    if scale_layout not in (None, "plain", "packed"):
        raise ValueError(f"scale_layout must be 'plain', 'packed' or None, not {scale_layout!r}")
    layouts = [ScaleLayout(block, count_blocks(matrix, block)) for block in format.blocks]
    shape, count = tuple(shape), math.prod(shape)
    if format.scale == f32.name:
        if scale_layout == "packed":
            content = "wider floats" if format.is_integer else "float32"
            raise ValueError(f"{name} holds {content}, but only one-byte scales can be packed")
        shape = (1, 1) if count == 1 else (count, 1) if len(shape) == 1 else shape
    elif format.is_packed:
        if scale_layout == "packed":
            raise ValueError(f"{name} must be plain for {format.name}, not packed")
    else:
        atoms = count_blocks(layouts[0].shape, ATOM)
        layouts.append(ScaleLayout(layouts[0].block, (*atoms, ATOM_BYTES)))
        packed = layouts[-1]
        is_split = len(shape) == 1 or (len(shape) > 2 and shape[:2] == atoms)
        # torchao's shape, which has at least twice the columns of the plain scales.
        is_blocked = shape == (32 * atoms[0], 16 * atoms[1])
        if scale_layout == "packed" or (scale_layout is None and (is_split or is_blocked)):
            if count == math.prod(packed.shape):
                return packed
            if scale_layout == "packed":
                raise ValueError(
                    f"{name} must have {math.prod(packed.shape)} packed elements for "
                    f"{matrix[0]} x {matrix[1]} values of {format.name}, but has the shape {shape}"
                )
        if scale_layout == "plain":
            layouts.pop()
    for layout in layouts:
        if layout.shape == shape:
            return layout
    expected = " or ".join(dict.fromkeys(str(layout.shape) for layout in layouts))
    raise ValueError(
        f"{name} must have the shape {expected} for {matrix[0]} x {matrix[1]} values of "
        f"{format.name}, not {shape}"
    )
