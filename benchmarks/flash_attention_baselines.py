"""FlashAttention-4 and -3, if the packages `flash-attn-4` and `fa3-fwd` are installed."""

import contextlib
import functools
import importlib
from types import ModuleType

from torch import Tensor

_MODULES = {"FlashAttention-4": "flash_attn.cute", "FlashAttention-3": "fa3_fwd_interface"}


@functools.cache
def import_modules() -> dict[str, ModuleType]:
    """Returns the installed ones, by the baseline's name."""
    modules = {}
    for name, module in _MODULES.items():
        with contextlib.suppress(ImportError):
            modules[name] = importlib.import_module(module)
    return modules


def get_out(result: Tensor | tuple[Tensor, ...]) -> Tensor:
    """Returns their dense or varlen output as [batch, heads, queries, head_dim]."""
    out = result[0] if isinstance(result, tuple) else result
    return (out if out.dim() == 4 else out[None]).transpose(1, 2)
