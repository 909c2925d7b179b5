"""The benchmark's attention for inference servers, in their [token, head, head_dim] layout."""

import functools
import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Tensor

import flash_attention_baselines
import tilecore as tc
from cases import Baseline, Case
from tilecore._cases.case import Call, Sampler, format_bandwidth, format_flops

_CHECKED_ROW_COUNT = 64
# Above this many flops for each byte, a case reports its rate in flops.
_COMPUTE_BOUND_INTENSITY = 200


def _describe_counts(counts: Sequence[int]) -> str:
    return str(counts[0]) if len(set(counts)) == 1 else f"{min(counts)} to {max(counts)}"


@dataclass(frozen=True)
class Serving(Case):
    """Causal attention, with a query count and a key count for each sequence."""

    query_counts: tuple[int, ...]
    key_counts: tuple[int, ...]
    layout: Literal["dense", "varlen", "paged"] = "paged"
    heads: int = 32
    key_heads: int = 8
    head_dim: int = 128
    value_head_dim: int = 128
    page_size: int = 16
    is_fp8: bool = False

    @property
    def is_mla(self) -> bool:
        """Whether the values are the leading columns of the keys."""
        return self.head_dim > 256

    def describe(self) -> str:
        parts = [
            f"{len(self.key_counts)} x {_describe_counts(self.query_counts)} queries"
            f" x {_describe_counts(self.key_counts)} keys",
            f"{self.heads}/{self.key_heads} heads of {self.head_dim}"
            + f"/{self.value_head_dim}" * (self.head_dim != self.value_head_dim),
            f"pages of {self.page_size}" if self.layout == "paged" else self.layout,
        ]
        return ", ".join(parts + ["fp8"] * self.is_fp8)

    def _list_pages(self) -> list[list[int]]:
        counts = [math.ceil(length / self.page_size) for length in self.key_counts]
        pages = iter(random.Random(0).sample(range(sum(counts)), sum(counts)))
        return [list(itertools.islice(pages, count)) for count in counts]

    def sample_operands(self, sample: Sampler) -> list[Any]:
        """Returns q, k, v, the offsets of both, the key lengths and the page table."""
        pages, batch = self._list_pages(), len(self.key_counts)
        queries, keys = {
            "dense": ((batch, self.query_counts[0]), (batch, self.key_counts[0])),
            "varlen": ((1, sum(self.query_counts)), (1, sum(self.key_counts))),
            "paged": ((1, sum(self.query_counts)), (sum(map(len, pages)), self.page_size)),
        }[self.layout]
        qkv = [
            sample(*queries, self.heads, self.head_dim),
            sample(*keys, self.key_heads, self.head_dim),
            sample(*keys, self.key_heads, 0 if self.is_mla else self.value_head_dim),
        ]
        width = max(map(len, pages))
        tables: list[Any] = [
            [0, *itertools.accumulate(self.query_counts)],
            [0, *itertools.accumulate(self.key_counts)],
            self.key_counts,
            [row + [0] * (width - len(row)) for row in pages],
        ]
        return [
            *(x.to(torch.float8_e4m3fn) if self.is_fp8 else x for x in qkv),
            *(torch.tensor(x, dtype=torch.int32, device=qkv[0].device) for x in tables),
        ]

    def make_call(self, *operands: Tensor) -> Call:
        q, k, v = (x.transpose(1, 2) for x in operands[:3])
        q_offsets, kv_offsets, lengths, table = operands[3:]
        keywords: dict[str, Any] = {"causal": True}
        if self.layout == "varlen":
            keywords |= {"q_offsets": q_offsets, "kv_offsets": kv_offsets}
        if self.layout == "paged":
            keywords |= {"q_offsets": q_offsets, "kv_lengths": lengths, "page_table": table}
        if self.is_mla:
            v, keywords["value_head_dim"] = k, self.value_head_dim
        return Call(tc.attention, (q, k, v), keywords)

    def _choose_rows(self) -> list[tuple[int, int, int]]:
        """Returns the sequence, the head and the query of each checked row."""
        choose = random.Random(0).randrange
        sequences = [choose(len(self.key_counts)) for _ in range(_CHECKED_ROW_COUNT)]
        sequences[0] = self.key_counts.index(max(self.key_counts))
        return [(s, choose(self.heads), choose(self.query_counts[s])) for s in sequences]

    def _locate_row(self, sequence: int, head: int, query: int) -> tuple[int, int, int]:
        if self.layout == "dense":
            return sequence, head, query
        return 0, head, sum(self.query_counts[:sequence]) + query

    def get_checked_index(self) -> Any:
        rows = itertools.starmap(self._locate_row, self._choose_rows())
        return tuple(map(list, zip(*rows, strict=True)))

    def _read_cache(self, cache: Tensor, table: Tensor, sequence: int, head: int) -> Tensor:
        rows = cache[:, :, head // (self.heads // self.key_heads)].double()
        if self.layout == "paged":
            return rows[table[sequence]].flatten(0, 1)
        return (
            rows[sequence] if self.layout == "dense" else rows[0, sum(self.key_counts[:sequence]) :]
        )

    def compute_expected(self, *operands: Tensor) -> Tensor:
        q, k, v, *_, table = operands
        v, rows = k[..., : self.value_head_dim] if self.is_mla else v, []
        for sequence, head, query in self._choose_rows():
            end = self.key_counts[sequence] - self.query_counts[sequence] + query + 1
            keys, values = (self._read_cache(x, table, sequence, head)[:end] for x in (k, v))
            scores = keys @ q.transpose(1, 2)[self._locate_row(sequence, head, query)].double()
            rows.append((scores / math.sqrt(self.head_dim)).softmax(0) @ values)
        return torch.stack(rows)

    def get_tolerance(self) -> float:
        """The probabilities are rounded to bf16."""
        return 2**-5

    def _run_baseline(self, module: Any, split_count: int, *operands: Tensor) -> Tensor:
        q, k, v, q_offsets, kv_offsets, lengths, table = operands
        keywords: dict[str, Any] = {"causal": True, "num_splits": split_count}
        if self.is_mla:
            width = self.value_head_dim
            keywords |= {"qv": q[..., :width], "softmax_scale": self.head_dim**-0.5}
            q, k, v = q[..., width:], k[..., width:], k[..., :width]
        if self.layout == "dense":
            return flash_attention_baselines.get_out(module.flash_attn_func(q, k, v, **keywords))
        if self.layout == "paged":
            keywords |= {"seqused_k": lengths, "page_table": table}
        else:
            k, v, keywords["cu_seqlens_k"] = k[0], v[0], kv_offsets
        keywords |= {"max_seqlen_q": max(self.query_counts), "max_seqlen_k": max(self.key_counts)}
        result = module.flash_attn_varlen_func(q[0], k, v, cu_seqlens_q=q_offsets, **keywords)
        return flash_attention_baselines.get_out(result)

    def list_baselines(self) -> list[Baseline]:
        # A split count of 0 selects the library's heuristic.
        return [
            Baseline(name, functools.partial(self._run_baseline, module, split_count))
            for name, module in flash_attention_baselines.import_modules().items()
            for split_count in (1, 0)
        ]

    def format_rate(self, seconds: float) -> str:
        width = self.head_dim + self.value_head_dim
        pairs = sum(
            q * (k - (q - 1) / 2) for q, k in zip(self.query_counts, self.key_counts, strict=True)
        )
        flops = 2 * self.heads * width * pairs
        elements = sum(self.key_counts) * self.key_heads * (self.head_dim if self.is_mla else width)
        byte_count = (elements + sum(self.query_counts) * self.heads * width) * (2 - self.is_fp8)
        if flops > _COMPUTE_BOUND_INTENSITY * byte_count:
            return format_flops(flops, seconds)
        return format_bandwidth(byte_count, seconds)

    def shrink(self) -> Self:
        return replace(
            self,
            query_counts=tuple(min(count, 20) for count in self.query_counts[:2]),
            key_counts=tuple(min(count, 150) for count in self.key_counts[:2]),
            heads=min(self.heads // self.key_heads, 4),
            key_heads=1,
        )


def list_serving_cases() -> list[Case]:
    choose = random.Random(0).randint
    long, short = (
        tuple(choose(1, n) for _ in range(count)) for count, n in [(12, 4000), (128, 300)]
    )
    return [
        Serving(long, long, "varlen", bar=1),
        Serving(short, short, "varlen", bar=1.1),
        Serving((8,) * 16, (8192,) * 16, "dense", bar=1),
        Serving((128,), (32768,), "dense", bar=1),
        Serving((1024,) * 2, (8192,) * 2, bar=1),
        Serving((1,) * 48, (32768, *[600] * 47)),
        Serving((8192,) * 2, (8192,) * 2, "dense", 16, 16, 192, bar=0.95),
        Serving((8192,) * 2, (8192,) * 2, "dense", 16, 16, is_fp8=True, bar=0.95),
        Serving((1,) * 64, (4096,) * 64, "dense", 128, 1, 576, 512, bar=0.95),
    ]


def sample_serving_batches(count: int, seed: int) -> list[Case]:
    """Returns batches of decodes or speculative decodes, half of them with chunks of prefill."""
    generator = random.Random(seed)

    def sample_size(low: int, high: int) -> int:
        return round(math.exp(generator.uniform(math.log(low), math.log(high))))

    cases: list[Case] = []
    for index in range(count):
        queries = [generator.choice([1, 1, 1, 4])] * sample_size(1, 128)
        queries += [sample_size(32, 2048) for _ in range(index % 2 * generator.randint(1, 3))]
        longest = sample_size(1024, 32768)
        keys = tuple(length + sample_size(longest // 32, longest) for length in queries)
        heads, key_heads, head_dim = generator.choice(
            [(32, 8, 128), (64, 8, 128), (28, 4, 128), (32, 8, 64), (16, 8, 256)]
        )
        page_size = generator.choice([16, 16, 64, 256])
        cases.append(
            Serving(tuple(queries), keys, "paged", heads, key_heads, head_dim, head_dim, page_size)
        )
    return cases
