"""Models the matmuls of the benchmark's group `packed`. It measures nothing."""

import argparse
from typing import Any

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

import tilecore as tc
from tilecore._cases.case import format_row
from tilecore._cases.scaled_matmul import PackedWeights
from tilecore._ops.formats import PACKED_SUFFIX

# Layers of 26 to 235 million weights, for decoding and for prefill.
SHAPES = [(1, 5120, 5120), (16, 14336, 4096), (8, 4096, 14336), (32, 10240, 8192)]
SHAPES += [(rows, 28672, 8192) for rows in (1, 16, 64)]
SHAPES += [(256, 14336, 4096), (4096, 14336, 4096)]


def create_operands(case: PackedWeights, is_packed: bool) -> tuple[Any, Any]:
    """Returns the activations and the weights, in the layouts that the package gives them."""
    is_mx = case.format == "mxfp4"
    shape = case.n, case.k // (32 if is_mx else 128)
    order: Any = "C" if is_mx and not is_packed else "F"
    scale = np.zeros(shape, float8_e8m0fnu if is_mx else bfloat16, order)
    data = np.zeros((case.n, case.k // 2), np.uint8)
    weights = tc.QuantizedIntegers(
        data.view(np.int32) if is_packed else data,
        scale,
        case.format + PACKED_SUFFIX * is_packed,
        zero_point=None if is_mx else np.zeros(shape, np.uint8, order),
    )
    return np.empty((case.m, case.k), float8_e4m3fn if case.fp8 else bfloat16), weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default="H100")
    parser.add_argument("--format", default="mxfp4", choices=["mxfp4", "uint4"])
    parser.add_argument("--fp8", action="store_true", help="with fp8 activations")
    parser.add_argument("--plain", action="store_true", help="without pack_weights")
    parser.add_argument("--case", default="", help="only the sizes that contain this")
    arguments = parser.parse_args()
    print(format_row([f"Modelled on a {arguments.chip}", "µs", "Rate", "DRAM utilization"]))
    print("|---|--:|--:|--:|")
    for m, n, k in SHAPES:
        case = PackedWeights(m, n, k, arguments.format, arguments.fp8)
        if arguments.case in case.format_sizes():
            operands = create_operands(case, not arguments.plain)
            timeline = tc.predict_timeline(tc.scaled_matmul, *operands, chip=arguments.chip)
            time, dram = timeline.time_us, timeline.utilization["DRAM"]
            cells = [
                case.format_sizes(),
                f"{time:.1f}",
                case.format_rate(time / 1e6),
                f"{dram:.0%}",
            ]
            print(format_row(cells), flush=True)


if __name__ == "__main__":
    main()
