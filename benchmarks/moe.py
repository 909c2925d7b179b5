"""Times `examples/moe_layer.py` against the same layer on `torch._grouped_mm`, in a Markdown table.

Both run under `torch.compile` and in CUDA graphs. The baseline multiplies the dequantized weights
in bf16. Our result must match it.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import tilecore as tc
from matmul import load_example
from tilecore._cases.case import WrongResultError, format_row, format_time
from tilecore._runtime.measurement import time_interleaved
from timing import DryRun, Graph, describe_setup

ROUND_COUNT = 9
# By format. fp8 also rounds the activations.
MAX_ERRORS = {"bf16": 2**-6, "fp8": 2**-4, "mxfp4": 2**-6}
sort_by_expert = load_example("moe_layer", "sort_by_expert")


class Layer(NamedTuple):
    token_count: int
    width: int = 2048
    hidden_width: int = 2816
    expert_count: int = 32
    choice_count: int = 4


def run_baseline(x: Tensor, experts: Any, choices: Tensor, routing_weights: Tensor) -> Tensor:
    gate, up, down = experts
    order, offsets = sort_by_expert(choices, len(gate))
    project = functools.partial(torch._grouped_mm, offs=offsets[1:].int())
    rows = x[order // choices.shape[1]]
    outputs = project(functional.silu(project(rows, gate.mT)) * project(rows, up.mT), down.mT)
    unsorted = torch.empty_like(outputs).index_copy(0, order, outputs).unflatten(0, choices.shape)
    return (unsorted * routing_weights[..., None]).sum(1).to(x.dtype)


def run_case(layer: Layer, format: str, target: str | None) -> str:
    """Returns the row of the table. With a `target`, it runs once on the simulator."""
    sample = functools.partial(torch.randn, device="cpu" if target else "cuda")
    x = sample(layer.token_count, layer.width).bfloat16()
    # Some experts are more popular than others.
    logits = sample(layer.token_count, layer.expert_count) + sample(layer.expert_count) / 4
    scores, choices = logits.topk(layer.choice_count)
    shapes = [(layer.hidden_width, layer.width)] * 2 + [(layer.width, layer.hidden_width)]
    matrices = [(sample(layer.expert_count, n, k) / k**0.5).bfloat16() for n, k in shapes]
    quantized = [load_example("moe_layer", "quantize_weights")(x, format) for x in matrices]
    if format != "bf16":
        matrices = [tc.dequantize(*weights).bfloat16() for weights in quantized]

    def make_timer(function: Callable[..., Tensor], experts: Any) -> Graph | DryRun:
        operands = x, load_example("moe_layer", "Experts")(*experts), choices, scores.softmax(1)
        if target:
            return DryRun(functools.partial(function, *operands))
        return Graph([functools.partial(torch.compile(function, dynamic=False), *operands)])

    ours = make_timer(functools.partial(load_example("moe_layer"), target=target), quantized)
    baseline = make_timer(run_baseline, matrices)
    error = float((ours.result - baseline.result).float().norm() / baseline.result.float().norm())
    if not error <= MAX_ERRORS[format]:
        raise WrongResultError(f"{layer} in {format} differs from the baseline by {error:.2g}")
    seconds, baseline_seconds = time_interleaved([ours, baseline], ROUND_COUNT)
    cells = format_time(seconds), format_time(baseline_seconds), f"{baseline_seconds / seconds:.2f}"
    return format_row([f"{layer.token_count} tokens, {format}", *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulate", metavar="TARGET", help="a dry run with tiny sizes")
    target = parser.parse_args().simulate
    layers = [Layer(8, 128, 128, 3, 2)] if target else [Layer(4096), Layer(256), Layer(16)]
    if target:
        print("A dry run on the simulator. These are not a GPU's speeds.\n")
    else:
        torch.cuda.set_stream(torch.cuda.Stream())
        print(f"{describe_setup()}; medians of {ROUND_COUNT} rounds.\n")
    print(format_row(["Layer", "Ours", "PyTorch in bf16", "Speedup"]))
    print("|---|--:|--:|--:|")
    for layer in layers:
        for format in MAX_ERRORS:
            torch.compiler.reset()
            print(run_case(layer, format, target), flush=True)


if __name__ == "__main__":
    main()
