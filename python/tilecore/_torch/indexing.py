"""Traces `tensor[i, j]` under `torch.compile`, which seeks no `__torch_function__` in a tuple."""

from contextlib import AbstractContextManager
from typing import Any

import torch

from tilecore._language.ir import Value
from tilecore._language.tiles import ARRAY_FUNCTIONS


class _TupleIndexMode(torch.overrides.TorchFunctionMode):  # type: ignore[misc, unused-ignore]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_indexing = len(args) == 2 and type(args[1]) is tuple and func.__name__ == "__getitem__"
        if is_indexing and any([isinstance(index, Value) for index in args[1]]):  # noqa: C419
            return ARRAY_FUNCTIONS["getitem"](*args)
        return func(*args, **(kwargs or {}))


def extend_dynamo() -> AbstractContextManager[object]:
    import tilecore._torch.symbolic_operators  # noqa: F401

    return _TupleIndexMode()
