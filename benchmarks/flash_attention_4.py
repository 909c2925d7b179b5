"""Writes FlashAttention-4's forward kernel as a launch case, with no GPU.

The kernel's parameters are opaque structs, which this file fills as the host code of
`flash-attn-4` 4.0.0b43 does.
"""

import argparse
import importlib
import math
import os
import re
import types
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cute_launch_case as cute
from cute_launch_case import MULTIPROCESSORS, Parameter, make_scalar, make_struct

# The part of L2 that its causal scheduler fills with keys and values.
L2_BYTES = 50 << 20


@dataclass(frozen=True)
class Problem:
    batch: int
    heads: int
    length: int
    head_dim: int
    causal: bool

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.length, self.heads, self.head_dim


def _make_divisor(divisor: int) -> Parameter:
    """Returns a divisor with the multiplier and shifts of Granlund and Montgomery."""
    bits = (divisor - 1).bit_length()
    multiplier = (((1 << bits) - divisor) << 32) // divisor + 1
    shifts = [make_scalar(shift, "i8") for shift in (min(bits, 1), max(bits - 1, 0))]
    return make_struct(12, [make_scalar(divisor), make_scalar(multiplier), *shifts], [0, 4, 8, 9])


def make_tensor_map(buffer: str, problem: Problem, box: tuple[int, int]) -> Parameter:
    row_bytes = 2 * problem.heads * problem.head_dim
    extents = problem.head_dim, problem.length, problem.heads, problem.batch
    strides = row_bytes, 2 * problem.head_dim, row_bytes * problem.length
    swizzle = f"{2 * box[0]}B"
    return cute.make_tensor_map(buffer, "BFLOAT16", extents, strides, [*box, 1, 1], swizzle)


def _describe_scheduler(
    problem: Problem, target: str, tile_count: int, cluster_size: int, ptx: str
) -> tuple[list[int], list[Parameter]]:
    """Returns the grid, and the parameters of the tile scheduler."""
    grid = [tile_count, problem.heads, problem.batch]
    total = math.prod(grid)
    if not problem.causal and target == "sm_90a":
        return grid, []
    if not problem.causal:
        persistent_grid = [min(MULTIPROCESSORS[target], total * cluster_size), 1, 1]
        return persistent_grid, [*map(_make_divisor, grid[:2]), make_scalar(total)]
    head_bytes = 4 * problem.length * problem.head_dim
    group = 1 << max((L2_BYTES // head_bytes).bit_length() - 1, 0)
    group_count, remainder = divmod(problem.heads * problem.batch, group)
    is_dynamic = "try_cancel" in ptx
    scalars = (tile_count, problem.heads, group) if is_dynamic else (total, tile_count, group)
    divisors = problem.heads, group, group * tile_count, max(remainder, 1)
    return grid if is_dynamic else [total, 1, 1], [
        *map(make_scalar, scalars),
        *map(_make_divisor, divisors),
        make_scalar(group_count),
    ]


def describe_launch(problem: Problem, target: str, ptx: str, mlir: str) -> dict[str, Any]:
    """Returns the contents of `launch.json`. No buffer has a file, as timing needs no data."""
    pattern = r'atom\.make_non_exec_tiled_tma.*?tma_gbasis = <"\((\d+),(\d+)'
    boxes = [(int(columns), int(rows)) for columns, rows in re.findall(pattern, mlir)]
    cluster_size = 2 if "launch_cfg.cluster_dim" in mlir else 1
    # On Blackwell a block has two tiles of queries.
    tile_rows = boxes[0][1] * cluster_size * (1 if target == "sm_90a" else 2)
    grid, scheduler = _describe_scheduler(
        problem, target, math.ceil(problem.length / tile_rows), cluster_size, ptx
    )
    extents = problem.length, problem.head_dim, problem.heads, problem.batch
    mma_sizes = re.findall(r"\.b8 \w+_param_(?:9|10)\[(\d+)\]", ptx)
    return cute.describe_kernel(ptx, target) | {
        "description": f"forward attention, {problem}",
        "producer": "FlashAttention-4",
        "grid": grid,
        "cluster": [cluster_size, 1, 1],
        "buffers": [
            {"name": name, "role": "output", "dtype": "bf16", "shape": problem.shape}
            for name in "qkvo"
        ],
        "params": [
            *[make_struct(16, list(map(make_scalar, extents)), [0, 4, 8, 12])] * 4,
            *(make_tensor_map(x, problem, box) for x, box in zip("qkvo", boxes, strict=True)),
            make_scalar(math.log2(math.e) / math.sqrt(problem.head_dim), "f32"),
            *(make_struct(int(size), [], []) for size in mma_sizes),
            *scheduler,
        ],
    }


def compile_kernel(problem: Problem, target: str, is_backward: bool = False) -> tuple[str, str]:
    """Returns the PTX and the MLIR of the pass's main kernel."""
    environment = {
        "FLASH_ATTENTION_ARCH": target.removesuffix("a"),
        "FLASH_ATTENTION_NUM_SMS": str(MULTIPROCESSORS[target]),
    }
    flags = ["--causal"] * problem.causal + ["--backward"] * is_backward
    return cute.compile_kernel(__file__, [*map(str, problem.shape), *flags], target, environment)


def write_launch_case(problem: Problem, target: str, directory: Path) -> Path:
    """Returns the path of the `launch.json`."""
    ptx, mlir = compile_kernel(problem, target)
    return cute.write_case(directory, ptx, describe_launch(problem, target, ptx, mlir))


def main() -> None:
    """Compiles the kernel, which leaves its files in the working directory."""
    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("shape", type=int, nargs=4)
    parser.add_argument("--causal", action="store_true")
    parser.add_argument("--backward", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch = importlib.import_module("torch")
    interface = importlib.import_module("flash_attn.cute.interface")
    # The original asks the driver.
    vars(importlib.import_module("cutlass.utils"))["HardwareInfo"] = lambda: types.SimpleNamespace(
        get_device_multiprocessor_count=lambda: int(os.environ["FLASH_ATTENTION_NUM_SMS"])
    )
    with torch._subclasses.FakeTensorMode():
        operands = [
            torch.empty(arguments.shape, device="cuda", dtype=torch.bfloat16) for _ in range(5)
        ]
        if arguments.backward:
            batch, length, heads, _ = arguments.shape
            lse = torch.empty(batch, heads, length, device="cuda")
            interface._flash_attn_bwd(*operands, lse, causal=arguments.causal)
        else:
            interface._flash_attn_fwd(*operands[:3], causal=arguments.causal)


if __name__ == "__main__":
    main()
