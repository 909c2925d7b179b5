"""Cases of `tilecore.attention`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tilecore._cases.case import Call, Case, Sampler, copy_beside, format_bandwidth, format_flops
from tilecore._ops.attention import attention
from tilecore._runtime.arrays import convert, find_namespace

_CHECKED_QUERY_COUNT = 256


@dataclass(frozen=True)
class Attention(Case):
    batch: int = 2
    heads: int = 16
    key_heads: int = 16
    queries: int = 8192
    keys: int = 8192
    depth: int = 128
    """The head dimension."""
    causal: bool = False
    softcap: float | None = None
    alibi: bool = False
    window: int | None = None

    def describe(self) -> str:
        if self.queries == 1:
            return f"decoding {self.batch}x{self.keys}, {self.heads}/{self.key_heads} heads"
        flags = {"causal": self.causal, "soft cap": self.softcap, "ALiBi": self.alibi}
        flags[f"window {self.window}"] = self.window
        sizes = f"attention {self.batch}x{self.heads}x{self.keys}x{self.depth}"
        return ", ".join([sizes, *(name for name, is_set in flags.items() if is_set)])

    def sample_operands(self, sample: Sampler) -> list[Any]:
        sizes = [(self.heads, self.queries), *[(self.key_heads, self.keys)] * 2]
        return [sample(self.batch, *size, self.depth) for size in sizes]

    def make_alibi(self, prototype: Any) -> Callable[..., Any] | None:
        """Its slopes are on the device of the array `prototype`."""
        if not self.alibi:
            return None
        exponents = -8 * np.arange(1, self.heads + 1, dtype=np.float32) / self.heads
        slopes = copy_beside(np.exp2(exponents), prototype)

        def alibi(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
            return score + slopes[head] * (key - query)

        return alibi

    def make_score_mod(self, prototype: Any) -> Callable[..., Any]:
        cap, alibi, tanh = self.softcap, self.make_alibi(prototype), find_namespace(prototype).tanh

        def modify(score: Any, *indices: Any) -> Any:
            score = cap * tanh(score / cap) if cap else score
            return alibi(score, *indices) if alibi else score

        return modify

    def make_mask_mod(self) -> Callable[..., Any]:
        shift, window, causal = self.keys - self.queries, self.window, self.causal

        def is_unmasked(batch: Any, head: Any, query: Any, key: Any) -> Any:
            unmasked = key <= query + shift if causal else key >= 0
            return unmasked & (key > query + shift - window) if window else unmasked

        return is_unmasked

    def make_call(self, *operands: Any) -> Call:
        keywords = {"causal": self.causal, "softcap": self.softcap, "window": self.window}
        return Call(attention, operands, {**keywords, "score_mod": self.make_alibi(operands[0])})

    def _choose_queries(self) -> Any:
        count = min(self.queries, _CHECKED_QUERY_COUNT)
        return np.linspace(0, self.queries - 1, count).astype(np.int64)

    def get_checked_index(self) -> Any:
        """Selects evenly spaced queries of the first and of the last (batch, head) pair."""
        ends = np.array([[0], [-1]])
        return ends, ends, self._choose_queries()

    def _modify_scores(self, scores: Any, head: Any, queries: Any) -> Any:
        """`scores` has a row for each of the NumPy array `queries`. Masked ones become -inf."""
        keys = copy_beside(np.arange(self.keys), scores)
        indices = 0, head, copy_beside(queries[:, None], scores), keys
        modified = self.make_score_mod(scores)(scores, *indices)
        return find_namespace(scores).where(self.make_mask_mod()(*indices), modified, -math.inf)

    def compute_expected(self, *operands: Any) -> Any:
        xp, queries, outputs = find_namespace(operands[0]), self._choose_queries(), []
        for end in (0, -1):
            q, k, v = (convert(x[end, end], "float64") for x in operands)
            scores = self._modify_scores(q[queries] @ k.T / math.sqrt(self.depth), end, queries)
            probabilities = xp.exp(scores - xp.amax(scores, axis=1, keepdims=True))
            outputs.append(probabilities @ v / probabilities.sum(axis=1, keepdims=True))
        return xp.stack(outputs)

    def get_tolerance(self) -> float:
        """The probabilities are rounded to bf16."""
        return 2**-5

    @property
    def needs_mask(self) -> bool:
        """Whether the flag `is_causal` of PyTorch cannot express the mask and the modifiers."""
        is_shifted = self.causal and self.queries != self.keys
        return bool(self.softcap or self.alibi or self.window or is_shifted)

    def bind_torch(self, *tensors: Any) -> Callable[[], Any] | None:
        if self.softcap:
            return None
        q = tensors[0]
        keywords: dict[str, Any] = {"is_causal": self.causal}
        if self.needs_mask:
            heads = copy_beside(np.arange(self.heads)[:, None, None], q)
            zeros = q.new_zeros(self.queries, self.keys)
            bias = self._modify_scores(zeros, heads, np.arange(self.queries)).to(q.dtype)
            keywords = {"attn_mask": bias.reshape(1, -1, self.queries, self.keys)}
        run_attention = find_namespace(q).nn.functional.scaled_dot_product_attention
        return lambda: run_attention(*tensors, enable_gqa=self.heads != self.key_heads, **keywords)

    def count_attended_keys(self) -> float:
        """Returns the mean over the queries."""
        span = min(self.window or self.keys, self.keys)
        return span - span**2 / (2 * self.keys) if self.causal else self.keys

    def format_rate(self, seconds: float) -> str:
        rows = self.batch * self.depth
        if self.queries == 1:
            return format_bandwidth(4 * rows * self.key_heads * self.keys, seconds)
        pair_count = self.heads * self.queries * self.count_attended_keys()
        return format_flops(4 * rows * pair_count, seconds)

    def shrink(self) -> Self:
        return replace(
            self,
            batch=1,
            heads=self.heads // self.key_heads,
            key_heads=1,
            queries=min(self.queries, 128),
            keys=min(self.keys, 128),
            window=self.window and min(self.window, 32),
        )


@dataclass(frozen=True)
class PagedAttention(Attention):
    """The pages are stored in reverse order. PyTorch gets the cache without pages."""

    page_size: int = 16

    def describe(self) -> str:
        return f"{super().describe()}, pages of {self.page_size}"

    def make_call(self, *operands: Any) -> Call:
        q, *cache = operands
        order = np.arange(self.batch * self.keys // self.page_size, dtype=np.int32)[::-1].copy()
        page_shape = self.page_size, self.depth
        k, v = (
            x.reshape(self.batch, self.key_heads, -1, *page_shape)
            .swapaxes(1, 2)
            .reshape(-1, self.key_heads, *page_shape)[order]
            for x in cache
        )
        tables = {
            "page_table": copy_beside(order.reshape(self.batch, -1), q),
            "kv_lengths": copy_beside(np.full(self.batch, self.keys, np.int32), q),
        }
        return Call(attention, (q, k, v), tables)


@dataclass(frozen=True)
class VarlenAttention(Attention):
    """Two sequences in a batch of 1. The first has a third of the tokens."""

    def describe(self) -> str:
        return f"{super().describe()}, varlen"

    @property
    def needs_mask(self) -> bool:
        return True

    def make_mask_mod(self) -> Callable[..., Any]:
        start = self.keys // 3
        return lambda batch, head, query, key: (query < start) == (key < start)

    def make_call(self, *operands: Any) -> Call:
        offsets = copy_beside(np.array([0, self.keys // 3, self.keys], np.int32), operands[0])
        return Call(attention, operands, {"q_offsets": offsets, "kv_offsets": offsets})

    def count_attended_keys(self) -> float:
        return 5 / 9 * self.keys


@dataclass(frozen=True)
class BlockSparseAttention(Attention):
    """The blocks of the mask form a checkerboard."""

    block_size: int = 64

    def describe(self) -> str:
        return f"{super().describe()}, block-sparse"

    @property
    def needs_mask(self) -> bool:
        return True

    def make_mask_mod(self) -> Callable[..., Any]:
        size = self.block_size
        return lambda batch, head, query, key: (query // size + key // size) % 2 == 0

    def make_call(self, *operands: Any) -> Call:
        blocks = np.arange(self.keys // self.block_size, dtype=np.int32)
        indices = blocks[None, None, :, None] % 2 + blocks[::2]
        counts = np.full(indices.shape[:3], indices.shape[3], np.int32)
        keywords = {
            "block_counts": copy_beside(counts, operands[0]),
            "block_indices": copy_beside(indices, operands[0]),
            "block_size": (self.block_size, self.block_size),
        }
        return Call(attention, operands, keywords)

    def count_attended_keys(self) -> float:
        return self.keys / 2
