"""Queries on the nodes of an ATen graph, and on their fake values. None of them adds a guard."""

import functools
import operator
import os
import re
from collections.abc import Hashable, Iterable
from typing import Any

import torch
from torch.fx import Node

from tilecore._backend.builder import Size, get_static_size, to_expression

_LIBRARY_PATHS = tuple(
    os.path.dirname(path) + os.sep for path in (torch.__file__, os.path.dirname(__file__))
)


def get_example(node: Node) -> Any:
    return node.meta.get("val")


def list_tensors(nodes: Iterable[Node]) -> list[torch.Tensor]:
    """Returns the fake tensors that `nodes` evaluate to."""
    examples = map(get_example, nodes)
    values = (x for example in examples for x in _to_sequence(example))
    return [x for x in values if isinstance(x, torch.Tensor)]


def _to_sequence(example: Any) -> Any:
    return example if isinstance(example, tuple | list) else [example]


def collect_storages(nodes: Iterable[Node]) -> set[int]:
    """Returns an identifier for each storage. Views share that of their base."""
    return {x.untyped_storage()._cdata for x in list_tensors(nodes) if x.layout == torch.strided}


def is_aten_op(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return is_aten_op(node) and (node.target.is_view or node.target is _UNSAFE_VIEW)


def is_matmul(node: Node) -> bool:
    """Whether `node` uses the tensor cores."""
    return is_aten_op(node) and bool(re.search(r"mm\.|convolution|attention", str(node.target)))


def is_mutating(node: Node) -> bool:
    return is_aten_op(node) and bool(node.target._schema.is_mutable)


def is_write(node: Node) -> bool:
    """Whether `node` is the `copy_` with which a functionalized graph mutates an input."""
    return node.target is _COPY


_UNSAFE_VIEW, _COPY = torch.ops.aten._unsafe_view.default, torch.ops.aten.copy_.default


def is_empty(tensor: torch.Tensor) -> bool:
    return 0 in map(get_static_size, tensor.shape)


def is_host_scalar(tensor: torch.Tensor, device: torch.device) -> bool:
    """Whether a graph on `device` takes `tensor` by value. Dynamo wraps floats in float64."""
    is_number = device.type != "cpu" or tensor.dtype == torch.float64
    return bool(tensor.dim() == 0 and tensor.device.type == "cpu" and is_number)


def get_hint(size: Size) -> int:
    """Returns the value of `size` in the call being compiled, or 0 if it depends on data."""
    return int(size.node.hint or 0) if isinstance(size, torch.SymInt) else int(size)


def get_dim_order(tensor: torch.Tensor) -> tuple[int, ...]:
    """Returns the dimensions from outermost to innermost. Those of size 1 keep their positions."""
    strides = [get_hint(stride) or float("inf") for stride in tensor.stride()]
    dims = [dim for dim, size in enumerate(tensor.shape) if get_hint(size) != 1]
    ordered = iter(sorted(dims, key=lambda dim: -strides[dim]))
    return tuple(next(ordered) if dim in dims else dim for dim in range(tensor.dim()))


def has_contiguous_dim(tensor: torch.Tensor) -> bool:
    """Whether a kernel can address `tensor` in place, in the order of `get_dim_order`."""
    innermost = get_dim_order(tensor)[-1:]
    return all(1 in map(get_hint, (tensor.shape[dim], tensor.stride(dim))) for dim in innermost)


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether `tensor` is a permutation of a new contiguous tensor."""
    expected_stride = 1
    for dim in reversed(get_dim_order(tensor)):
        size = get_hint(tensor.shape[dim])
        if size != 1 and get_hint(tensor.stride(dim)) != expected_stride:
            return False
        expected_stride *= max(size, 1)
    return get_hint(tensor.storage_offset()) == 0


def describe_value(value: Any) -> Hashable:
    """Returns what the lowering can depend on, for an argument, a node or a fake value."""
    if isinstance(value, Node):
        if "tilecore_description" not in value.meta:
            value.meta["tilecore_description"] = describe_value(get_example(value))
        description: Hashable = value.meta["tilecore_description"]
        return description
    if isinstance(value, torch.Tensor):
        sizes = (x if isinstance(x, int) else to_expression(x) for x in value.shape)
        return value.dtype, value.device, value.layout, value.is_neg(), *sizes
    if isinstance(value, torch.SymInt):
        expression: Hashable = to_expression(value)
        return expression
    if isinstance(value, tuple | list):
        return tuple(map(describe_value, value))
    # 0.0 equals -0.0 and False, so numbers are compared as text.
    return str(type(value)) if isinstance(value, torch.SymFloat | torch.SymBool) else repr(value)


def get_signature(node: Node) -> Hashable:
    """Nodes with equal signatures have the same lowering."""
    return node.target, describe_value((node, node.args, list(node.kwargs.items())))


@functools.lru_cache(maxsize=4096)
def _find_user_frame(stack_trace: str) -> tuple[str, int] | None:
    frames = re.findall(r'File "(.*)", line (\d+)', stack_trace)
    user_frames = [frame for frame in frames if not frame[0].startswith(_LIBRARY_PATHS)] or frames
    return (user_frames[-1][0], int(user_frames[-1][1])) if user_frames else None


def find_source_line(node: Node) -> tuple[str, int] | None:
    """Returns the innermost file and line outside PyTorch that `node` was traced from."""
    return _find_user_frame(node.meta.get("stack_trace") or "")
