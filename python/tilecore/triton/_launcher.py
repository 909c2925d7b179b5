"""Passes a compiled kernel its arguments, by the conventions of Triton's launchers."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from triton.backends.nvidia.driver import TMA_DTYPE_DEVICE_TO_HOST

from tilecore import _native
from tilecore._runtime.devices import TARGETS, Device, translate_errors
from tilecore._runtime.timeline import affects_timing
from tilecore.triton._arrays import ALLOCATION_ALIGNMENT, Pointer, to_pointer
from tilecore.triton._compiler import Configuration

Argument = _native.KernelArgument

_FLOAT_TYPES = {
    "fp16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "fp32": np.float32,
    "fp64": np.float64,
}
# The value of CU_TENSOR_MAP_DATA_TYPE_TFLOAT32.
_TENSOR_MAP_TF32 = 11
_MAX_GRID_SIZE = 2**31 - 1


def _create_scalar(type: str, value: Any) -> Argument:
    if type in _FLOAT_TYPES:
        encoded = np.array(value, _FLOAT_TYPES[type]).tobytes()
        return Argument.create_scalar(int.from_bytes(encoded, "little"), len(encoded))
    size = max(int(type[1:]) // 8, 1)
    return Argument.create_scalar(int(value) % 256**size, size)


def _flatten_arguments(name: str, type: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    """Yields the name, type and value of each argument that is not a constant."""
    if isinstance(type, tuple):
        for index, item in enumerate(zip(type, value, strict=True)):
            yield from _flatten_arguments(f"{name}_{index}", *item)
    elif type != "constexpr":
        yield name, type, value


@dataclass
class _Allocation:
    """Arrays that overlap, and so share one buffer on the device."""

    name: str
    span: range
    pointers: list[Pointer]

    def to_host_buffer(self, is_modelled: bool) -> _native.HostBuffer:
        first, arrays = self.pointers[0], [pointer.array for pointer in self.pointers]
        if not is_modelled and not first.array.has_contents:
            raise ValueError(f"{self.name} has no data, as it is a meta or a fake tensor")
        is_copied = not is_modelled or any(map(affects_timing, arrays))
        start = first.data_ptr() + self.span.start - first.array.address
        return _native.HostBuffer(
            self.name,
            address=self.span.start if is_copied else 0,
            size=len(self.span),
            device_offset=start % ALLOCATION_ALIGNMENT,
            is_read_only=all(array.is_read_only for array in arrays),
        )


def _group_overlapping(pointers: Mapping[str, Pointer]) -> list[_Allocation]:
    allocations: list[_Allocation] = []
    for name, pointer in sorted(pointers.items(), key=lambda item: item[1].span.start):
        span, last = pointer.span, allocations[-1] if allocations else None
        if last and pointer.array.has_contents and span.start in last.span:
            last.span = range(last.span.start, max(last.span.stop, span.stop))
            last.pointers.append(pointer)
        else:
            allocations.append(_Allocation(name, span, [pointer]))
    return allocations


class _ArgumentBuilder:
    def __init__(self, configuration: Configuration) -> None:
        self._arguments = [
            argument
            for name, type in configuration.compiled.src.signature.items()
            for argument in _flatten_arguments(name, type, configuration.converted[name])
        ]
        self._pointers = {
            name: to_pointer(name, value if type[0] == "*" else value.base)
            for name, type, value in self._arguments
            if type.startswith(("*", "tensordesc"))
        }
        self.allocations = _group_overlapping(self._pointers)
        self._maps = iter(getattr(configuration.compiled.metadata, "tensordesc_meta", None) or [])

    def _locate(self, name: str) -> tuple[int, int]:
        """Returns the index of the allocation of the argument `name`, and its offset in that."""
        pointer = self._pointers[name]
        index = next(i for i, x in enumerate(self.allocations) if pointer in x.pointers)
        return index, pointer.array.address - self.allocations[index].span.start

    def _expand_descriptor(self, name: str, descriptor: Any) -> Iterator[Argument]:
        shape, strides = list(descriptor.shape), list(descriptor.strides)
        pads_with_nan = descriptor.padding == "nan"
        # Triton 3.6 has no such field, nor its parameter.
        rounds_to_tf32 = getattr(descriptor, "round_f32_to_tf32", None)
        if (map_info := next(self._maps, None)) is None:
            flags = [pads_with_nan, *[rounds_to_tf32] * (rounds_to_tf32 is not None)]
            yield Argument.create_pointer(*self._locate(name))
            yield from (_create_scalar("i64", number) for number in shape + strides)
            yield from (_create_scalar("i1", flag) for flag in flags)
        elif map_info.get("is_im2col"):
            raise ValueError(f"{name} is an im2col descriptor, which the simulator does not model")
        else:
            shape[-1] *= 2 if map_info["fp4_padded"] else 1
            data_type = TMA_DTYPE_DEVICE_TO_HOST[map_info["elem_type"]]
            yield Argument.create_tensor_map(
                *self._locate(name),
                data_type=_TENSOR_MAP_TF32 if rounds_to_tf32 else data_type,
                sizes=shape[::-1],
                strides=[stride * map_info["elem_size"] for stride in strides[-2::-1]],
                box=map_info["block_size"][::-1],
                swizzle=map_info["swizzle"],
                oob_fill=int(pads_with_nan),
            )
        yield from (_create_scalar("i32", size) for size in descriptor.shape)
        yield from (_create_scalar("i64", stride) for stride in strides)

    def build_arguments(self) -> Iterator[Argument]:
        for name, type, value in self._arguments:
            if type.startswith("tensordesc"):
                yield from self._expand_descriptor(name, value)
            elif type.startswith("*"):
                yield Argument.create_pointer(*self._locate(name))
            else:
                yield _create_scalar(type, value)


def _evaluate_grid(grid: Any, arguments: Mapping[str, Any]) -> list[int]:
    sizes = grid(arguments) if callable(grid) else grid
    if not isinstance(sizes, Sequence) or not all(hasattr(size, "__index__") for size in sizes):
        raise TypeError(f"grid must be a tuple of integers, or return one, not {sizes!r}")
    if not 1 <= len(sizes) <= 3 or not all(0 <= size <= _MAX_GRID_SIZE for size in sizes):
        raise ValueError(f"grid must have 1 to 3 sizes from 0 to 2**31 - 1, not {sizes!r}")
    return [*map(operator.index, sizes), 1, 1][:3]


def launch_kernel(simulator: _native.Processor, configuration: Configuration, grid: Any) -> None:
    target, compiled = configuration.target, configuration.compiled
    metadata, builder = compiled.metadata, _ArgumentBuilder(configuration)
    blocks = _evaluate_grid(grid, configuration.arguments)
    blocks[0] *= metadata.num_ctas
    if 0 in blocks:
        return
    arguments = list(builder.build_arguments())
    buffers = [x.to_host_buffer(simulator.is_timing_model) for x in builder.allocations]
    for name in ("global_scratch", "profile_scratch"):
        if size := getattr(metadata, f"{name}_size", 0) * math.prod(blocks):
            arguments.append(Argument.create_pointer(len(buffers), 0))
            buffers.append(_native.HostBuffer(name, 0, size, 0, is_read_only=False))
        else:
            arguments.append(_create_scalar("i64", 0))
    shape = _native.LaunchShape(
        grid=blocks,
        block=[metadata.num_warps * metadata.target.warp_size, 1, 1],
        cluster=[metadata.num_ctas, 1, 1],
        shared_bytes=metadata.shared,
        overlaps=bool(getattr(metadata, "launch_pdl", False)),
    )
    extension = "hsaco" if TARGETS[target].is_amd else "ptx"
    image = compiled.asm[extension]
    # Reports give lines of this file in Triton's cache.
    path = compiled.metadata_group[
        next(x for x in compiled.metadata_group if x.endswith(extension))
    ]
    code = _native.Code(target, path, image if isinstance(image, bytes) else image.encode())
    with translate_errors(Device(simulator, target, is_simulator=True)):
        changed = simulator.launch_kernel(code, metadata.name, shape, buffers, arguments)
    for index in changed:
        for pointer in builder.allocations[index].pointers:
            pointer.array.library.mark_written(pointer.array.owner)
