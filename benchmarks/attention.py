"""The benchmark's attention."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel

import flash_attention_baselines
import tilecore as tc
import triton_attention
from cases import Baseline, Case
from matmul import load_example
from tilecore._cases import attention
from tilecore._cases.case import Call


@functools.cache
def _make_alibi(case: attention.Attention, device: torch.device) -> Callable[..., Any] | None:
    """It is cached, because a CUDA graph cannot capture the copy of its slopes to `device`."""
    return attention.Attention.make_alibi(case, torch.empty(0, device=device))


@dataclass(frozen=True)
class Attention(attention.Attention, Case):
    def make_alibi(self, prototype: Tensor) -> Callable[..., Any] | None:
        return _make_alibi(self, prototype.device)

    def _run_sdpa(self, backend: SDPBackend, *operands: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return self.run_torch(*operands)

    def _run_flash_attention(self, module: ModuleType, *operands: Tensor) -> Tensor:
        keywords: dict[str, Any] = {"causal": self.causal, "softcap": self.softcap or 0.0}
        if self.window:
            keywords["window_size"] = self.window - 1, 0
        result = module.flash_attn_func(*(x.transpose(1, 2) for x in operands), **keywords)
        return flash_attention_baselines.get_out(result)

    def list_baselines(self) -> list[Baseline]:
        modules = {} if self.alibi else flash_attention_baselines.import_modules()
        baselines = [
            Baseline(name, functools.partial(self._run_flash_attention, module))
            for name, module in modules.items()
        ]
        if self.needs_mask:
            flex = Baseline("FlexAttention", lambda *operands: _make_flex(self)(*operands), self)
            return [flex, *baselines]
        baselines += [
            Baseline("cuDNN", functools.partial(self._run_sdpa, SDPBackend.CUDNN_ATTENTION)),
            Baseline(
                "FlashAttention-2", functools.partial(self._run_sdpa, SDPBackend.FLASH_ATTENTION)
            ),
        ]
        if triton_attention.supports_shape(self.queries, self.keys, self.depth):
            run = functools.partial(triton_attention.run_attention, causal=self.causal)
            baselines.append(Baseline("Triton", run, (self.depth, self.causal)))
        return baselines


@dataclass(frozen=True)
class FlashExample(Attention):
    """`examples/flash_attention.py`, a user's kernel."""

    def describe(self) -> str:
        return f"example {super().describe()}"

    def make_call(self, *operands: Tensor) -> Call:
        keywords = {"head_dim": self.depth, "causal": self.causal}
        return Call(load_example("flash_attention"), operands, keywords)

    def get_schedule_keywords(self, schedule: tc.Schedule) -> None:
        return None

    def list_candidates(self) -> list[dict[str, Any]]:
        return []


@functools.cache
def _make_flex(case: Attention) -> Callable[..., Tensor]:
    device = torch.device("cuda", torch.cuda.current_device())
    return functools.partial(
        torch.compile(flex_attention.flex_attention, dynamic=False),
        score_mod=case.make_score_mod(torch.empty(0, device=device)),
        block_mask=flex_attention.create_block_mask(
            case.make_mask_mod(), None, None, case.queries, case.keys, device
        ),
        enable_gqa=case.heads != case.key_heads,
    )
