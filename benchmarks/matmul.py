"""The benchmark's dense matmuls."""

import functools
import importlib.util
import math
import random
import runpy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import tilecore as tc
import triton_matmul
from cases import Baseline, Case
from tilecore._cases import matmul
from tilecore._cases.case import Call, Sampler

EXAMPLES = Path(__file__).parents[1] / "examples"

# From each model's configuration: the hidden, MLP, fused QKV and vocabulary sizes.
MODELS = {
    "GPT-2": (768, 3072, 2304, 50257),
    "BERT large": (1024, 4096, 3072, 30522),
    "Qwen2.5 0.5B": (896, 4864, 1152, 151936),
    "Llama 3.2 1B": (2048, 8192, 3072, 128256),
    "Phi-3 mini": (3072, 8192, 9216, 32064),
    "Qwen2.5 7B": (3584, 18944, 4608, 152064),
    "Llama 3 8B": (4096, 14336, 6144, 128256),
    "Gemma 2 9B": (3584, 14336, 8192, 256000),
    "Llama 3 70B": (8192, 28672, 10240, 128256),
}


@dataclass(frozen=True)
class Matmul(matmul.Matmul, Case):
    def list_baselines(self) -> list[Baseline]:
        a_row = self.m if self.order[0] == "t" else self.k
        b_row = self.k if self.order[1] == "t" else self.n
        is_aligned = all(row % 8 == 0 for row in (a_row, b_row, self.n))
        # Triton compiles pointer kernels for each combination of sizes divisible by 16.
        multiples = is_aligned or tuple(size % 16 == 0 for size in (self.m, self.n, self.k))
        if self.dtype == "float32":
            return [Baseline("cuBLAS", _multiply_in_tf32)]
        baselines = [Baseline("cuBLAS", torch.mm)]
        for index, candidate in enumerate(triton_matmul.list_candidates(is_aligned)):
            baselines.append(
                Baseline("Triton", candidate, (self.order, self.dtype, multiples, index))
            )
        if is_aligned and importlib.util.find_spec("quack"):
            baselines.append(Baseline("QuACK", _multiply_with_quack))
        is_linear_layer = is_aligned and (self.order, self.dtype) == ("nt", "bfloat16")
        if is_linear_layer and importlib.util.find_spec("deep_gemm"):
            baselines.append(Baseline("DeepGEMM", _multiply_with_deep_gemm))
        if not is_aligned:
            # For aligned shapes it only calls cuBLAS. Padding is forced, because concurrent
            # compilations would distort its own timing of that choice.
            padded = torch.compile(_multiply, dynamic=False, options={"force_shape_pad": True})
            baselines.append(Baseline("torch.compile", padded, self))
        return baselines


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


def _multiply_with_quack(a: Tensor, b: Tensor) -> Tensor:
    return importlib.import_module("quack.gemm_interface").gemm(a, b, tuned=False)


def _multiply_with_deep_gemm(a: Tensor, b: Tensor) -> Tensor:
    result = a.new_empty(a.shape[0], b.shape[1])
    importlib.import_module("deep_gemm").bf16_gemm_nt(a, b.T, result)
    return result


def _multiply_in_tf32(a: Tensor, b: Tensor) -> Tensor:
    previous = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        return a @ b
    finally:
        torch.set_float32_matmul_precision(previous)


