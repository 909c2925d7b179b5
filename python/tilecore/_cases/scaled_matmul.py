"""Cases of `tilecore.scaled_matmul`, on standard normal values from `tilecore.quantize`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from tilecore._cases.case import Call, Sampler, make_dense
from tilecore._cases.matmul import MatmulCase
from tilecore._ops.formats import PACKED_BLOCK_SIZE, PACKED_SUFFIX
from tilecore._ops.quantize import dequantize, pack_scales, pack_weights, quantize
from tilecore._ops.scaled_matmul import scaled_matmul
from tilecore._runtime.arrays import convert, find_namespace, reinterpret


@dataclass(frozen=True)
class Fp8(MatmulCase):
    scales: str = "tensor"
    """Or "row", or "block": 1x128 for A and 128x128 for B."""
    fast: bool = False
    """Whether TileCore and the baseline use fast accumulation."""

    def describe(self) -> str:
        return f"fp8 {self.format_sizes()}, {self.scales} scales{', fast accumulation' * self.fast}"

    def sample_operands(self, sample: Sampler) -> list[Any]:
        blocks: list[Any] = [(1, 128), (128, 128)] if self.scales == "block" else [self.scales] * 2
        a, b = (
            quantize(sample(rows, self.k), "fp8", block=block)
            for rows, block in zip((self.m, self.n), blocks, strict=True)
        )
        # cuBLASLt requires column-major scales for A, so TileCore gets the same.
        column_major = make_dense(a.scale.T).T if self.scales == "block" else a.scale
        return [make_dense(a.data), make_dense(b.data), column_major, b.scale]

    def make_call(self, *operands: Any) -> Call:
        a, b, a_scale, b_scale = operands
        keywords = {"a_scale": a_scale, "b_scale": b_scale, "fast_accumulation": self.fast}
        return Call(scaled_matmul, (a, b), keywords)

    def compute_expected(self, *operands: Any) -> Any:
        a, b, a_scale, b_scale = operands
        return dequantize(a, a_scale) @ dequantize(b, b_scale).T

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        torch, (a, b, a_scale, b_scale) = find_namespace(tensors[0]), tensors
        return lambda: torch._scaled_mm(
            a, b.T, a_scale, b_scale.T, out_dtype=torch.bfloat16, use_fast_accum=self.fast
        )

    def count_weight_bytes(self) -> float:
        return self.n * self.k

    def get_tolerance(self) -> float:
        """Hopper's tensor cores accumulate fp8 products with about 14 bits of precision."""
        return 2.0**-17 * self.k + 2**-8 if self.fast else 2**-8


@dataclass(frozen=True)
class Weights(MatmulCase):
    """bf16 activations and quantized weights. PyTorch multiplies the same values in bf16."""

    format: str = "mxfp4"
    packed: bool = False
    """Whether the scales are in atoms."""

    def describe(self) -> str:
        return f"{self.format} weights {self.format_sizes()}{', packed scales' * self.packed}"

    def sample_quantized(self, sample: Sampler, rows: int) -> list[Any]:
        """Returns the elements and the scales of a matrix, and its exact values in bf16."""
        tensor_scale = 1 if self.format == "nvfp4" else None
        matrix = quantize(sample(rows, self.k), self.format, tensor_scale=tensor_scale)
        scale = pack_scales(matrix.scale) if self.packed else matrix.scale
        # As bytes, which every PyTorch function accepts.
        quantized = [make_dense(reinterpret(x, "uint8")) for x in (matrix.data, scale)]
        return [*quantized, convert(dequantize(*matrix), "bfloat16")]

    def sample_operands(self, sample: Sampler) -> list[Any]:
        return [sample(self.m, self.k), *self.sample_quantized(sample, self.n)]

    def make_call(self, *operands: Any) -> Call:
        x, data, scale, _ = operands
        return Call(scaled_matmul, (x, data), {"b_scale": scale, "b_format": self.format})

    def compute_expected(self, *operands: Any) -> Any:
        return convert(operands[0], "float32") @ convert(operands[-1], "float32").T

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        return lambda: tensors[0] @ tensors[-1].T

    def count_weight_bytes(self) -> float:
        bits = {"mxfp8": 8 + 8 / 32, "mxfp4": 4 + 8 / 32, "nvfp4": 4 + 8 / 16}[self.format]
        return self.n * self.k * bits / 8


