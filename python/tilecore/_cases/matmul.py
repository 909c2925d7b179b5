"""Cases of `tilecore.matmul`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from tilecore._cases.case import Call, Case, Sampler, format_bandwidth, format_flops
from tilecore._language.elementwise import relu
from tilecore._ops.matmul import matmul
from tilecore._runtime.arrays import convert, find_namespace

# Up to this M, reading the weights dominates the time.
_MAX_BANDWIDTH_BOUND_ROWS = 64


@dataclass(frozen=True)
class MatmulCase(Case):
    m: int
    n: int
    k: int

    def format_sizes(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    def count_weight_bytes(self) -> float:
        return 2 * self.n * self.k

    def format_rate(self, seconds: float) -> str:
        if self.m <= _MAX_BANDWIDTH_BOUND_ROWS:
            return format_bandwidth(self.count_weight_bytes(), seconds)
        return format_flops(2 * self.m * self.n * self.k, seconds)

    def get_tolerance(self) -> float:
        """Float32 rounding over K products."""
        return 2.0**-22 * self.k + 1e-5

    def shrink(self) -> Self:
        """Keeps each size modulo 16, so that a ragged or unaligned case remains one."""
        m, n, k = (min(size, 128 + size % 16) for size in (self.m, self.n, self.k))
        return replace(self, m=m, n=n, k=k + 128)


@dataclass(frozen=True)
class Matmul(MatmulCase):
    order: str = "nt"
    """Has a t where A or B is stored transposed; nt is a linear layer's."""
    dtype: str = "bfloat16"
    """Also "int8", or "float32" for tf32."""

    def describe(self) -> str:
        dtype = {"bfloat16": "", "float32": " tf32"}.get(self.dtype, f" {self.dtype}")
        return f"matmul {self.format_sizes()} {self.order}{dtype}"

    def _sample_matrix(self, sample: Sampler, rows: int, columns: int) -> Any:
        if self.dtype == "int8":
            return convert((16 * sample(rows, columns, dtype="float32")).clip(-127, 127), "int8")
        if self.dtype == "float32":  # tf32 represents every bfloat16 value.
            return convert(sample(rows, columns), "float32")
        return sample(rows, columns, dtype=self.dtype)

    def sample_operands(self, sample: Sampler) -> list[Any]:
        shapes = zip([(self.m, self.k), (self.k, self.n)], self.order, strict=True)
        return [
            self._sample_matrix(sample, columns, rows).T
            if letter == "t"
            else self._sample_matrix(sample, rows, columns)
            for (rows, columns), letter in shapes
        ]

    def make_call(self, *operands: Any) -> Call:
        return Call(matmul, operands, {"tf32": True} if self.dtype == "float32" else {})

    def compute_expected(self, *operands: Any) -> Any:
        return convert(operands[0], "float32") @ convert(operands[1], "float32")

    def get_tolerance(self) -> float:
        return 0 if self.dtype == "int8" else super().get_tolerance()

    def supports_target(self, target: str) -> bool:
        return self.dtype != "float32" or not target.startswith("gfx1")

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        torch = find_namespace(tensors[0])
        multiply = torch._int_mm if self.dtype == "int8" else torch.mm
        return lambda: multiply(*tensors)


@dataclass(frozen=True)
class BiasRelu(Matmul):
    def describe(self) -> str:
        return f"{super().describe()}, bias and ReLU"

    def sample_operands(self, sample: Sampler) -> list[Any]:
        return [*super().sample_operands(sample), sample(self.n, dtype=self.dtype)]

    def make_call(self, *operands: Any) -> Call:
        a, b, bias = operands
        return Call(matmul, (a, b), {"epilogue": lambda accumulator: relu(accumulator + bias)})

    def compute_expected(self, *operands: Any) -> Any:
        return (super().compute_expected(*operands) + convert(operands[2], "float32")).clip(0)

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        a, b, bias = tensors
        return lambda: bias.addmm(a, b).relu_()
