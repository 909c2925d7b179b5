"""Cases of `tilecore.grouped_matmul` and `tilecore.grouped_k_matmul`."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tilecore._cases.case import Call, Sampler, copy_beside, format_bandwidth, format_flops
from tilecore._cases.matmul import MatmulCase
from tilecore._ops.grouped_k_matmul import grouped_k_matmul
from tilecore._ops.grouped_matmul import grouped_matmul
from tilecore._ops.quantize import dequantize, quantize
from tilecore._runtime.arrays import convert, find_namespace, reinterpret

# Up to this mean size of a group, reading the weights dominates the time.
_MAX_BANDWIDTH_BOUND_ROWS = 64


@dataclass(frozen=True)
class GroupedCase(MatmulCase):
    """`m` is the row count of all groups."""

    group_count: int = 32
    sizes: str = "even"
    """Or "skewed": half of the rows in one group; or "random": from lognormal probabilities."""

    def format_sizes(self) -> str:
        return f"{super().format_sizes()}, {self.group_count} {self.sizes} groups"

    def make_offsets(self) -> Any:
        """Returns the offsets as a NumPy array."""
        shares: Any = np.ones(self.group_count)
        if self.sizes == "skewed":
            shares[0] = max(self.group_count - 1, 1)
        elif self.sizes == "random":
            random = np.random.default_rng(0)
            weights = random.lognormal(0, 0.5, self.group_count)
            shares = random.multinomial(self.m, weights / weights.sum())
        elif self.sizes != "even":
            raise ValueError(f"sizes must be 'even', 'skewed' or 'random', not {self.sizes!r}")
        return (np.cumsum([0, *shares]) * self.m // shares.sum()).astype(np.int32)

    def list_ranges(self) -> list[slice]:
        return [slice(*pair) for pair in itertools.pairwise(self.make_offsets().tolist())]

    def shrink(self) -> Self:
        return replace(super().shrink(), group_count=min(self.group_count, 3))


@dataclass(frozen=True)
class GroupedMatmul(GroupedCase):
    format: str = "bf16"
    """Or "fp8", with a scale for each row of both operands; or "mxfp4", for the weights."""
    gathers: bool = False
    """Whether the rows of x are gathered, in reverse order."""

    def describe(self) -> str:
        return f"{self.format} grouped {self.format_sizes()}{', gathered' * self.gathers}"

    def sample_operands(self, sample: Sampler) -> list[Any]:
        """Returns x, the weights [groups, N, K], the offsets, the row indices and any scales.

        With MXFP4, the last is the weights' exact values in bf16, which PyTorch multiplies.
        """
        x, weights = sample(self.m, self.k), sample(self.group_count, self.n, self.k)
        indices = self.make_offsets(), np.arange(self.m - 1, -1, -1, dtype=np.int32)
        tables = [copy_beside(array, x) for array in indices]
        if self.format == "bf16":
            return [x, weights, *tables]
        if self.format == "fp8":
            a, b = (quantize(operand, "fp8", block="row") for operand in (x, weights))
            return [a.data, b.data, *tables, b.scale, a.scale]
        b = quantize(weights, self.format)
        # As bytes, which every PyTorch function accepts.
        data, scale = (reinterpret(array, "uint8") for array in (b.data, b.scale))
        return [x, data, *tables, scale, convert(dequantize(*b), "bfloat16")]

    def make_call(self, *operands: Any) -> Call:
        x, weights, offsets, rows, *scales = operands
        keywords = {"weight_scale": scales[0], "weight_format": self.format} if scales else {}
        keywords |= {"x_scale": scales[1]} if self.format == "fp8" else {}
        keywords |= {"gather": rows} if self.gathers else {}
        return Call(grouped_matmul, (x, weights.swapaxes(1, 2), offsets), keywords)

    def compute_expected(self, *operands: Any) -> Any:
        x, weights, _, rows, *scales = operands
        x = dequantize(x, scales[1]) if self.format == "fp8" else convert(x, "float32")
        x = x[rows] if self.gathers else x

        def get_matrix(group: int) -> Any:
            if not scales:
                return convert(weights[group], "float32")
            return dequantize(weights[group], scales[0][group], self.format)

        products = [x[rows] @ get_matrix(g).T for g, rows in enumerate(self.list_ranges())]
        return find_namespace(x).concatenate(products)

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        x, weights, offsets, rows, *scales = tensors
        torch, ends = find_namespace(x), offsets[1:]
        if self.format != "fp8":
            matrices = scales[-1] if scales else weights
            return lambda: torch._grouped_mm(x[rows] if self.gathers else x, matrices.mT, offs=ends)
        index = rows if self.gathers else ...
        return lambda: torch._scaled_grouped_mm(
            x[index],
            weights.mT,
            scales[1][index, 0],
            scales[0][..., 0],
            offs=ends,
            out_dtype=torch.bfloat16,
        )

    def get_tolerance(self) -> float:
        """Hopper's tensor cores accumulate fp8 products with about 14 bits of precision."""
        return 2**-8 if self.format == "fp8" else super().get_tolerance()

    def format_rate(self, seconds: float) -> str:
        if self.m > _MAX_BANDWIDTH_BOUND_ROWS * self.group_count:
            return format_flops(2 * self.m * self.n * self.k, seconds)
        used_count = sum(rows.stop > rows.start for rows in self.list_ranges())
        element_bytes = {"bf16": 2, "fp8": 1}.get(self.format, 17 / 32)
        return format_bandwidth(used_count * self.n * self.k * element_bytes, seconds)


@dataclass(frozen=True)
class WeightGradient(GroupedCase):
    """The gradient of the weights of a `GroupedMatmul`, which is [groups, K, N]."""

    def describe(self) -> str:
        return f"grouped weight gradient {self.format_sizes()}"

    def sample_operands(self, sample: Sampler) -> list[Any]:
        x = sample(self.m, self.k)
        return [x, sample(self.m, self.n), copy_beside(self.make_offsets(), x)]

    def make_call(self, *operands: Any) -> Call:
        return Call(grouped_k_matmul, operands, {})

    def compute_expected(self, *operands: Any) -> Any:
        x, gradient = (convert(operand, "float32") for operand in operands[:2])
        return find_namespace(x).stack([x[rows].T @ gradient[rows] for rows in self.list_ranges()])

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        x, gradient, offsets = tensors
        torch, ranges = find_namespace(x), self.list_ranges()
        # PyTorch's grouped kernel requires that each group's rows take a multiple of 16 bytes.
        if (self.make_offsets() % 8).any():
            return lambda: torch.stack([x[rows].T @ gradient[rows] for rows in ranges])
        return lambda: torch._grouped_mm(x.T, gradient, offs=offsets[1:])

    def get_tolerance(self) -> float:
        """Float32 rounding over at most `m` products."""
        return 2.0**-22 * self.m + 1e-5