@dataclass(frozen=True)
class BlockScaled(Weights):
    """The activations are quantized too."""

    def describe(self) -> str:
        return f"{self.format} {self.format_sizes()}{', packed scales' * self.packed}"

    def sample_operands(self, sample: Sampler) -> list[Any]:
        a, a_scale, a_values = self.sample_quantized(sample, self.m)
        return [a_values, a, a_scale, *self.sample_quantized(sample, self.n)]

    def make_call(self, *operands: Any) -> Call:
        _, a, a_scale, b, b_scale, _ = operands
        formats = dict.fromkeys(["a_format", "b_format"], self.format)
        return Call(scaled_matmul, (a, b), {"a_scale": a_scale, "b_scale": b_scale, **formats})


@dataclass(frozen=True)
class PackedWeights(MatmulCase):
    """Weights after `pack_weights`, which 8-bit formats skip. PyTorch gets their values in bf16."""

    format: str = "uint4"
    """Or "mxfp4", "int4", "int8" or "uint8". Integers have groups of 128."""
    fp8: bool = False
    """Whether the activations are fp8 with a scale for each row, rather than bf16."""

    @property
    def bits(self) -> int:
        return int(self.format[-1])

    def describe(self) -> str:
        packed, activations = "packed " * (self.bits == 4), ", fp8 activations" * self.fp8
        return f"{packed}{self.format} weights {self.format_sizes()}{activations}"

    def sample_operands(self, sample: Sampler) -> list[Any]:
        """Returns the bf16 values of both operands, the plain weights, and the call's arrays."""
        x, plain = sample(self.m, self.k), quantize(sample(self.n, self.k), self.format)
        weights = pack_weights(plain) if self.bits == 4 else plain
        scale = reinterpret(weights.scale, "uint8") if self.format == "mxfp4" else weights.scale
        arrays = [weights.data, scale]
        if (zero_point := getattr(weights, "zero_point", None)) is not None:
            arrays.append(zero_point)
        if self.fp8:
            activations = quantize(x, "fp8", block="row")
            x = convert(dequantize(*activations), "bfloat16")
            arrays += [make_dense(activations.data), activations.scale]
        values = convert(dequantize(*plain), "bfloat16")
        return [x, values, make_dense(reinterpret(plain.data, "uint8")), *arrays]

    def make_call(self, *operands: Any) -> Call:
        x, _, _, data, scale, *rest = operands
        format = self.format + PACKED_SUFFIX * (self.bits == 4)
        keywords = {"b_scale": scale, "b_format": format}
        if self.format.startswith("u"):
            keywords["b_zero_point"] = rest[0]
        if self.fp8:
            x, keywords["a_scale"] = rest[-2:]
        return Call(scaled_matmul, (x, data), keywords)

    def compute_expected(self, *operands: Any) -> Any:
        if not self.fp8:
            return convert(operands[0], "float32") @ convert(operands[1], "float32").T
        _, (x, data), keywords = self.make_call(*operands)
        scale, format, zero_point = map(keywords.get, ("b_scale", "b_format", "b_zero_point"))
        weights = dequantize(data, scale, format, zero_point=zero_point)
        return dequantize(x, keywords["a_scale"]) @ weights.T

    def bind_torch(self, *tensors: Any) -> Callable[[], Any]:
        return lambda: tensors[0] @ tensors[1].T

    def count_weight_bytes(self) -> float:
        group_bytes = 4 if self.format == "mxfp4" else 2 + self.format.startswith("u")
        return self.n * self.k * (self.bits / 8 + group_bytes / 128)

    def get_tolerance(self) -> float:
        """Beside fp8 the reference has exact weights, which a kernel may round to bf16. That is an
        RMS error of at most 2**-8 / sqrt(3), of which this allows seven times as much.
        """
        return 2**-6 if self.fp8 else super().get_tolerance()

    def shrink(self) -> Self:
        small = super().shrink()
        return replace(small, k=small.k - small.k % PACKED_BLOCK_SIZE)
