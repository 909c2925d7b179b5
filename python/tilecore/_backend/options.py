"""The `mode` and the `options` of `torch.compile`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from tilecore._language.schedule import Schedule, format_options
from tilecore._runtime.devices import check_target

# Whether each mode uses CUDA graphs.
_MODES = {
    "default": False,
    "reduce-overhead": True,
    "max-autotune": True,
    "max-autotune-no-cudagraphs": False,
}


class Options(NamedTuple):
    target: str | None = None
    cuda_graphs: bool = False
    fallback: bool = True
    """Whether an op that cannot be compiled runs in PyTorch. Otherwise it is an error."""
    schedule: Schedule | None = None
    dump_directory: str | os.PathLike[str] | None = None


def read_options(mode: str | None, options: Mapping[str, Any] | None) -> Options:
    if (mode or "default") not in _MODES:
        raise ValueError(f"mode must be one of {', '.join(_MODES)}, not {mode!r}")
    for name in options or ():
        if name not in Options._fields:
            raise ValueError(f"an option must be one of {', '.join(Options._fields)}, not {name!r}")
    result = Options(cuda_graphs=_MODES[mode or "default"])._replace(**(options or {}))
    check_target(result.target)
    format_options(result.schedule)
    for name in ("cuda_graphs", "fallback"):
        if not isinstance(getattr(result, name), bool):
            raise TypeError(f"{name} must be True or False, not {getattr(result, name)!r}")
    return result
