"""`tilecore.scaled_dot_product_attention`: PyTorch's interface to `tilecore.attention`."""

import math
import sys
from collections.abc import Callable
from typing import Any

from tilecore._ops.attention import attention

# The kernels access rows in vectors of this many elements.
_HEAD_DIM_MULTIPLE = 8


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    target: str | None = None,
) -> Any:
    """As `torch.nn.functional.scaled_dot_product_attention`, for float16 and bfloat16 tensors.

    Unlike in `attention`, `is_causal` aligns the first query with the first key. Dropout takes its
    seed from PyTorch's generator, but drops other elements than PyTorch's kernels do.
    """
    torch: Any = sys.modules.get("torch")
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        if torch is None or not isinstance(tensor, torch.Tensor) or tensor.is_nested:
            raise TypeError(f"{name} must be a dense PyTorch tensor, not {type(tensor).__name__}")
        if tensor.dim() < 2 + enable_gqa:
            raise ValueError(
                f"{name} must have at least {2 + enable_gqa} dimensions, not {tensor.dim()}"
            )
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise ValueError(
            "query and key must have the same last dimension, and key and value the same length, "
            f"but their shapes are {tuple(query.shape)}, {tuple(key.shape)}, {tuple(value.shape)}"
        )
    if is_causal and attn_mask is not None:
        raise ValueError("attn_mask must be None if is_causal is True")
    query_count, key_count, value_dim = query.shape[-2], value.shape[-2], value.shape[-1]
    keywords: dict[str, Any] = {
        "scale": 1 / math.sqrt(max(query.shape[-1], 1)) if scale is None else scale
    }
    if dropout_p != 0:
        seed = torch.randint(2**63 - 1, (1,), device=query.device)
        keywords |= {"dropout": dropout_p, "dropout_seed": seed}
    operands, batch_shape = _broadcast_operands(torch, (query, key, value), enable_gqa)
    q, k, v = [_pad_head_dim(torch, tensor) for tensor in operands]

    # A `torch.nn.attention.bias.CausalBias` has a variant instead of elements.
    variant = getattr(attn_mask, "variant", None)
    masks: dict[str, Any] = {}
    if variant is not None and variant.name == "LOWER_RIGHT":
        masks = {"causal": True}
    elif (is_causal or variant is not None) and query_count > key_count:
        masks = {"mask_mod": _is_not_after_query}
    elif is_causal or variant is not None:
        masks = {"causal": True}
        if query_count < key_count:
            k, v = k[:, :, :query_count], v[:, :, :query_count]
    elif attn_mask is not None:
        masks = _create_modifier(torch, attn_mask, (*batch_shape, query_count, key_count))
    out = attention(q, k, v, target=target, **(keywords | masks))
    return out[..., :value_dim].reshape(*batch_shape, query_count, value_dim)


def _is_not_after_query(batch: Any, head: Any, query: Any, key: Any) -> Any:
    return key <= query


def _pad_head_dim(torch: Any, tensor: Any) -> Any:
    padding = -tensor.shape[-1] % _HEAD_DIM_MULTIPLE
    return torch.nn.functional.pad(tensor, (0, padding)) if padding else tensor


def _reshape_to_rank_4(tensor: Any) -> Any:
    return tensor.flatten(0, -4) if tensor.dim() >= 4 else tensor[(None,) * (4 - tensor.dim())]


def _broadcast_operands(
    torch: Any, operands: tuple[Any, Any, Any], enable_gqa: bool
) -> tuple[list[Any], tuple[int, ...]]:
    """Returns the operands with rank 4, and the batch dimensions of the result."""
    query, key, value = operands
    head_count = query.shape[-3] if query.dim() > 2 else 1
    if enable_gqa and key.shape[-3] != value.shape[-3]:
        if head_count % key.shape[-3] != 0 or head_count % value.shape[-3] != 0:
            raise ValueError(
                f"the head counts of key and value, {key.shape[-3]} and {value.shape[-3]}, "
                f"must divide that of query, {head_count}"
            )
        key, value = [x.repeat_interleave(head_count // x.shape[-3], -3) for x in (key, value)]
    key_shape = torch.broadcast_shapes(key.shape[:-2], value.shape[:-2])
    # The kernel broadcasts the heads of key and value itself.
    key_heads = key_shape[-1:] if key_shape else (1,)
    batch_shape = torch.broadcast_shapes(
        query.shape[:-2], (*key_shape[:-1], 1) if enable_gqa else key_shape
    )
    shapes = batch_shape, *[(*batch_shape[:-1], *key_heads)] * 2
    tensors = [
        _reshape_to_rank_4(tensor.expand(*shape, *tensor.shape[-2:]))
        for tensor, shape in zip((query, key, value), shapes, strict=True)
    ]
    return tensors, tuple(batch_shape)


def _create_modifier(torch: Any, mask: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    """Returns the keyword of `attention` that applies `mask`, which broadcasts to `shape`."""
    if not isinstance(mask, torch.Tensor) or not (
        mask.dtype == torch.bool or mask.is_floating_point()
    ):
        actual = getattr(mask, "dtype", type(mask).__name__)
        raise TypeError(f"attn_mask must be a tensor of bool or of floats, not {actual}")
    read_mask = broadcast_to_scores(mask, shape)

    def add_mask(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        return score + read_mask(batch, head, query, key)

    return {"mask_mod": read_mask} if mask.dtype == torch.bool else {"score_mod": add_mask}


def broadcast_to_scores(mask: Any, shape: tuple[int, ...]) -> Callable[..., Any]:
    """Returns a function from (batch, head, query, key) to the element of the tensor `mask`."""
    sizes = zip(reversed(mask.shape), reversed(shape), strict=False)
    if mask.dim() > len(shape) or any(size != 1 and size != full for size, full in sizes):
        raise ValueError(
            f"attn_mask has the shape {tuple(mask.shape)}, which must broadcast to {shape}"
        )
    if len(shape) > 4 and mask.dim() > 3:
        mask = mask.expand(*shape[:-3], *mask.shape[-3:])
    mask = _reshape_to_rank_4(mask)
    is_broadcast = [bool(size == 1) for size in mask.shape]

    def read_mask(*indices: Any) -> Any:
        b, h, i, j = [0 if is_broadcast[dim] else index for dim, index in enumerate(indices)]
        return mask[b, h, i, j]

    return read_mask
