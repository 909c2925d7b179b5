"""Compares the modelled times of grouped matmuls and of dense ones with the same arithmetic.

It needs no GPU, and prints a Markdown table. With few rows, the dense matmul has the weights of all
groups side by side, so that it reads as many bytes.
"""

import argparse
import functools
from typing import Any

import numpy as np

import tilecore as tc
from tilecore._cases.case import format_row
from tilecore._cases.grouped_matmul import GroupedMatmul

SIZES = 16384, 2816, 2048
CASES = {
    "even": GroupedMatmul(*SIZES),
    "skewed": GroupedMatmul(*SIZES, sizes="skewed"),
    "random": GroupedMatmul(*SIZES, sizes="random"),
    "gather": GroupedMatmul(*SIZES),
    "scatter": GroupedMatmul(*SIZES),
    "few-rows": GroupedMatmul(128, *SIZES[1:]),
    "gradient": GroupedMatmul(*SIZES),
    "skewed-gradient": GroupedMatmul(*SIZES, sizes="skewed"),
}


def make_operand(*shape: int) -> Any:
    return np.empty(shape, np.float16)


@functools.cache
def predict_dense(chip: str, m: int, n: int, k: int) -> float:
    return tc.predict_timeline(
        tc.matmul, make_operand(m, k), make_operand(n, k).T, chip=chip
    ).time_us


def predict_case(chip: str, name: str) -> tuple[float, float]:
    """Returns the microseconds of the grouped and of the dense matmul."""
    case = CASES[name]
    m, n, k, groups, offsets = case.m, case.n, case.k, case.group_count, case.make_offsets()
    if name.endswith("gradient"):
        operands = make_operand(m, k), make_operand(m, n), offsets
        timeline = tc.predict_timeline(tc.grouped_k_matmul, *operands, chip=chip)
    else:
        permutation = np.random.default_rng(0).permutation(m).astype(np.int32)
        keywords: Any = {name: permutation} if name in ("gather", "scatter") else {}
        operands = make_operand(m, k), make_operand(groups, n, k).swapaxes(1, 2), offsets
        timeline = tc.predict_timeline(tc.grouped_matmul, *operands, chip=chip, **keywords)
    dense_sizes = (m // groups, n * groups, k) if name == "few-rows" else (m, n, k)
    return timeline.time_us, predict_dense(chip, *dense_sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--chips", nargs="+", choices=tc.chips, default=["H100", "B200", "RX 9070 XT"]
    )
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print(format_row(["Modelled, µs: grouped, dense", *arguments.chips]))
    print("|---|" + "--:|" * len(arguments.chips))
    for name in arguments.cases:
        times = [predict_case(chip, name) for chip in arguments.chips]
        cells = [f"{grouped:.0f}, {dense:.0f}" for grouped, dense in times]
        print(format_row([name, *cells]), flush=True)


if __name__ == "__main__":
    main()
