"""Writes QuACK's Blackwell matmul as a launch case, with no GPU.

The configurations are among those that `quack-kernels` 0.6.5 tunes over, with cluster launch
control. This file computes the parameters as its host code does.
"""

import argparse
import functools
import importlib
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cute_launch_case as cute
from cute_launch_case import Parameter, make_scalar, make_struct, make_tensor_map

TARGET = "sm_100a"
TILE_M = 256
MAX_GROUP_SIZE = 8


class Format(NamedTuple):
    element_type: str
    tensor_map_type: str
    bits: int
    scale_type: str | None = None
    scale_block: int | None = None


FORMATS = {
    "bf16": Format("BFloat16", "BFLOAT16", 16),
    "mxfp8": Format("Float8E4M3FN", "UINT8", 8, "Float8E8M0FNU", 32),
    "nvfp4": Format("Float4E2M1FN", "16U4_ALIGN8B", 4, "Float8E4M3FN", 16),
}


class Configuration(NamedTuple):
    """A pair of blocks computes a tile. The pairs of a cluster lie along N, and share A."""

    tile_n: int
    pair_count: int

    def __str__(self) -> str:
        return f"{TILE_M}x{self.tile_n} on 2x{self.pair_count}"


# The first is the default for large problems.
CONFIGURATIONS = [Configuration(256, 1), Configuration(192, 1), Configuration(256, 2)]


def _make_divisor(divisor: int) -> list[int]:
    """Returns the multiplier, the shift and the divisor."""
    shift = max((divisor - 1).bit_length() - 1, 0)
    return [-(-(1 << 32 + shift) // divisor) % (1 << 32), shift, divisor]


def _make_scale_map(buffer: str, size: int, scale_block: int, share_count: int) -> Parameter:
    """Scales are stored in atoms of 512 bytes, each for 128 rows and 4 blocks of K.

    One block loads a `share_count`th of the scales of 128 rows.
    """
    atom_count = size // scale_block // 4
    # Triples of an extent, a stride and a box size. Dimensions with a box of 1 come last.
    along_k = atom_count, 512, 4 // share_count if scale_block == 16 else 1
    along_rows = size // 128, 512 * atom_count, 1
    axes = [along_k, along_rows] if scale_block == 16 else [along_rows, along_k]
    extents, strides, box = zip(*axes, (1, size * size // scale_block, 1), strict=True)
    width = 256 if scale_block == 16 else 256 // share_count
    return make_tensor_map(buffer, "UINT16", [256, *extents], strides, [width, *box], "NONE")


def _make_scheduler_parameters(row_count: int, column_count: int) -> list[int]:
    """The counts are of clusters, which are traversed in groups along the shorter dimension."""
    row_groups, column_groups = (-(-x // MAX_GROUP_SIZE) for x in (row_count, column_count))
    is_along_n = column_groups <= row_groups
    fast_count, slow_count = (column_count, row_count) if is_along_n else (row_count, column_count)
    group_size = min(MAX_GROUP_SIZE, fast_count)
    parameters = [row_count, column_count, int(is_along_n), fast_count // group_size]
    for divisor in (group_size, fast_count % group_size or 1, group_size * slow_count):
        parameters += _make_divisor(divisor)
    return parameters


def describe_launch(
    size: int, format_name: str, configuration: Configuration, ptx: str
) -> dict[str, Any]:
    """Returns the contents of `launch.json` for c = a @ b.T. No buffer has a file."""
    _, map_type, bits, _, scale_block = FORMATS[format_name]
    tile_n, pair_count = configuration
    row_bytes, extents = size * bits // 8, [size, size, 1]
    shapes = {name: [size, row_bytes] for name in "ab"}
    strides = [row_bytes, row_bytes * size]
    maps = [
        make_tensor_map(name, map_type, extents, strides, [1024 // bits, box_rows, 1], "128B")
        for name, box_rows in [("a", 128 // pair_count), ("b", tile_n // 2)]
    ]
    if scale_block:
        for name, share_count in [("a_scale", pair_count), ("b_scale", 1)]:
            shapes[name] = [size, size // scale_block]
            maps.append(_make_scale_map(name, size, scale_block, share_count))
    strides = [2 * size, 2 * size * size]
    maps.append(make_tensor_map("c", "BFLOAT16", extents, strides, [32, 128, 1], "64B"))

    row_count, column_count = size // TILE_M, -(-size // (tile_n * pair_count))
    scheduler = _make_scheduler_parameters(row_count, column_count)
    shape = make_struct(12, list(map(make_scalar, extents)), [0, 4, 8])
    buffers = [{"name": x, "role": "output", "dtype": "i8", "shape": shapes[x]} for x in shapes]
    return cute.describe_kernel(ptx, TARGET) | {
        "description": f"{format_name} matmul {size}x{size}x{size}, {configuration}",
        "producer": "QuACK",
        "grid": [2 * row_count * column_count, pair_count, 1],
        "cluster": [2, pair_count, 1],
        "buffers": [
            *buffers,
            {"name": "c", "role": "output", "dtype": "bf16", "shape": [size] * 2},
        ],
        "params": [
            make_struct(int(re.findall(r"_param_0\[(\d+)\]", ptx)[0]), [], []),
            *(parameter for tensor_map in maps for parameter in (tensor_map, shape)),
            *map(make_scalar, scheduler),
        ],
    }


@functools.cache
def _compile_kernel(format_name: str, configuration: Configuration) -> str:
    arguments = [format_name, *map(str, configuration)]
    return cute.compile_kernel(__file__, arguments, TARGET, {"QUACK_ARCH": "100"})[0]


def write_launch_case(
    size: int, format_name: str, configuration: Configuration, directory: Path
) -> Path:
    """`size` is M, N and K, a multiple of 256. Returns the path of the `launch.json`."""
    ptx = _compile_kernel(format_name, configuration)
    return cute.write_case(directory, ptx, describe_launch(size, format_name, configuration, ptx))


def main() -> None:
    """Compiles the kernel, which leaves its files in the working directory."""
    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("format", choices=FORMATS)
    parser.add_argument("tile_n", type=int)
    parser.add_argument("pair_count", type=int)
    arguments = parser.parse_args()
    element_type, _, _, scale_type, scale_block = FORMATS[arguments.format]
    warnings.simplefilter("ignore")
    types = vars(importlib.import_module("cutlass"))
    gemm = importlib.import_module("quack.gemm")
    disabled = "pingpong add_to_output varlen_m varlen_k gather_A use_tma_gather"
    absent = "c_dtype c_major rowvec_dtype colvec_dtype concat_layout num_warps"
    # `__wrapped__` bypasses the cache, which would keep no PTX.
    gemm._compile_gemm.__wrapped__(
        a_dtype=types[element_type],
        b_dtype=types[element_type],
        d_dtype=types["BFloat16"],
        a_major="k",
        b_major="k",
        d_major="n",
        tile_shape_mn=(TILE_M, arguments.tile_n),
        cluster_shape_mnk=(2, arguments.pair_count, 1),
        persistent=True,
        is_dynamic_persistent=True,
        has_batch_idx_permute=False,
        device_capacity=(10, 0),
        rounding_mode=gemm.RoundingMode.RN,
        sf_dtype=scale_type and types[scale_type],
        sf_vec_size=scale_block,
        **dict.fromkeys(["colvec_ndim", "alpha_mode", "beta_mode", "sr_seed_mode"], 0),
        **dict.fromkeys(disabled.split(), False),
        **dict.fromkeys(absent.split()),
    )


if __name__ == "__main__":
    main()
