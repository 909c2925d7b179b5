"""Makes `scaled_dot_product_attention` trace to TileCore's attention ops, on every device."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from tilecore._backend.builder import get_static_size, have_equal_sizes, invert_permutation
from tilecore._backend.nodes import get_dim_order
from tilecore._ops.sdpa import scaled_dot_product_attention

_HALF_DTYPES = (torch.float16, torch.bfloat16)
# The limit of the backward pass.
_MAX_HEAD_DIM = 256


def _is_supported(q: Any, k: Any, v: Any, device: torch.device) -> bool:
    """`int` makes the head dimensions static."""
    return all(
        x.dtype == q.dtype
        and x.dtype in _HALF_DTYPES
        and x.device == device
        and not x.is_nested
        and not torch.utils._python_dispatch.is_traceable_wrapper_subclass(x)
        and not torch._C._functorch.is_functorch_wrapped_tensor(x)
        and 0 not in map(get_static_size, x.shape)
        and int(x.shape[-1]) <= _MAX_HEAD_DIM
        for x in (q, k, v)
    )


@contextlib.contextmanager
def override_sdpa(device: torch.device, target: str | None) -> Iterator[None]:
    """Replaces the op's decomposition in the Python dispatcher, which only tracing enables.

    That also covers the calls within PyTorch's own functions, such as `nn.MultiheadAttention`.
    """
    op = torch.ops.aten.scaled_dot_product_attention.default
    key = torch._C.DispatchKey.CompositeImplicitAutograd
    original_kernels = dict(op.py_kernels)

    def decompose(q: Any, k: Any, v: Any, *args: Any, **keywords: Any) -> Any:
        if _is_supported(q, k, v, device):
            return scaled_dot_product_attention(q, k, v, *args, **keywords, target=target)
        return op._op_dk(key, q, k, v, *args, **keywords)

    op.py_kernels[key] = decompose
    op._dispatch_cache.clear()
    try:
        yield
    finally:
        op.py_kernels.clear()
        op.py_kernels.update(original_kernels)
        op._dispatch_cache.clear()


def _get_example(node: Any) -> Any:
    return node.meta.get("example_value") if isinstance(node, Node) else None


def _find_unrepeated(heads: Any) -> Node | None:
    """If `heads` is `x.expand(b, h, r, t, d).reshape(b, h * r, t, d)` for r = 1 in x, returns x."""
    if not isinstance(heads, Node) or heads.target != "reshape" or heads.args[0].target != "expand":
        return None
    expanded, source = heads.args[0], heads.args[0].args[0]
    shape, expanded_shape, source_shape = [_get_example(x).shape for x in (heads, expanded, source)]
    if len(expanded_shape) != 5 or any(len(x.users) > 1 for x in (heads, expanded, source)):
        return None
    batch, head_count, repeat_count, *rest = expanded_shape
    is_match = have_equal_sizes(shape, (batch, head_count * repeat_count, *rest))
    return (
        source
        if is_match and have_equal_sizes(source_shape, (batch, head_count, 1, *rest))
        else None
    )


def _restore_dim_order(tensor: torch.Tensor, order: tuple[int, ...]) -> torch.Tensor:
    return tensor.permute(order).contiguous().permute(invert_permutation(order))


def prepare_sdpa_calls(module: GraphModule) -> None:
    """Rewrites the 16-bit calls in a graph of Dynamo."""
    graph = module.graph
    sdpa = torch.nn.functional.scaled_dot_product_attention
    for node in graph.find_nodes(op="call_function", target=sdpa):
        result = _get_example(node)
        if getattr(result, "dtype", None) not in _HALF_DTYPES or result.is_nested:
            continue
        # `transformers` repeats the keys and values of each group of heads if there is a mask.
        sources = list(map(_find_unrepeated, node.args[1:3]))
        if len(sources) == 2 and None not in sources and _can_group_heads(node):
            with graph.inserting_before(node):
                for index, source in enumerate(sources, 1):
                    node.update_arg(index, graph.call_method("squeeze", (source, 2)))
            node.update_kwarg("enable_gqa", True)
        # The program may rely on the strides that PyTorch's kernel returns, as `view` does.
        if not torch.fx.experimental.symbolic_shapes.free_unbacked_symbols(result):
            users = list(node.users)
            with graph.inserting_after(node):
                restored = graph.call_function(_restore_dim_order, (node, get_dim_order(result)))
            restored.meta = dict(node.meta)
            for user in users:
                user.replace_input_with(node, restored)
    module.recompile()


def _can_group_heads(node: Node) -> bool:
    """Repeated heads are equivalent to `enable_gqa` if no operand is broadcast over the heads."""
    shapes = [_get_example(x).shape for x in node.args[:3]]
    return all(len(x) == 4 and have_equal_sizes(x[1:2], shapes[0][1:2]) for x in shapes)
