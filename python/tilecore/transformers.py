"""Importing this module registers `attn_implementation="tilecore"` with `transformers`."""

from typing import Any

import torch
import transformers
from transformers import masking_utils

from tilecore._ops.attention import attention
from tilecore._ops.sdpa import broadcast_to_scores

__all__ = ["create_mask", "run_attention"]


def create_mask(**keywords: Any) -> torch.Tensor | None:
    """Returns a boolean [batch, 1, queries, keys], or None if `run_attention` needs no mask.

    The keywords are those of `transformers.masking_utils.sdpa_mask`.
    """
    is_plain = keywords.get("mask_function", masking_utils.causal_mask_function) is (
        masking_utils.causal_mask_function
    )
    query_count, query_offset = keywords["q_length"], keywords.get("q_offset", 0)
    # Without a mask, the last query is aligned with the last key. A static cache has more keys.
    is_aligned = not isinstance(query_offset, torch.Tensor) and bool(
        query_offset + query_count == keywords.get("kv_offset", 0) + keywords["kv_length"]
    )
    can_skip = keywords.get("allow_is_causal_skip", True) and is_aligned
    if can_skip and is_plain and keywords.get("attention_mask") is None:
        return None
    mask: torch.Tensor | None = masking_utils.sdpa_mask(
        **{**keywords, "allow_is_causal_skip": can_skip}
    )
    return mask


def run_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    position_bias: torch.Tensor | None = None,
    **keywords: Any,
) -> tuple[torch.Tensor, None]:
    """Returns [batch, queries, heads, head_dim], and None for the attention weights.

    Args:
        attention_mask: Boolean or additive. It includes any causal mask and sliding window.
        s_aux: The sinks.
        position_bias: Added to the scores.
    """
    shape = (*query.shape[:3], key.shape[2])
    options: dict[str, Any] = {}
    biases = [] if position_bias is None else [position_bias]
    if attention_mask is None:
        options["causal"] = getattr(module, "is_causal", True) if is_causal is None else is_causal
    elif attention_mask.dtype == torch.bool:
        options["mask_mod"] = broadcast_to_scores(attention_mask[..., : shape[3]], shape)
    else:
        biases.append(attention_mask[..., : shape[3]])
    if biases:
        read_bias = broadcast_to_scores(
            biases[0] if len(biases) == 1 else biases[0] + biases[1], shape
        )
        options["score_mod"] = lambda score, b, h, i, j: score + read_bias(b, h, i, j)
    if dropout:
        seed = torch.randint(2**63 - 1, (1,), device=query.device)
        options |= {"dropout": dropout, "dropout_seed": seed}
    target = getattr(getattr(module, "config", None), "tilecore_target", None)
    out = attention(
        query, key, value, scale=scaling, softcap=softcap, sinks=s_aux, target=target, **options
    )
    return out.transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register("tilecore", run_attention)
transformers.AttentionMaskInterface.register("tilecore", create_mask)
