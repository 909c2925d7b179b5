"""Autograd, autocast and the other modes that change how PyTorch must run a call."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx.experimental import proxy_tensor
from torch.utils import _python_dispatch
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

from tilecore._ops.attention import OUT_INDEX

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
# By operation: the arguments that autocast converts, and the index of `out`, which disables it.
_AUTOCAST = {
    "matmul": ((0, 1), 2),
    "scaled_matmul": ((0, 1), 2),
    "grouped_matmul": ((0, 1), 2),
    "grouped_k_matmul": ((0, 1), 2),
    "attention": ((0, 1, 2), OUT_INDEX),
}
_AUTOCAST_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_is_jit_tracing, is_autocasting = torch._C._is_tracing, torch._C._is_any_autocast_enabled


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether `tensor` has storage, unlike a fake, meta or functorch tensor, or a subclass."""
    wrapped = torch._C._functorch.is_functorch_wrapped_tensor(tensor)
    return type(tensor) in PLAIN_TYPES and not tensor.is_meta and not wrapped


def needs_gradient(arguments: Sequence[Any]) -> bool:
    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    return torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors])  # noqa: C419


def is_intercepted() -> bool:
    """Whether PyTorch must see each op: in a dispatch mode, `jit.trace` or forward-mode AD."""
    return bool(is_in_torch_dispatch_mode() or _is_jit_tracing() or forward_ad._current_level >= 0)


# `not (is_autocasting() or is_intercepted())`, as built-in functions and the result of each. They
# run no Python code in a warm call. If PyTorch renames a variable, no call is replayed.
DEFAULT_MODE_CONDITIONS = [
    (is_autocasting, False),
    (_is_jit_tracing, False),
    (functools.partial(vars(_python_dispatch).get, "_is_in_torch_dispatch_mode"), False),
    (functools.partial(vars(forward_ad).get, "_current_level"), -1),
]


def has_tangent(arguments: Sequence[Any]) -> bool:
    """A tensor that `torch.func` wraps may have one at an outer level."""
    if forward_ad._current_level < 0:
        return False
    for tensor in arguments:
        if isinstance(tensor, torch.Tensor) and (
            forward_ad.unpack_dual(tensor).tangent is not None
            or (
                not torch.compiler.is_dynamo_compiling()
                and torch._C._functorch.is_functorch_wrapped_tensor(tensor)
            )
        ):
            return True
    return False


def has_ambiguous_input(arguments: Sequence[Any]) -> bool:
    """Whether `make_fx` is recording a real input that occurs twice in `arguments`.

    It identifies tensors by object, so it would also replace a captured use of that tensor.
    """
    if torch.compiler.is_dynamo_compiling() or not is_in_torch_dispatch_mode():
        return False
    mode = proxy_tensor.get_proxy_mode()
    tensors = [x for x in arguments if isinstance(x, torch.Tensor) and is_plain(x)]
    for index, tensor in enumerate(tensors):
        if mode is not None and any(tensor is other for other in tensors[:index]):
            slot = proxy_tensor.get_proxy_slot(tensor, mode.tracer, None)
            if slot is not None and slot.proxy.node.op == "placeholder":
                return True
    return False


def apply_autocast(operation_name: str, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """Converts the operands as `@` and `scaled_dot_product_attention` do."""
    indices, out_index = _AUTOCAST.get(operation_name, ((), None))
    if out_index is not None and arguments[out_index] is not None:
        return arguments
    converted = list(arguments)
    for index in indices:
        tensor = arguments[index]
        if isinstance(tensor, torch.Tensor) and tensor.dtype in _AUTOCAST_DTYPES:
            device = "cuda" if tensor.is_cuda else "cpu"
            if torch.is_autocast_enabled(device):
                converted[index] = tensor.to(torch.get_autocast_dtype(device))
    return tuple(converted)


def needs_dispatcher(arguments: Sequence[Any]) -> bool:
    tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
    if tensors and is_intercepted():
        return True
    return needs_gradient(tensors) or not all(map(is_plain, tensors))
