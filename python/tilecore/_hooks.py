"""The interface through which the lower subpackages call `_torch` without importing it.

PyTorch is optional and slow to import. `tilecore/__init__.py` registers an importer here, which
runs only after the user's program has imported PyTorch.
"""

import functools
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol


class TorchSupport(Protocol):
    def get_library(self) -> Any:
        """Returns the `_runtime.arrays.Library` of tensors."""

    def record_tensor_reads(self, names: list[str]) -> AbstractContextManager[object]:
        """Appends to `names` each PyTorch function that a trace evaluates instead of tracing it."""

    def extend_dynamo(self) -> AbstractContextManager[object]:
        """Lets Dynamo trace tuples of traced indices, and operators on symbolic numbers."""

    def dispatch_eager(
        self, operation: Any, options: Any, arguments: tuple[Any, ...], target: str | None
    ) -> Any:
        """Runs a call directly, or as a custom op if autograd or an active mode requires it."""

    def dispatch_compiled(
        self, operation: Any, options: Any, arguments: tuple[Any, ...], target: str | None
    ) -> Any:
        """Adds a call to the graph that `torch.compile` is tracing."""


_import_torch_support: Callable[[], TorchSupport] | None = None


def register_torch_importer(importer: Callable[[], TorchSupport]) -> None:
    global _import_torch_support
    _import_torch_support = importer


def import_torch_support() -> TorchSupport:
    """Unlike `get_torch_support`, `torch.compile` can trace this."""
    assert _import_torch_support is not None
    return _import_torch_support()


@functools.cache
def get_torch_support() -> TorchSupport:
    """Caches the import, which would add half a microsecond to each call."""
    return import_torch_support()


def is_under_torch_compile() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and bool(torch.compiler.is_dynamo_compiling())
