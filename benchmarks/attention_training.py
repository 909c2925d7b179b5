"""Times attention's forward and backward pass against FlashAttention-4 and cuDNN.

Each implementation runs through autograd in a CUDA graph, and the gradients of its first key head
are checked against float64. A ratio is the baseline's time over ours.
"""

import argparse
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

import flash_attention_baselines
import tilecore as tc
from tilecore._cases.case import WrongResultError, format_flops, format_row
from tilecore._runtime.measurement import time_interleaved
from timing import Graph, describe_setup

ROUND_COUNT = 9
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class Training(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    length: int
    head_dim: int
    causal: bool

    def describe(self) -> str:
        sizes = f"{self.batch} x {self.length}, {self.heads}/{self.key_heads} heads"
        return f"{sizes} of {self.head_dim}{', causal' * self.causal}"

    def count_flops(self) -> float:
        """Counts two matmuls forward and five backward, whatever an implementation executes."""
        pairs = self.batch * self.heads * self.length**2 / (1 + self.causal)
        return 7 * 2 * pairs * self.head_dim

    def sample_operands(self, device: str) -> list[Tensor]:
        """Returns q, k, v and the gradient of the output, with tokens outside heads in memory."""
        return [
            torch.randn(self.batch, self.length, heads, self.head_dim, device=device)
            .bfloat16()
            .transpose(1, 2)
            for heads in (self.heads, self.key_heads, self.key_heads, self.heads)
        ]

    def run_torch(self, backend: SDPBackend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(
                q, k, v, is_causal=self.causal, enable_gqa=True
            )

    def list_baselines(self) -> dict[str, Attend]:
        module = flash_attention_baselines.import_modules().get("FlashAttention-4")

        def run_flash(deterministic: bool, *operands: Tensor) -> Tensor:
            assert module is not None
            result = module.flash_attn_func(
                *(x.transpose(1, 2) for x in operands),
                causal=self.causal,
                deterministic=deterministic,
            )
            return flash_attention_baselines.get_out(result)

        baselines: dict[str, Attend] = {}
        if module is not None:
            baselines["FlashAttention-4"] = functools.partial(run_flash, False)
            baselines["FlashAttention-4, deterministic"] = functools.partial(run_flash, True)
        return baselines | {"cuDNN": functools.partial(self.run_torch, SDPBackend.CUDNN_ATTENTION)}


CASES = [
    Training(2, 16, 16, 8192, 128, True),
    Training(2, 16, 16, 8192, 128, False),
    Training(4, 32, 8, 4096, 128, True),
    Training(16, 16, 16, 1024, 128, True),
    Training(2, 32, 32, 8192, 64, True),
    Training(2, 8, 8, 8192, 256, True),
]


def differentiate(attend: Attend, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
    inputs = [x.detach().requires_grad_() for x in operands[:3]]
    return tuple(torch.autograd.grad(attend(*inputs), inputs, operands[3]))


def measure_errors(
    case: Training, operands: Sequence[Tensor], functions: Sequence[Attend]
) -> list[float]:
    """Returns the largest relative RMS error among each function's gradients."""

    def select_group(x: Tensor) -> Tensor:
        return x[:1, : x.shape[1] // case.key_heads].double()

    reference = functools.partial(case.run_torch, SDPBackend.MATH)
    expected = differentiate(reference, list(map(select_group, operands)))
    return [
        max(
            float((select_group(x) - y).norm() / y.norm())
            for x, y in zip(differentiate(attend, operands), expected, strict=True)
        )
        for attend in functions
    ]


def run_case(case: Training) -> str:
    """Returns the row of the table."""
    operands, baselines = case.sample_operands("cuda"), case.list_baselines()
    functions: list[Attend] = [functools.partial(tc.attention, causal=case.causal)]
    functions += baselines.values()
    errors = measure_errors(case, operands, functions)
    if not errors[0] <= 2 * min(errors[1:]):
        raise WrongResultError(f"{case.describe()} has the error {errors[0]}; others {errors[1:]}")

    def compute_gradient(attend: Attend) -> Tensor:
        return differentiate(attend, operands)[0]

    graphs = [Graph([functools.partial(compute_gradient, attend)]) for attend in functions]
    seconds, *others = time_interleaved(graphs, ROUND_COUNT)
    ratios = [f"{other / seconds:.2f}" for other in others]
    return format_row([case.describe(), format_flops(case.count_flops(), seconds), *ratios])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", default="", help="only the cases whose names contain this")
    pattern = parser.parse_args().case
    torch.cuda.set_stream(torch.cuda.Stream())
    names = list(CASES[0].list_baselines())
    print(f"{describe_setup()}; medians of {ROUND_COUNT} rounds.\n")
    print(format_row(["Forward and backward", "Ours", *names]))
    print("|---|--:|" + "--:|" * len(names))
    for case in CASES:
        if pattern in case.describe():
            print(run_case(case), flush=True)


if __name__ == "__main__":
    main()
