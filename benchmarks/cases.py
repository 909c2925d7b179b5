"""What the benchmark adds to the package's cases, which the self-test shares."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

import tilecore as tc
from tilecore._cases import case


class Baseline(NamedTuple):
    """Another library's implementation. Of several with one name, the fastest is reported."""

    name: str
    function: Callable[..., Tensor]
    compile_key: Hashable = None
    """Identifies the compiled code, if `function` compiles on first use."""


def _sample_normal(*shape: int, device: str, dtype: str = "bfloat16") -> Tensor:
    return torch.randn(shape, dtype=getattr(torch, dtype), device=device)


@dataclass(frozen=True)
class Case(case.Case):
    bar: float | None = field(default=None, kw_only=True)
    """The target speedup over the best baseline."""

    def make_operands(self, device: str) -> list[Tensor]:
        """Returns random operands on `device`."""
        return self.sample_operands(functools.partial(_sample_normal, device=device))

    @abstractmethod
    def list_baselines(self) -> list[Baseline]: ...

    def run_torch(self, *operands: Tensor) -> Tensor:
        call = self.bind_torch(*operands)
        assert call is not None
        return call()

    def get_schedule_keywords(self, schedule: tc.Schedule) -> dict[str, Any] | None:
        """Returns the keywords that apply `schedule` to the call, or None if there are none."""
        return {"schedule": schedule}

    def list_candidates(self) -> list[dict[str, Any]] | None:
        """Returns the autotuner's candidates, or None for the function's default ones."""
        return None