@dataclass(frozen=True)
class BiasGelu(matmul.Matmul, Case):
    approximate: str = "none"

    def describe(self) -> str:
        form = "exact" if self.approximate == "none" else self.approximate
        return f"{super().describe()}, bias and {form} GELU"

    def sample_operands(self, sample: Sampler) -> list[Tensor]:
        a, b = super().sample_operands(sample)
        return [a, b / math.sqrt(self.k), sample(self.n)]

    def make_call(self, *operands: Tensor) -> Call:
        a, b, bias = operands
        approximate = self.approximate
        return Call(tc.matmul, (a, b), {"epilogue": lambda x: tc.gelu(x + bias, approximate)})

    def compute_expected(self, *operands: Tensor) -> Tensor:
        return self._apply_unfused(*(x.float() for x in operands))

    def _apply_unfused(self, a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return torch.nn.functional.gelu(bias.addmm(a, b), approximate=self.approximate)

    def list_baselines(self) -> list[Baseline]:
        compiled = torch.compile(
            self._apply_unfused, dynamic=False, mode="max-autotune-no-cudagraphs"
        )
        baselines = [
            Baseline("cuBLAS", self._apply_unfused),
            Baseline("torch.compile", compiled, self),
        ]
        if self.approximate == "tanh":
            baselines.append(Baseline("cuBLASLt", _apply_fused_gelu))
        return baselines


def _apply_fused_gelu(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
    return torch._addmm_activation(bias, a, b, use_gelu=True)


def _apply_swiglu(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return torch.nn.functional.silu(x @ gate.T) * (x @ up.T)


@functools.cache
def load_example(name: str, function: str | None = None) -> Any:
    """Returns `function` of the example `name`, or else the function of that name."""
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))[function or name]


@dataclass(frozen=True)
class SwiGLU(matmul.MatmulCase, Case):
    """`examples/swiglu.py`, a user's kernel."""

    def describe(self) -> str:
        return f"SwiGLU {self.format_sizes()}"

    def sample_operands(self, sample: Sampler) -> list[Tensor]:
        weights = sample(2, self.n, self.k) / math.sqrt(self.k)
        return [sample(self.m, self.k), *weights]

    def make_call(self, *operands: Tensor) -> Call:
        return Call(load_example("swiglu"), operands, {})

    def compute_expected(self, *operands: Tensor) -> Tensor:
        return _apply_swiglu(*(x.float() for x in operands))

    def list_baselines(self) -> list[Baseline]:
        return [Baseline("torch.compile", torch.compile(_apply_swiglu, dynamic=False), self)]

    def format_rate(self, seconds: float) -> str:
        return super().format_rate(seconds / 2)

    def get_tolerance(self) -> float:
        return 8 * super().get_tolerance()

    def get_schedule_keywords(self, schedule: tc.Schedule) -> dict[str, Any] | None:
        if schedule.tile is None or schedule != tc.Schedule(schedule.tile):
            return None
        return dict(zip(["bm", "bn", "bk"], schedule.tile, strict=True))

    def list_candidates(self) -> list[dict[str, Any]]:
        return tc.combinations(bm=[128, 256], bn=[64, 96, 128], bk=[32, 64])


def sample_matmuls(count: int, seed: int) -> list[Case]:
    """Returns `count` layers of real models, for 1 to 16384 tokens, cycling through the orders."""
    generator, cases = random.Random(seed), dict[Case, None]()
    while len(cases) < count:
        width, *others = generator.choice(list(MODELS.values()))
        layers = [(width, width), (width, others[0]), *((other, width) for other in others)]
        outputs, inputs = generator.choice(layers)
        order = ["nt", "nn", "tn", "tt"][len(cases) % 4]
        # The order tn is that of a weight's gradient, which reduces over a training batch.
        tokens = round(2 ** generator.uniform(8 if order == "tn" else 0, 14))
        tokens += -tokens % 8 if tokens > 8 else 0
        m, n, k = (outputs, inputs, tokens) if order == "tn" else (tokens, outputs, inputs)
        if m * n * k <= 2**40 and max(m * n, n * k) <= 2**29:
            cases[Matmul(m, n, k, order)] = None
    return list(cases)


def sample_shapes(count: int, seed: int) -> list[Case]:
    """Returns `count` log-uniform shapes, cycling through the orders. Every fifth is unaligned."""
    generator, cases = random.Random(seed), dict[Case, None]()
    while len(cases) < count:
        m, n, k = (round(2 ** generator.uniform(low, 15)) for low in (0, 8, 8))
        order = ["nt", "nn", "tn", "tt"][len(cases) % 4]
        if len(cases) % 5 != 4:
            n, k = n + -n % 64, k + -k % 64
            m += -m % 8 if order[0] == "t" else 0
        if m * n * k <= 2**40 and max(m * n, n * k, m * k) <= 2**29:
            cases[Matmul(m, n, k, order, bar=0.95)] = None
    return list(cases)
