"""Applies the gradient that `Kernel.register_autograd` has registered."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from tilecore._ops.kernel import Gradient, Kernel


class _KernelCall(NamedTuple):
    kernel: Kernel
    gradient: Gradient
    constants: dict[str, Any]
    target: str | None


def _run_forward(call: _KernelCall, inputs: Sequence[Any]) -> Any:
    versions = {i: x._version for i, x in enumerate(inputs) if getattr(x, "requires_grad", False)}
    output = call.kernel(*inputs, target=call.target, **call.constants)
    for index, version in versions.items():
        if inputs[index]._version != version:
            raise RuntimeError(
                f"{call.kernel.name} writes to {call.kernel.positional[index]}, which requires a "
                "gradient; return the new values in an array from tilecore.empty"
            )
    return output


class _KernelFunction(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    """The `_KernelCall` is the last argument, so `needs_input_grad` has the kernel's indices."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        inputs, call = arguments[:-1], arguments[-1]
        ctx.tilecore_call, ctx.target = call, call.target
        output = _run_forward(call, inputs)
        if setup_context := call.gradient.setup_context:
            if "keyword_only_inputs" in inspect.signature(setup_context).parameters:
                constants = (call.kernel.function.__kwdefaults__ or {}) | call.constants
                setup_context(ctx=ctx, inputs=inputs, keyword_only_inputs=constants, output=output)
            else:
                setup_context(ctx, inputs, output)
        return output

    @staticmethod
    def backward(ctx: Any, *output_gradients: Any) -> tuple[Any, ...]:
        kernel, gradient = ctx.tilecore_call[:2]
        returned = gradient.backward(ctx, *output_gradients)
        gradients = returned if isinstance(returned, tuple | list) else [returned]
        if len(gradients) != len(kernel.positional):
            raise RuntimeError(
                f"the backward function of {kernel.name} must return a gradient or None for each "
                f"of {', '.join(kernel.positional)}, but returns {len(gradients)} values"
            )
        return *gradients, None


def call_with_gradient(
    kernel: Kernel, constants: dict[str, Any], target: str | None, arguments: Sequence[Any]
) -> Any:
    assert kernel.gradient is not None
    call = _KernelCall(kernel, kernel.gradient, constants, target)
    return _KernelFunction.apply(*arguments, call)  # type: ignore[no-untyped-call, unused-ignore]
