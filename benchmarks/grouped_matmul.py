"""The benchmark's grouped matmuls."""

from dataclasses import dataclass

from cases import Baseline, Case
from tilecore._cases import grouped_matmul


@dataclass(frozen=True)
class GroupedMatmul(grouped_matmul.GroupedMatmul, Case):
    def list_baselines(self) -> list[Baseline]:
        return [Baseline("PyTorch", self.run_torch)]


@dataclass(frozen=True)
class WeightGradient(grouped_matmul.WeightGradient, Case):
    def list_baselines(self) -> list[Baseline]:
        return [Baseline("PyTorch", self.run_torch)]


def list_grouped_cases() -> list[Case]:
    """The experts have the sizes of a model with 32 of them, or those of Mixtral 8x7B."""
    sizes = 16384, 2816, 2048
    return [
        GroupedMatmul(*sizes, bar=1.05),
        GroupedMatmul(*sizes, sizes="skewed", bar=1.05),
        GroupedMatmul(*sizes, sizes="random", bar=1.05),
        GroupedMatmul(*sizes, sizes="random", gathers=True),
        GroupedMatmul(8192, 14336, 4096, 8, "random"),
        GroupedMatmul(128, 2816, 2048, sizes="random"),
        GroupedMatmul(*sizes, sizes="random", format="fp8"),
        GroupedMatmul(*sizes, sizes="random", format="mxfp4"),
        GroupedMatmul(128, 2816, 2048, sizes="random", format="mxfp4"),
        WeightGradient(*sizes),
    ]
