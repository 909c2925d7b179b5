"""Models TileCore's kernels for the cases of `timing_model.py blackwell`. It measures nothing."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

import tilecore as tc
from tilecore._cases.case import Call, format_row

# By format: the type of an operand, its elements per byte, the type of its scales, and their block.
SCALED_FORMATS: dict[str, tuple[Any, int, Any, int]] = {
    "mxfp8": (float8_e4m3fn, 1, float8_e8m0fnu, 32),
    "nvfp4": (np.uint8, 2, float8_e4m3fn, 16),
}


def list_calls() -> Iterator[tuple[str, Call]]:
    for head_dim in (128, 64):
        heads = np.empty((4, 2048 // head_dim, 8192, head_dim), bfloat16)
        for causal in (False, True):
            name = f"attention {head_dim}{', causal' if causal else ''}"
            yield name, Call(tc.attention, [heads, heads.copy(), heads.copy()], {"causal": causal})
    for size in (4096, 8192):
        a, b = (np.empty((size, size), bfloat16) for _ in range(2))
        yield f"bf16 matmul {size}", Call(tc.matmul, [a, b.T], {})
        for name, (element, packing, scale, block) in SCALED_FORMATS.items():
            operands = [np.empty((size, size // packing), element) for _ in range(2)]
            for suffix, scale_shape in [
                ("", (size // 128, size // (4 * block), 512)),
                (", plain scales", (size, size // block)),
            ]:
                keywords: dict[str, Any] = dict.fromkeys(["a_format", "b_format"], name)
                keywords |= {key: np.zeros(scale_shape, scale) for key in ("a_scale", "b_scale")}
                call = Call(tc.scaled_matmul, operands, keywords | {"out_dtype": bfloat16})
                yield f"{name} matmul {size}{suffix}", call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chip", default="B200")
    parser.add_argument("--case", default="", help="only the cases whose names contain this")
    arguments = parser.parse_args()
    print(format_row([f"Modelled on a {arguments.chip}", "µs", "Tensor core utilization"]))
    print("|---|--:|--:|")
    for name, (function, args, keywords) in list_calls():
        if arguments.case in name:
            timeline = tc.predict_timeline(function, *args, chip=arguments.chip, **keywords)
            cells = [name, f"{timeline.time_us:.1f}", f"{timeline.tensor_core_utilization:.1%}"]
            print(format_row(cells), flush=True)


if __name__ == "__main__":
    main()
