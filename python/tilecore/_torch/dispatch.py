"""Routes a call either directly to the runtime, or through PyTorch's dispatcher."""

from typing import Any

import torch

from tilecore._language.array_kinds import SymbolicInteger
from tilecore._ops.function import Function
from tilecore._runtime import dispatch
from tilecore._runtime.call import Operation, Request
from tilecore._torch.modes import (
    apply_autocast,
    is_autocasting,
    is_intercepted,
    needs_dispatcher,
)


def dispatch_eager(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    """Runs a call that `Recordings.replay` has declined."""
    if is_autocasting():
        arguments = apply_autocast(operation.name, arguments)
        if not is_intercepted():
            result = dispatch.recordings.replay_in_any_mode((operation, options, arguments, target))
            if result is not NotImplemented:
                return result
    if dispatch.is_describing.get():
        return Request(operation, options, arguments, target)
    if needs_dispatcher(arguments):
        if isinstance(operation, Function):
            raise RuntimeError(
                f"{operation.name} has no gradient and cannot be traced, so it takes only plain "
                "tensors that require no gradient; detach them, or call it under torch.no_grad()"
            )
        return _call_custom_op(operation, options, arguments, target)
    return dispatch.run_call(operation, options, arguments, target)


def dispatch_compiled(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    def to_tensor(integer: SymbolicInteger) -> torch.Tensor:
        dtype = getattr(torch, integer.dtype.name)
        return torch.full((), integer.value, dtype=dtype, device=arguments[0].device)

    converted = tuple([to_tensor(x) if isinstance(x, SymbolicInteger) else x for x in arguments])
    return _call_custom_op(operation, options, apply_autocast(operation.name, converted), target)


def _call_custom_op(
    operation: Operation, options: Any, arguments: tuple[Any, ...], target: str | None
) -> Any:
    # Registering the ops imports `torch._dynamo`, which takes seconds.
    from tilecore._torch import custom_ops

    return custom_ops.call_custom_op(operation, options, arguments, target)
