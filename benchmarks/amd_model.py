"""Compares TileCore with Triton on AMD GPUs in the timing model. It measures nothing."""

import argparse
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import triton

import tilecore as tc
import tilecore.triton
import triton_attention
import triton_matmul
from tilecore._cases.case import format_row

TARGETS = ["gfx1100", "gfx1201", "gfx942"]
MATMUL_SIZE = 4096
BATCH_COUNT, HEAD_COUNT, LENGTH = 8, 16, 2048


def make_config(tile: tuple[int, ...], warps: int, stages: int, **options: int) -> triton.Config:
    extents = dict(zip(["TM", "TN", "TK"], tile, strict=False))
    return triton.Config(extents | options, num_warps=warps, num_stages=stages)


WMMA_MATMUL_CONFIGS = [
    make_config((128, 128, 32), 4, 2),
    make_config((128, 128, 32), 8, 2),
    make_config((128, 128, 64), 8, 2),
    make_config((128, 256, 32), 8, 2),
]
MFMA_MATMUL_CONFIGS = [
    make_config((256, 256, 64), 8, 2, matrix_instr_nonkdim=16),
    make_config((256, 256, 64), 8, 2),
    make_config((256, 128, 64), 8, 2, matrix_instr_nonkdim=16),
    make_config((128, 128, 64), 4, 2, matrix_instr_nonkdim=16, kpack=2),
]
WMMA_ATTENTION_CONFIGS = [
    make_config((64, 32), 4, 1),
    make_config((128, 32), 8, 1),
    make_config((128, 32), 8, 2),
    make_config((128, 64), 8, 1),
]
MFMA_ATTENTION_CONFIGS = [
    make_config((128, 64), 4, 1, waves_per_eu=2),
    make_config((128, 64), 4, 2, waves_per_eu=2),
    make_config((128, 32), 4, 2),
    make_config((256, 64), 8, 2, matrix_instr_nonkdim=16),
]


class Case(NamedTuple):
    name: str
    function: Any
    arrays: tuple[Any, ...]
    keywords: dict[str, Any]
    triton_kernel: Any
    triton_grid: tilecore.triton.Grid
    triton_arguments: tuple[Any, ...]
    triton_keywords: dict[str, Any]


def make_matmul_case(order: str, configs: list[triton.Config]) -> Case:
    """`order` has a letter for each of A and B: "t" if it is stored transposed, else "n"."""
    size = MATMUL_SIZE
    a, b, c = (np.empty((size, size), np.float16, "F" if x == "t" else "C") for x in order + "n")
    strides = [stride // a.itemsize for stride in a.strides + b.strides]
    return Case(
        f"matmul {order}",
        tc.matmul,
        (a, b),
        {},
        triton.autotune(configs, key=[])(triton_matmul.pointer_kernel),
        lambda config: (size // config["TM"] * (size // config["TN"]),),
        (a, b, c, size, size, size, *strides),
        {},
    )


def make_attention_case(head_dim: int, causal: bool, configs: list[triton.Config]) -> Case:
    shape = BATCH_COUNT, HEAD_COUNT, LENGTH, head_dim
    q, k, v, out = (np.empty(shape, np.float16) for _ in range(4))
    return Case(
        f"attention {head_dim}{', causal' if causal else ''}",
        tc.attention,
        (q, k, v),
        {"causal": causal},
        triton.autotune(configs, key=[])(triton_attention.kernel),
        lambda config: (LENGTH // config["TM"], BATCH_COUNT * HEAD_COUNT),
        (q, k, v, out, LENGTH, 1, math.log2(math.e) / math.sqrt(head_dim)),
        {"CAUSAL": causal, "HEAD_DIM": head_dim},
    )


def list_cases(target: str) -> Iterator[Case]:
    uses_mfma = target.startswith("gfx9")
    for order in ("nn", "nt", "tn", "tt"):
        yield make_matmul_case(order, MFMA_MATMUL_CONFIGS if uses_mfma else WMMA_MATMUL_CONFIGS)
    configs = MFMA_ATTENTION_CONFIGS if uses_mfma else WMMA_ATTENTION_CONFIGS
    for head_dim in (64, 128):
        for causal in (False, True):
            yield make_attention_case(head_dim, causal, configs)


def compare_case(case: Case, target: str) -> str:
    baseline = tilecore.triton.predict_timeline(
        case.triton_kernel,
        case.triton_grid,
        *case.triton_arguments,
        target=target,
        **case.triton_keywords,
    )
    timeline = tc.predict_timeline(case.function, *case.arrays, target=target, **case.keywords)
    cells = [f"{x.time_us:.0f} µs, {x.tensor_core_utilization:.0%}" for x in (baseline, timeline)]
    return format_row(
        [timeline.chip, case.name, *cells, f"{baseline.time_us / timeline.time_us:.2f}"]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS)
    parser.add_argument("--case", default="", help="only the cases whose names contain this")
    arguments = parser.parse_args()
    print("Modelled time and tensor core utilization.\n")
    print(format_row(["Chip", "Case", f"Triton {triton.__version__}", "TileCore", "Ratio"]))
    print("|---|---|--:|--:|--:|")
    for target in arguments.targets:
        for case in list_cases(target):
            if arguments.case in case.name:
                print(compare_case(case, target), flush=True)


if __name__ == "__main__":
    main()
